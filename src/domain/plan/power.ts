// The plans of `hold`, `release`, `shutdown` and `start`.
import { leadsTo } from '../endpoint.js';
import { judgeEtcd } from '../etcd.js';
import { skipsDrain } from '../gates/drain.js';
import { kubernetesNameOf } from '../gates/steps.js';
import { holdOf, movedProblem } from '../hold.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { declaredNode } from '../removal/candidates.js';
import { hasRun } from '../roll/order.js';
import { quorumRisk } from '../roll/quorum.js';
import type { Role } from '../spec/fields.js';
import { memberOf } from '../spec/views.js';
import { kubeconfigStep } from './apply.js';
import { gatesStep } from './finish.js';
import { guardedPlan } from './guards.js';
import { otherMembers, wrongMachineProblems } from './members.js';
import type { ClusterPlan, CommandRequest, Draft, NodePlan } from './plan.js';
import { inOrder, type KnownNode, type PlanStep, stepNode } from './steps.js';
import { type Findings, recordedAddress } from './survey.js';
import type { Request } from '../request.js';

function known(findings: Findings, node: NodePlan): KnownNode {
  const { held, shutdown } = findings.applied ?? {};
  const recorded =
    holdOf(held, node) ?? holdOf(shutdown?.nodes, node) ?? findings.members.find(({ name }) => name === node.name);
  return {
    ...stepNode(node),
    hardware: node.hardware ?? recorded?.hardware,
    kubernetesName: kubernetesNameOf(findings, node) ?? recorded?.kubernetesName,
  };
}

/** No config is sent, so a node that differs from its pin is no matter of these plans. */
function planned(
  found: Findings,
  command: CommandRequest['command'],
  steps: PlanStep[],
  own: Problem[],
): Draft<ClusterPlan> {
  const { plan, spec } = found;
  const unformed: Problem = {
    type: 'ClusterUnhealthy',
    message: `${spec.cluster} has not had its first boot.`,
    next: 'Run: firstboot up',
  };
  const nodes = plan.nodes.map((node): NodePlan => ({ ...node, action: 'none' }));
  const problems = hasRun(plan) || plan.problems.length > 0 ? own : [unformed];
  return guardedPlan({ ...found, plan: { ...plan, nodes } }, command, steps, problems);
}

/** Why these machines may not be powered off. */
function powerProblems(findings: Findings, nodes: readonly NodePlan[]): Problem[] {
  const containers = nodes.filter(({ platform }) => platform === 'container');
  return [
    ...wrongMachineProblems(findings, nodes),
    ...containers.map((node) =>
      nodeProblem('InvalidConfig', node, 'is a container, which Talos cannot power off', 'Stop the container.'),
    ),
  ];
}

/** What a running control plane's absence would cost. */
function absenceProblems({ spec, etcd, endpoints: [endpoint] }: Findings, node: NodePlan): Problem[] {
  if (node.role === 'worker') return [];
  const { allowDowntime } = spec.roll;
  const risk = quorumRisk(node, etcd, { down: true, allowDowntime });
  if (risk) return [risk.problem];
  const isEndpoint = endpoint && leadsTo(endpoint, memberOf(spec, declaredNode({ spec, node: node.name }))) === 'only';
  const evidence = `is the only way to the endpoint ${endpoint?.url}, which would be down for as long as it is off`;
  const next = 'To accept that downtime, set roll.allowDowntime to true, and run: firstboot prepare. Then start again.';
  return isEndpoint && !allowDowntime ? [nodeProblem('QuorumAtRisk', node, evidence, next)] : [];
}

export function planHold(findings: Findings, { node: name, shutdown }: Request<'hold'>): Draft<ClusterPlan> {
  const { spec, plan, applied } = findings;
  const chosen = plan.nodes.filter((it) => it.name === name);
  const up = chosen.filter(({ state }) => state === 'configured');
  // In a cluster that is starting, it has no pods to move and no quorum to keep.
  const serving = applied?.shutdown ? [] : up;
  const holds = chosen.map((node): PlanStep => {
    const running = serving.includes(node);
    const drain = running && !skipsDrain(findings, kubernetesNameOf(findings, node));
    return { kind: 'hold', node: known(findings, node), running, drain };
  });
  const steps = inOrder(
    serving.some(({ role }) => role === 'controlplane') &&
      spec.backup !== false && { kind: 'snapshot', before: `the hold of ${name}` },
    serving.length > 0 && kubeconfigStep(findings),
    holds,
    shutdown && up.length > 0 && { kind: 'powerOff', nodes: up.map((it) => known(findings, it)) },
  );
  return planned(findings, 'hold', steps, [
    ...(shutdown ? powerProblems(findings, up) : wrongMachineProblems(findings, up)),
    // A hold of the new address would leave the machine in service, or be released where it never answers.
    ...chosen.flatMap((node) => {
      const at = recordedAddress(findings, name) ?? node.address;
      const runs = findings.machines.get(at)?.state === 'running';
      return at !== node.address && (runs || !up.includes(node))
        ? movedProblem(node, runs ? 'still runs' : 'last ran', at)
        : [];
    }),
    ...serving.flatMap((node) => absenceProblems(findings, node)),
  ]);
}

export function planRelease(findings: Findings, { node: name }: Request<'release'>): Draft<ClusterPlan> {
  const { plan, applied } = findings;
  const chosen = plan.nodes.filter((it) => it.name === name && holdOf(applied?.held, it));
  const nodes = chosen.map((it) => known(findings, it));
  if (nodes.length === 0) plan.warnings.push(`${name} is not held.`);
  if (applied?.shutdown) plan.warnings.push(`${plan.cluster} is still shut down. Run: firstboot start`);
  const steps = inOrder(
    { kind: 'awaitMachines', nodes },
    // A cluster may be unable to start without this node.
    applied?.shutdown
      ? { kind: 'release', nodes, untilStart: true }
      : inOrder(
          nodes.some(({ role }) => role === 'controlplane') && { kind: 'gates', gates: ['etcd'], voters: [name] },
          kubeconfigStep(findings),
          { kind: 'release', nodes },
        ),
  );
  const moved = chosen.flatMap((node) => {
    const at = holdOf(applied?.held, node)?.address ?? node.address;
    return at !== node.address && node.state !== 'configured' ? movedProblem(node, 'was held', at) : [];
  });
  return planned(findings, 'release', nodes.length > 0 ? steps : [], [
    ...moved,
    ...wrongMachineProblems(findings, chosen),
  ]);
}

/** It waits for no machine that is silent, since the power may be about to fail. */
export function planShutdown(findings: Findings): Draft<ClusterPlan> {
  const { spec, plan, applied, etcd, kubernetes, members } = findings;
  const up = plan.nodes.filter(({ state }) => state === 'configured');
  const left = [...plan.nodes.filter((it) => !up.includes(it)), ...otherMembers(members, plan.nodes)];
  if (left.length > 0)
    plan.warnings.push(`These are not running nodes of the file, and are not powered off: ${listOf(left.map(label))}.`);
  const powerOff = (role: Role): PlanStep | false => {
    const nodes = up.filter((it) => it.role === role).map((it) => known(findings, it));
    return nodes.length > 0 && { kind: 'powerOff', nodes };
  };
  const steps = inOrder(
    !applied?.shutdown &&
      judgeEtcd(etcd).hasQuorum &&
      spec.backup !== false && { kind: 'snapshot', before: `the shutdown of ${spec.cluster}` },
    kubernetes.state === 'read' && kubeconfigStep(findings),
    { kind: 'quiesce', inKubernetes: kubernetes.state === 'read' },
    powerOff('worker'),
    powerOff('controlplane'),
  );
  // Where no machine answers, it may be firstboot that is cut off.
  const unseen = up.length === 0 && !applied?.shutdown ? findings.nodeProblems : [];
  return planned(findings, 'shutdown', steps, [...unseen, ...powerProblems(findings, up)]);
}

/** It waits for the machines that ran before the shutdown, whatever has been edited in the file since. */
export function planStart(findings: Findings): Draft<ClusterPlan> {
  const { spec, plan, applied, held } = findings;
  const declared = plan.nodes.filter(({ state }) => state !== 'held');
  const ran = applied?.shutdown?.nodes.filter((it) => holdOf(spec.nodes, it) && !holdOf(held, it));
  const nodes = (ran ?? []).map(({ hardware, kubernetesName, ...node }) => ({
    ...stepNode({ ...node, name: holdOf(spec.nodes, node)?.name ?? node.name }),
    hardware,
    kubernetesName,
  }));
  const isWhole =
    !ran || declared.every(({ name, address }) => ran.some((it) => it.name === name && it.address === address));
  if (!ran) plan.warnings.push(`${spec.cluster} was not shut down by firstboot, so there is nothing to undo.`);
  if (!isWhole)
    plan.warnings.push(
      'The file has nodes that did not run before the shutdown, so the cluster was not checked. Run: firstboot up',
    );
  const steps = inOrder(
    { kind: 'awaitMachines', nodes: ran ? nodes : declared.map((it) => known(findings, it)) },
    { kind: 'gates', gates: ['kubeconfig'] },
    ran && { kind: 'resume', nodes },
    // The schedule has missed its backups, and verify would say so.
    ran && spec.backup && { kind: 'snapshot', before: 'verify resumes' },
    isWhole && gatesStep(findings, ['etcd', 'kubernetes', 'cni', 'health']),
  );
  return planned(findings, 'start', steps, []);
}
