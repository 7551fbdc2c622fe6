// What a plan can tell of a drain before it begins.
import type { PlanStep } from '../plan/steps.js';
import { type Findings, type Survey, workloadsOn } from '../plan/survey.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { CORDON_ANNOTATION } from '../roll/record.js';
import type { NodeRef } from '../spec/views.js';
import { type CoveredPod, databaseId, type Health, lastCopiesOn } from './health.js';
import { isGated, kubernetesNameOf } from './steps.js';

/** The name in `acknowledge` that lets a drain delete pods which no controller would start again. */
export const UNMANAGED_PODS = 'unmanaged-pods';

export function unmanagedPodsProblem(node: NodeRef, pods: readonly string[]): Problem {
  return nodeProblem(
    'DrainBlocked',
    node,
    `has pods that no controller would start again, so a drain would delete them for good: ${listOf(pods)}`,
    `Move or delete them. To let them go, write "acknowledge: [${UNMANAGED_PODS}]". Then start again.`,
  );
}

/** The name in `acknowledge` for budgets that an operator lifts after a cordon, in a way that firstboot does not know. */
const BUDGETS_GIVE_WAY = 'budgets-give-way';

const MOST_PROBLEMS = 100;

/** Why a pod can never leave its node, and the remedy. */
type Stuck = [why: string, remedy: string];

/** The operators of these pods lift their budgets once the node is cordoned, or the Ceph gate has waited for that. */
function givesWay({ labels }: CoveredPod): boolean {
  return (
    labels['longhorn.io/component'] === 'instance-manager' ||
    labels['kubevirt.io'] === 'virt-launcher' ||
    labels['app'] === 'rook-ceph-osd' ||
    'cnpg.io/cluster' in labels
  );
}

/** `alone`: no other node would take the pods that leave, so their budgets do not fill again. */
export function whyStuck(pod: CoveredPod, alone = false): Stuck | undefined {
  const [budget, ...others] = pod.budgets;
  if (!budget) return undefined;
  const { id, expectedPods = 0, desiredHealthy = 0 } = budget;
  if (others.length > 0)
    return [
      `Kubernetes evicts no pod with several budgets (${listOf(pod.budgets.map((it) => it.id))})`,
      'Give it one budget',
    ];
  if (desiredHealthy === 0) return undefined;
  if (alone)
    return [
      `the budget ${id} needs it, and no other node can take it`,
      'Set roll.allowDowntime to true, which skips the drain',
    ];
  if (desiredHealthy < expectedPods) return undefined;
  return givesWay(pod)
    ? undefined
    : [`the budget ${id} needs ${desiredHealthy} of its ${expectedPods} pods`, 'Add a replica, or loosen the budget'];
}

/** The two operators' budgets that do not give way: with nothing to switch over to, and for a volume's last replica. */
function whyKept(
  { name, labels, budgets: [budget] }: CoveredPod,
  health: Health | undefined,
  node: string,
): Stuck | undefined {
  const id = databaseId(name.split('/')[0], labels['cnpg.io/cluster']);
  if (health?.cnpg.find((it) => it.id === id)?.wanted === 1)
    return [`the budget ${budget?.id} holds the only instance`, 'Add an instance, or set its spec.enablePDB to false'];
  const guarded = labels['longhorn.io/component'] === 'instance-manager' && health?.keepsLastReplica;
  const volumes = guarded ? lastCopiesOn(health, node) : [];
  if (volumes.length === 0) return undefined;
  return [
    `the budget ${budget?.id} holds the last replica of ${listOf(volumes, 3)}`,
    "Add a replica, or change Longhorn's node-drain-policy",
  ];
}

/** Whether this Node has pods to evict, and no other would take them. */
export function hasNowhereToGo(survey: Survey, name: string | undefined): boolean {
  const { kubernetes } = survey;
  if (kubernetes.state !== 'read' || !workloadsOn(survey, name)?.evictable) return false;
  // Its pods tolerate the taints that it has itself.
  const own = kubernetes.nodes.find((it) => it.name === name)?.taints ?? [];
  const tolerated = ['node.kubernetes.io/unschedulable', ...own.map(({ key }) => key)];
  return !kubernetes.nodes.some(
    (it) =>
      it.name !== name &&
      it.ready &&
      (!it.cordoned || CORDON_ANNOTATION in it.annotations) &&
      !it.taints?.some(({ key, effect }) => effect !== 'PreferNoSchedule' && !tolerated.includes(key)),
  );
}

export function drainForecast(
  findings: Findings,
  steps: readonly PlanStep[],
): { problems: Problem[]; warnings: string[] } {
  const { spec, kubernetes } = findings;
  const forecast = { problems: [] as Problem[], warnings: [] as string[] };
  if (kubernetes.state !== 'read') return forecast;
  const acknowledged = (name: string): boolean => spec.acknowledge?.includes(name) ?? false;
  const ready = new Set(kubernetes.nodes.flatMap((it) => (it.ready ? it.name : [])));
  for (const step of steps.filter(isGated)) {
    const name = kubernetesNameOf(findings, step.node) ?? '';
    const alone = hasNowhereToGo(findings, name);
    const drained = !('drain' in step) || step.drain;
    if (alone)
      forecast.warnings.push(
        `No other node can take the pods of ${label(step.node)}, so they are down during its turn${drained ? '' : ', and it is not drained'}.`,
      );
    const { unmanaged = [], covered = [] } = (drained && workloadsOn(findings, name)) || {};
    if (unmanaged.length > 0 && !acknowledged(UNMANAGED_PODS))
      forecast.problems.push(unmanagedPodsProblem(step.node, unmanaged));
    if (!ready.has(name) || acknowledged(BUDGETS_GIVE_WAY)) continue;
    for (const pod of covered) {
      const [why, remedy] =
        whyStuck(pod, alone && step.kind !== 'leave') ?? whyKept(pod, kubernetes.gates?.health, name) ?? [];
      const next = `${remedy}. Then start again. If an operator lifts that budget after a cordon, write "acknowledge: [${BUDGETS_GIVE_WAY}]".`;
      if (why)
        forecast.problems.push(
          nodeProblem('DrainBlocked', step.node, `cannot be drained of ${pod.name}: ${why}`, next),
        );
    }
  }
  return { ...forecast, problems: forecast.problems.slice(0, MOST_PROBLEMS) };
}

export function skipsDrain(survey: Survey, name: string | undefined): boolean {
  return survey.spec.roll.allowDowntime && hasNowhereToGo(survey, name);
}
