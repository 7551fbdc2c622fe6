import { label } from '../domain/problems.js';
import { leftoverWarnings, outcomeOf } from '../domain/removal/fate.js';
import { parseRequest, type RemoveInput } from '../domain/removal/request.js';
import type { RemoveResult } from '../domain/removal/types.js';
import { snapshotBefore } from './backup/snapshot.js';
import { depart } from './removal/depart.js';
import { soundPlan, planAllNodes } from './removal/plan.js';
import { settle, updateMesh } from './removal/settle.js';
import { underLock } from './run/lock.js';
import { withRun } from './run/run.js';

/** Takes out a node that the spec no longer declares. */
export function removeNode(input: RemoveInput): Promise<RemoveResult> {
  return withRun(async (run) => {
    const request = { command: 'remove', ...parseRequest('remove', input) } as const;
    const { spec } = request;
    return underLock(run, spec, input, async (change) => {
      const plan = await soundPlan(run, request);
      const [departure] = plan.departures;
      change.audit.begin({ nodes: [], problems: [] });

      const voted = departure?.member.role === 'controlplane';
      const snapshot = voted ? await snapshotBefore(change, `the removal of ${label(departure.member)}`) : undefined;
      const warnings = departure
        ? [...(await depart(change, request, plan, departure)), ...leftoverWarnings(departure)]
        : [];

      const now = await planAllNodes(run, spec);
      const meshUpdated = await updateMesh(change, plan, now);
      const node = departure && outcomeOf(departure);
      return settle(change, plan, now, { cluster: spec.cluster, node, snapshot: snapshot?.id, meshUpdated, warnings });
    });
  });
}
