// The part of restoreCluster that can form a cluster, on the product's own rules and activities.
import type { ClusterInput } from '../../src/activities/bootstrap/situation.js';
import { despiteOutages } from '../../src/activities/runtime/poll.js';
import type { Step } from '../../src/activities/runtime/step.js';
import type { BackupSummary } from '../../src/domain/backup/manifest.js';
import type { Plan } from '../../src/domain/plan.js';
import { throwIfAny } from '../../src/domain/problems.js';
import type { RestorePlan } from '../../src/domain/restore/types.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { decideRestore, emptyControlPlanes, endRestore, recoverOnce, readSituation } from './product.js';

export interface ModelRestore {
  snapshot: string;
  replaceRunning: boolean;
}

/** A run's history. Each new attempt starts again after the plan, as a reset of the workflow would make it. */
export interface Planned {
  plan?: RestorePlan;
}

const NOTHING_FOUND: Pick<Plan, 'nodes' | 'problems'> = { nodes: [], problems: [] };

export async function restoreEtcd(
  step: Step,
  input: ClusterInput,
  request: ModelRestore,
  history: Planned,
): Promise<void> {
  const { core } = input;
  const afresh = (): Step => ({ ...step, startedAt: step.now() });
  const plan = await despiteOutages(step, core.timeouts.reach, async () => {
    if (history.plan) return history.plan;
    const situation = await readSituation(step, input, { ca: '', crt: '', key: '' });
    return (history.plan ??= decideRestore(
      { ...core, nodes: core.controlPlanes } as unknown as Spec,
      { ...request, gone: [] },
      {
        found: NOTHING_FOUND as Plan,
        joining: [],
        situation,
        snapshot: { id: request.snapshot, hash: request.snapshot, versions: {} } as BackupSummary,
        token: `${step.runId}@${step.now()}`,
        hardware: {},
        canSave: true,
        location: '',
        kubernetesVersion: undefined,
        warnings: [],
      },
    ));
  });
  throwIfAny(plan.problems);
  const job = { ...input, order: plan.order };
  if (plan.mode === 'restore') await emptyControlPlanes(afresh(), { ...job, blank: [] });
  await recoverOnce(afresh(), job, (_node, target) => step.talos.uploadSnapshot(target, []));
  await endRestore(step, job);
}
