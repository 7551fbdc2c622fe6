import { scratchFolders } from '../support/folders.js';
import { harness } from '../support/harness.js';
import type { Lab, LabOptions } from '../support/lab.js';
import { adopted } from '../workflows/verify/support.js';
import { addConfigMap, backUp } from './support.js';

export const { lab, service, ownService } = harness();
export const scratch = scratchFolders();

export const BRIEF = { reach: '3s', call: '5s' };

/**
 * A running cluster that is in the ledger, with the ConfigMap `before` in its backup and `after` only in etcd.
 * With `boots` it has an applied record too.
 */
export async function backedUp(options: LabOptions & { boots?: true } = {}, on?: Lab['service']) {
  const it = await lab({ running: true, ...options, spec: { backup: {}, ...options.spec } }, on);
  await (options.boots ? it.boot() : adopted(it));
  addConfigMap(it, 'before');
  const { backup } = await backUp(it);
  addConfigMap(it, 'after');
  it.sim.journal.clear();
  return { it, backup, uid: it.sim.kubernetes().uid };
}
