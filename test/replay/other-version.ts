// The workflow of a firstboot that took other steps than this one.
import { sleep } from '@temporalio/workflow';

export async function applyCluster(): Promise<void> {
  await sleep('1 day');
}
