import type { TalosCredentials } from '../adapters/talos/port.js';
import { refusalProblem } from '../domain/bootstrap/refusals.js';
import { type Laggard, laggards } from '../domain/etcd-membership.js';
import { separateClusters } from '../domain/etcd.js';
import { type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import type { Member, ClusterAccess } from '../domain/spec/views.js';
import { countMembers, gatherEvidence, pauseForMembers } from './bootstrap/evidence.js';
import { type Look, poll } from './runtime/poll.js';
import { readTalosconfig } from './store/secrets.js';
import type { Step } from './runtime/step.js';

function problemOf({ name, reason, remedy }: Laggard, after = ''): Problem {
  return {
    type: 'EtcdUnresolved',
    node: name,
    message: `${reason}${after}. The cluster is not healthy, and was left as it is.`,
    next: `${remedy}. Then start again.`,
  };
}

/** Waits until each of these control planes is a voting member, and all report the same members. */
export function awaitEtcd(
  step: Step,
  { access, controlPlanes }: { access: ClusterAccess; controlPlanes: Member[] },
): Promise<void> {
  const clusterAddresses = new Map(controlPlanes.map(({ address, clusterAddress }) => [address, clusterAddress]));
  let credentials: TalosCredentials | undefined;
  const pause = (ms: number): Promise<void> =>
    credentials
      ? pauseForMembers(step, access, credentials, {
          controlPlanes,
          wanted: controlPlanes.length,
          ms,
        })
      : step.sleep(ms);

  return poll(step, { budget: access.timeouts.etcd, pause }, async (): Promise<Look<void>> => {
    if (!credentials) {
      credentials = (await readTalosconfig(step, access)).credentials;
      // Just after a bootstrap the others are still joining, and a full look would only find that out at more cost.
      if ((await countMembers(step, access, credentials, controlPlanes)) < controlPlanes.length) await pause(0);
    }
    const evidence = await gatherEvidence(step, access, credentials, controlPlanes);
    const split = separateClusters(evidence);
    if (split) {
      const reason = `the control planes form separate etcd clusters: ${split}`;
      throw new ProblemError(
        refusalProblem({ row: 3, action: 'refuse', type: 'SplitBrain', reason }, { state: 'absent', version: 0 }),
      );
    }
    const [first, ...rest] = laggards(evidence, clusterAddresses);
    if (!first) return { done: undefined };
    const all = [first, ...rest];
    throwIfAny(all.filter(({ final }) => final).map((it) => problemOf(it)));
    return {
      reason: `every control plane to vote in etcd: ${all.map(({ reason }) => reason).join('; ')}`,
      nodes: all.map(({ name, reason }) => [name, `its vote in etcd: ${reason}`]),
      timeout: (waited) => [
        problemOf(first, ` after ${waited}`),
        ...rest.map((it) => problemOf(it, ` after ${waited}`)),
      ],
    };
  });
}
