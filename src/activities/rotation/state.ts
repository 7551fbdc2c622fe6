// Where a rotation stands: in the store, and on the nodes.
import type { Authority } from '../../adapters/credentials/issue.js';
import { readRotation } from '../../adapters/store/rotation.js';
import { stepsOf } from '../../domain/plan/steps.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import { afterStages, asRunning, isOpen, type Rotation } from '../../domain/rotation/record.js';
import { type Stage, stagesFor } from '../../domain/rotation/stages.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf } from '../../domain/spec/views.js';
import { type Cluster, dial, type PlannedCluster, withShortCalls } from '../cluster.js';
import { laggingProblem } from '../lock.js';
import { configDigestOf } from '../resources.js';
import { collecting, despiteOutages, type Wait } from '../runtime/poll.js';
import { readAuthority } from '../verify/authority.js';

/** The cluster's own spec, unless a rotation is open: its pins are then those of the stage that each node is in. */
export async function withStagePins(cluster: Cluster): Promise<Spec> {
  const { spec, store } = cluster;
  // The survey reports a record that cannot be read.
  const rotation = await collecting([], () => readRotation(store, spec));
  return isOpen(rotation) ? asRunning(spec, rotation, await liveDigests(cluster)) : spec;
}

/** By name. Undefined for a node that does not tell. */
export async function liveDigests(cluster: Cluster): Promise<Map<string, string | undefined>> {
  const live = await Promise.all(
    cluster.spec.nodes.map(async ({ name, address, role }) => {
      const answer = await cluster.talos.read(await dial(withShortCalls(cluster), address, role), ['activeConfig']);
      return [name, answer.ok ? configDigestOf(answer.value.resources.activeConfig) : undefined] as const;
    }),
  );
  return new Map(live);
}

export function rotationFailed(message: string): Problem {
  return { type: 'RotationFailed', message, next: 'Mend that, then run: firstboot rotate' };
}

/** `reason` completes "waiting for". */
export function waitInRotation(reason: string): Wait {
  return { reason, timeout: (waited) => rotationFailed(`Waited ${waited} for ${reason}.`) };
}

/** With `stage`, the store has to show that this is the one that has begun. */
export function plannedRotation(cluster: PlannedCluster, stage?: Stage): Promise<Rotation> {
  const { store, spec, plan } = cluster;
  return despiteOutages(cluster, spec.timeouts.reach, async () => {
    const rotation = await readRotation(store, spec);
    if (rotation?.id !== stepsOf(plan.steps, 'keys')[0]?.rotation || rotation?.state !== 'stored')
      throw new ProblemError(laggingProblem(store, "the rotation's new keys, which firstboot rotate stores"));
    if (stage && stagesFor(rotation.replaces)[rotation.begun - 1] !== stage)
      throw new ProblemError(laggingProblem(store, "the rotation's progress"));
    return rotation;
  });
}

export type Authorities = Record<'old' | 'next', Authority>;

export async function authoritiesOf(
  cluster: Cluster,
  rotation: Rotation,
  of: 'Talos' | 'Kubernetes',
): Promise<Authorities> {
  const after = (count: number): Promise<Authority> =>
    readAuthority(cluster, coreOf(afterStages(cluster.spec, rotation, count)), of);
  return despiteOutages(cluster, cluster.spec.timeouts.reach, async () => ({
    old: await after(0),
    next: await after(-1),
  }));
}
