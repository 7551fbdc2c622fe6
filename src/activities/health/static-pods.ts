// The control planes' own pods. `talosctl health` checks them, and cannot run while a node is held.
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { staticPodsOf } from '../../adapters/talos/running.js';
import type { Spec } from '../../domain/spec/schema.js';
import { controlPlanesOf, type NodeRef } from '../../domain/spec/views.js';
import { holdOf } from '../../domain/hold.js';
import { podShortfall } from '../../domain/upgrade/static-pods.js';
import { type Finding, nodeFinding, talosctlOn } from '../../domain/verify/report.js';
import { type Cluster, target } from '../cluster.js';
import type { ActivityContext } from '../runtime/context.js';
import { type Look, poll } from '../runtime/poll.js';

/** A config may turn the scheduler or the controller manager off, so of those only a pod that is listed has to be ready. */
export async function checkStaticPods(
  step: ActivityContext,
  spec: Spec,
  credentials: TalosCredentials,
  held: readonly NodeRef[],
): Promise<Finding[]> {
  const check = async (node: NodeRef): Promise<Finding[]> => {
    const next = `See: ${talosctlOn('get staticpodstatus', node)}`;
    const answer = await step.talos.read(target(step, spec, node.address, credentials), ['staticPods']);
    const pods = answer.ok ? staticPodsOf(answer.value.resources.staticPods) : undefined;
    if (!pods) return [nodeFinding('unknown', node, 'does not tell of its static pods', next)];
    const components = new Set(['kube-apiserver' as const, ...pods.map(({ component }) => component)]);
    const awaited = podShortfall(
      [...components].map((component) => ({ component })),
      pods,
      false,
    );
    return awaited ? [nodeFinding('fail', node, `waits for ${awaited}`, next)] : [];
  };
  const present = controlPlanesOf(spec).filter((it) => !holdOf(held, it));
  return (await Promise.all(present.map(check))).flat();
}

export function awaitControlPlanePods(cluster: Cluster): Promise<void> {
  const { spec, held = [] } = cluster;
  return poll(cluster, { budget: spec.timeouts.health, leastMs: 1000 }, async (): Promise<Look<void>> => {
    const [first] = await checkStaticPods(cluster, spec, await cluster.credentials(), held);
    if (!first) return { done: undefined };
    const { outcome, node, message, next } = first;
    const type = outcome === 'fail' ? 'ClusterUnhealthy' : 'HealthInconclusive';
    return {
      reason: `the control planes' pods: ${message.slice(0, -1)}`,
      timeout: (waited) => ({ type, node, message: `After ${waited}, ${message}`, next: `${next}. Then start again.` }),
    };
  });
}
