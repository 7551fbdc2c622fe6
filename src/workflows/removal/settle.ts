import type { ClusterPlan } from '../../domain/apply/steps.js';
import { settlement } from '../../domain/removal/settle.js';
import type { RemovalPlan, RemoveResult } from '../../domain/removal/types.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { recordApplied, updateSchedules } from '../apply/record.js';
import { loadRoutes } from '../publish-ingress.js';
import { roll } from '../roll/roll.js';
import { failureOf, problemsOf } from '../run/failures.js';
import type { Change } from '../run/lock.js';
import { recordAccessOf } from './depart.js';

/** Gives the nodes that stay their new mesh peers. `installed` is new since `now`. Returns their names. */
export async function updateMesh(
  change: Change,
  { identity }: RemovalPlan,
  now: ClusterPlan,
  installed: SpecNode[] = [],
): Promise<string[]> {
  const { meshSteps, meshed } = settlement(change.spec, now);
  if (meshed.length > 0) await roll(change, { ...now, steps: meshSteps }, identity, { repaired: installed });
  return meshed;
}

/** Records as much of the spec as the cluster runs now, and publishes the ingress. `replaced` has a new machine. */
export async function settle<Result extends RemoveResult>(
  change: Change,
  plan: RemovalPlan,
  now: ClusterPlan,
  { warnings: earlier = [], ...outcome }: Result,
  replaced?: string,
): Promise<Result> {
  const { run, spec } = change;
  const warnings = [...earlier];
  const { reached } = settlement(spec, now);
  const done = [...outcome.meshUpdated, ...(replaced ? [replaced] : [])];
  run.phase('record');
  if (reached) {
    await recordApplied(change, plan.identity, { members: now.nodes, reached });
    await updateSchedules(change, warnings);
  } else {
    const members = now.nodes.filter(({ name }) => name === replaced);
    if (replaced) await recordApplied(change, plan.identity, { members, reached });
    const summary = 'Record the nodes that run their pins';
    const input = { ...recordAccessOf(change, plan), nodes: done, replaced };
    await run.step('recordNodesApplied', input, {
      summary,
      waitingFor: 'the applied record',
      budget: spec.timeouts.reach,
    });
    const why = now.problems[0]?.message ?? 'The file has other changes, which were not applied.';
    warnings.push(`${why} See what is left to do with: firstboot plan`);
  }

  const result = { ...outcome, ...(warnings.length > 0 && { warnings }) } as Result;
  if (!spec.ingress) return result;
  const ingress = await loadRoutes(run, spec).catch((error: unknown) => {
    throw failureOf(problemsOf(error), { result });
  });
  return { ...result, ingress };
}
