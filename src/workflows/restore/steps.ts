// The steps of a restore, each with its budget and its line in the web UI.
import type { ReadBack } from '../../activities/restore/aftermath.js';
import type { RestoreJob } from '../../activities/restore/situation.js';
import type { RestoreRequest } from '../../domain/restore/input.js';
import type { RestorePlan } from '../../domain/restore/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import { membersOf, type NodeRef } from '../../domain/spec/views.js';
import { TRANSFER_BUDGET } from '../backup/snapshot.js';
import type { Run } from '../run/run.js';

export interface Restoring {
  run: Run;
  spec: Spec;
  job: RestoreJob;
}

export function makeRestorePlan(run: Run, spec: Spec, request: RestoreRequest): Promise<RestorePlan> {
  run.phase('preflight');
  const summary = 'Find the backup, and check every pin, config and machine';
  return run.step(
    'makeRestorePlan',
    { spec, request },
    { summary, waitingFor: 'the checks of the backup and the machines', budget: spec.timeouts.reach },
  );
}

export function proveBackup({ run, spec, job }: Restoring): Promise<void> {
  run.phase('checking');
  const summary = `Decrypt ${job.order.snapshot.id} and check its hash`;
  return run.step(
    'proveBackup',
    { ...job, backup: spec.backup },
    { summary, waitingFor: 'the backup to be checked', budget: TRANSFER_BUDGET },
  );
}

export function saveSurvivor({ run, spec, job }: Restoring): Promise<{ saved?: string; warnings: string[] }> {
  run.phase('saving');
  return run.step(
    'saveSurvivor',
    { spec, idHash: job.identity.idHash, before: job.order.snapshot.id },
    { summary: 'Back up what survives of etcd', waitingFor: 'a snapshot of what survives', budget: TRANSFER_BUDGET },
  );
}

export function emptyControlPlanes({ run, spec, job }: Restoring, blank: readonly NodeRef[]): Promise<void> {
  run.phase('wiping');
  return run.step(
    'emptyControlPlanes',
    { ...job, blank: blank.map(({ address }) => address) },
    {
      summary: 'Record the restore, and empty etcd on every control plane',
      waitingFor: 'every control plane to be empty',
      budget: spec.timeouts.converge,
    },
  );
}

/** Returns the name of the node that recovered. */
export async function recoverEtcd({ run, spec, job }: Restoring): Promise<string> {
  run.phase('recovering');
  const recoveredOn = await run.step(
    'recoverEtcd',
    { ...job, backup: spec.backup },
    {
      summary: `Recover etcd on ${spec.bootstrapNode} from ${job.order.snapshot.id}`,
      waitingFor: 'the ledger and the evidence of each control plane',
      budget: TRANSFER_BUDGET,
    },
  );
  run.phase('etcd');
  const summary = 'Reboot any control plane that has given up joining';
  await run.step('wakeControlPlanes', job, { summary, waitingFor: 'the control planes', budget: spec.timeouts.reach });
  return recoveredOn;
}

export function readBackCluster({ run, spec, job }: Restoring): Promise<ReadBack> {
  run.phase('kubernetes');
  return run.step(
    'readBackCluster',
    { ...job, members: membersOf(spec) },
    {
      summary: "Compare the kube-system UID with the snapshot's",
      waitingFor: 'the Kubernetes API',
      budget: spec.timeouts.cni,
    },
  );
}

export function restartKubelets(
  { run, job }: Restoring,
  workers: readonly NodeRef[],
): Promise<{ restarted: string[]; warnings: string[] }> {
  run.phase('kubelets');
  return run.step(
    'restartKubelets',
    { ...job, workers: workers.map(({ name, address }) => ({ name, address })) },
    { summary: "Restart the workers' kubelets", waitingFor: 'the kubelets to restart', budget: TRANSFER_BUDGET },
  );
}
