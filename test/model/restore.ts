// The part of restoreCluster that can form a cluster, on the product's own rules and activities.
import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { despiteOutages } from '../../src/activities/runtime/poll.js';
import type { BackupSummary } from '../../src/domain/backup/manifest.js';
import { throwIfAny } from '../../src/domain/problems.js';
import { bootstrapNodeOf } from '../../src/domain/spec/views.js';
import { type ClusterInput, clusterOf } from './inputs.js';
import { emptyControlPlanes, endRestore, readSituation, recoverOnce, restoreOrder } from './product.js';

export interface ModelRestore {
  snapshot: string;
  replaceRunning: boolean;
}

/** A run's history. Each new attempt starts again after the plan, as a reset of the workflow would make it. */
export interface Planned {
  plan?: ReturnType<typeof restoreOrder>;
}

export async function restoreEtcd(
  step: ActivityContext,
  input: ClusterInput,
  request: ModelRestore,
  history: Planned,
): Promise<void> {
  const { spec } = input;
  const plan = await despiteOutages(step, spec.timeouts.reach, async () => {
    if (history.plan) return history.plan;
    const situation = await readSituation(clusterOf(step, input));
    const snapshot = { id: request.snapshot, hash: request.snapshot, versions: {} } as BackupSummary;
    const chosen = { snapshot, token: `${step.runId}@${step.now()}` };
    return (history.plan ??= restoreOrder(situation, bootstrapNodeOf(spec), { ...request, gone: [] }, chosen));
  });
  throwIfAny(plan.problems);
  const afresh = () => ({ ...clusterOf(step, input), startedAt: step.now(), order: plan.order, wipes: [] });
  if (plan.mode === 'restore') await emptyControlPlanes(afresh(), []);
  await recoverOnce(afresh(), (_node, target) => step.talos.uploadSnapshot(target, []));
  await endRestore({ ...afresh(), startedAt: step.startedAt });
}
