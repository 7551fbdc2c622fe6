import { workflowInfo } from '@temporalio/workflow';
import { type ClusterRef, clusterRefSchema } from '../../domain/applied.js';
import { isMap } from '../../domain/config/tree.js';
import { invalidSpec, issuesOf, parseSpec } from '../../domain/spec/parse.js';
import { type Spec, type SpecInput, timeoutsSchema } from '../../domain/spec/schema.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import type { ActivityPlan } from './activity.js';
import type { Run } from './run.js';

/** The cluster that a run is about, and its spec if it was given one. */
export type Target = ClusterAccess & { given?: Spec };

export function parseTarget(input: SpecInput | ClusterRef): Target {
  if (!isMap(input) || Object.keys(input).some((field) => field !== 'cluster' && field !== 'store')) {
    const given = parseSpec(input);
    return { ...given, given };
  }
  const parsed = clusterRefSchema.safeParse(input);
  if (!parsed.success) throw invalidSpec(issuesOf(parsed.error));
  const { cluster, store: { mount = 'secret', prefix = `talos/${cluster}` } = {} } = parsed.data;
  return { cluster, store: { mount, prefix }, talosconfigKey: 'talosconfig', timeouts: timeoutsSchema.parse({}) };
}

export function isScheduled(): boolean {
  return workflowInfo().typedSearchAttributes.get({ name: 'TemporalScheduledById', type: 'KEYWORD' }) !== undefined;
}

/** The spec that the run goes by: the applied one for a cluster's name or a schedule, and otherwise the one given. */
export async function findSpec(
  run: Run,
  { cluster, store, timeouts, given }: Target,
  limits: Pick<ActivityPlan, 'budget' | 'within'> = { budget: timeouts.reach },
  scheduled = isScheduled(),
): Promise<Spec> {
  const applied = await run.step(
    'findSpec',
    { cluster, store, given, scheduled, budget: limits.budget },
    { summary: `Find the spec of ${cluster}`, waitingFor: 'the store', ...limits },
  );
  return applied ?? given ?? parseSpec({ cluster });
}
