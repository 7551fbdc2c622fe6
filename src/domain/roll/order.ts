import { skipsDrain } from '../gates/drain.js';
import { apart, withSuspects } from '../gates/steps.js';
import { getsAnotherName } from '../plan/finish.js';
import type { NodePlan, Plan } from '../plan/plan.js';
import type { UpdateStep } from '../plan/steps.js';
import { type Findings, workloadsOn } from '../plan/survey.js';
import type { KubernetesNode } from '../readiness.js';

/**
 * The nodes that a roll works on. A node that an earlier roll stopped at comes first, so that no other is touched while
 * it is not back. A control plane whose mesh key changes comes before that, while the others still reach each other.
 * One whose etcd is down comes next: it has no vote to lose, and the others have to wait for it.
 */
export function inRollOrder(nodes: readonly NodePlan[], role: NodePlan['role']): NodePlan[] {
  const rank = ({ change }: NodePlan): number =>
    change?.rekey === 'own' ? 0 : change?.resumed ? 1 : change?.ailing ? 2 : change?.suspect ? 3 : 4;
  return nodes
    .filter((node) => node.role === role && node.action === 'update' && node.change)
    .toSorted((a, b) => rank(a) - rank(b));
}

export function chunks<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

export function withFirstAlone<Item>(items: readonly Item[], size: number): Item[][] {
  return [...chunks(items.slice(0, 1), 1), ...chunks(items.slice(1), size)];
}

/** Control planes one at a time, then workers. Workers that an earlier roll stopped at get batches of their own. */
export function batches(findings: Findings, nodes: readonly NodePlan[], firstAlone = false): NodePlan[][] {
  const workers = inRollOrder(nodes, 'worker');
  const those = (resumed: boolean): NodePlan[] => workers.filter(({ change }) => change?.resumed === resumed);
  const [fresh, { workerBatch }] = [those(false), findings.spec.roll];
  // A bad release of Talos then reaches one worker.
  const first = fresh.findIndex(
    ({ change }) => firstAlone || change?.upgrade === 'talos' || change?.upgrade === 'both',
  );
  return [
    ...chunks(inRollOrder(nodes, 'controlplane'), 1),
    ...apart(findings, those(true), workerBatch),
    ...chunks(first < 0 ? [] : fresh.splice(first, 1), 1),
    ...apart(findings, fresh, workerBatch),
  ];
}

/** A cluster whose first boot is unfinished may need the very change that is rolled, and has no pods to drain. */
export function hasRun({ etcdRunning, bootstrap }: Pick<Plan, 'etcdRunning' | 'bootstrap'>): boolean {
  return etcdRunning || bootstrap.ledger?.state === 'confirmed';
}

/** Pods move between control planes as they are drained, so it is all of them or none. */
function controlPlanesHavePods(findings: Findings): boolean {
  const { plan, kubernetes } = findings;
  const takesPods = ({ controlPlane, taints = [] }: KubernetesNode): boolean =>
    controlPlane && !taints.some(({ key }) => key === 'node-role.kubernetes.io/control-plane');
  return (
    (kubernetes.state === 'read' && kubernetes.nodes.some(takesPods)) ||
    plan.nodes.some((it) => it.role === 'controlplane' && workloadsOn(findings, it.kubernetesName)?.evictable)
  );
}

export function updateSteps(findings: Findings, nodes: readonly NodePlan[]): UpdateStep[] {
  const { spec } = findings;
  const plan = { ...findings.plan, nodes: withSuspects(findings, nodes) };
  const drained = { worker: hasRun(plan), controlplane: controlPlanesHavePods(findings) };
  const pins = new Map(spec.nodes.map(({ name, configDigest }) => [name, configDigest]));
  // A link of the mesh is down until both its ends have a new key, so all get it before any is awaited.
  const rekeyed = batches(
    findings,
    plan.nodes.filter(({ change }) => change?.rekey),
  );
  const pauses = rekeyed.length === 0 && spec.roll.pauseAfterFirst === true;
  const main = batches(findings, plan.nodes, pauses);
  const firsts = ['controlplane', 'worker'].map(
    (role) => main.flat().find((it) => it.role === role && !it.change?.resumed)?.name,
  );
  return [...rekeyed, ...main].flatMap((nodes, index) =>
    nodes.map((node): UpdateStep => {
      const { name, address, role, hardware, liveDigest = '', answersAt, change } = node;
      const reboot = change?.reboot ?? false;
      return {
        kind: 'update',
        node: { name, address, role },
        hardware,
        from: liveDigest,
        to: pins.get(name) ?? '',
        effect: change?.effect ?? 'live',
        // A kubelet that starts under a new name kills the pods of its old Node.
        drain:
          ((reboot && !skipsDrain(findings, node.kubernetesName)) || getsAnotherName(findings, node)) && drained[role],
        reboot,
        batch: index + 1,
        ...(answersAt && { movesFrom: answersAt }),
        ...(index < rekeyed.length && { sendOnly: true }),
        ...(pauses && firsts.includes(name) && { pause: true }),
      };
    }),
  );
}
