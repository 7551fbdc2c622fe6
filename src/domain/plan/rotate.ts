// The plan of `rotate`, from its start or from the stage that an earlier run had begun.
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { matchNodes } from '../readiness.js';
import { declaredNode } from '../removal/candidates.js';
import type { Request } from '../request.js';
import { chunks, updateSteps, withFirstAlone } from '../roll/order.js';
import { keptWarnings, titlesOf } from '../rotation/describe.js';
import { afterStages, chainsOf, halfDoneProblem, isOpen, rotateCommand, type Rotation } from '../rotation/record.js';
import { firstRoleOf, type Part, SECRET_KINDS, type Stage, stagesFor } from '../rotation/stages.js';
import { shellWord } from '../shell-word.js';
import type { Role } from '../spec/fields.js';
import { MAX_NODES, type Spec, type SpecNode } from '../spec/schema.js';
import { membersOf, type NodeRef } from '../spec/views.js';
import { gatesStep } from './finish.js';
import { guardedPlan } from './guards.js';
import { otherMembers } from './members.js';
import type { ClusterPlan, Draft, NodePlan } from './plan.js';
import { withReboot } from './reboot.js';
import { inOrder, type KeysStep, type PlanStep, stepNode, stepsOf } from './steps.js';
import { type Findings, waitForSilent } from './survey.js';

function problem(message: string, next: string): Problem {
  return { type: 'RotationFailed', message, next };
}

/** A node that misses a stage is locked out, so a rotation begins only where all are there and well. */
function unfitProblems(findings: Findings): Problem[] {
  const { spec, plan, etcd, kubernetes, members } = findings;
  if (kubernetes.state !== 'read')
    return [problem(`Kubernetes cannot be read: ${kubernetes.reason}.`, 'See what is wrong with: firstboot verify')];
  const { declared, undeclared } = matchNodes(membersOf(spec), kubernetes.nodes);
  const strangers = [...new Set([...otherMembers(members, plan.nodes), ...undeclared].map(({ name }) => name))];
  const own = plan.nodes.flatMap((node, index) => {
    const unfit = (evidence: string, next: string): Problem => nodeProblem('RotationFailed', node, evidence, next);
    if (node.state === 'held') return unfit('is held', `Run: firstboot release ${shellWord(node.name)}`);
    if (node.state !== 'configured') return [];
    if (node.action !== 'none') return unfit('is not at its pin', 'Run: firstboot up');
    const votes = node.role === 'worker' || etcd.some((it) => it.address === node.address && it.state === 'member');
    return votes && declared[index]?.node?.ready
      ? []
      : unfit(`is not ${votes ? 'Ready' : 'a healthy member of etcd'}`, 'See why with: firstboot verify');
  });
  const next = 'Declare each of them, or take it out with: firstboot remove';
  return [
    ...own,
    ...(strangers.length > 0
      ? [problem(`These are not in the file, and would be locked out: ${listOf(strangers)}.`, next)]
      : []),
  ];
}

function absentProblems({ plan, nodeProblems }: Findings, rotation: Rotation): Problem[] {
  const restarting = isOpen(rotation) && stagesFor(rotation.replaces)[rotation.begun - 1] === 'restart';
  return plan.nodes.flatMap((node): Problem[] => {
    if (node.state === 'configured' || node.state === 'held') return [];
    const word = shellWord(node.name);
    const install = isOpen(rotation) ? `Run: firstboot replace ${word}` : 'Run: firstboot up';
    if (node.state === 'maintenance') return [nodeProblem('RotationFailed', node, 'is in maintenance mode', install)];
    const advice =
      restarting && node.role === 'worker'
        ? 'If it has rebooted, it waits for a control plane with the new join token: reboot one with talosctl. '
        : '';
    const dead = `If it is dead, run: firstboot replace ${word}. Then start again.`;
    return nodeProblems.flatMap((it) =>
      it.node === node.name ? { ...it, next: isOpen(rotation) ? `${advice}Bring it back. ${dead}` : it.next } : [],
    );
  });
}

function draftProblems({ spec, plan, rotation }: Findings, only: Part | undefined): Problem[] {
  if (isOpen(rotation) && rotation.only !== only) return [halfDoneProblem(spec.cluster, rotation)];
  const chains = chainsOf(rotation ?? { chains: [] });
  const covered = spec.nodes.every(({ configDigest }) => chains.has(configDigest));
  if (!isOpen(rotation) && (rotation?.state !== 'draft' || rotation.only !== only || !covered)) {
    const message = `The store has no new keys for this spec of ${spec.cluster}, and only an operator's login can write them.`;
    return [{ type: 'SecretMissing', message, next: `Run: ${rotateCommand({ only })}` }];
  }
  if (!isOpen(rotation)) return [];
  return plan.nodes.flatMap((node, index) => {
    const pin = spec.nodes[index]?.configDigest ?? '';
    const edited = !chains.has(pin) || (chains.has(node.liveDigest ?? '') && node.liveDigest !== pin);
    const next = 'Take that edit back until the rotation has ended, and run: firstboot prepare. Then start again.';
    return edited
      ? nodeProblem('ConfigDrift', node, 'has had its config edited in the middle of the rotation', next)
      : [];
  });
}

/** One control plane at a time. One worker goes first, so that what breaks a kubelet stops there. */
function keysStep({ spec }: Findings, rotation: Rotation, stage: Stage, count: number): KeysStep {
  const chains = chainsOf(rotation);
  const changes = ({ configDigest }: SpecNode): boolean =>
    new Set(chains.get(configDigest)?.slice(count - 1, count + 1)).size > 1;
  const of = (role: Role): string[] =>
    spec.nodes.flatMap((node) => (node.role === role && changes(node) ? node.name : []));
  const [controlPlanes, workers] = [chunks(of('controlplane'), 1), withFirstAlone(of('worker'), MAX_NODES)];
  return {
    kind: 'keys',
    rotation: rotation.id,
    stage,
    secrets: rotation.replaces.filter((name) => SECRET_KINDS[name].stages.some((it) => it === stage)),
    batches: firstRoleOf(stage) === 'worker' ? [...workers, ...controlPlanes] : [...controlPlanes, ...workers],
  };
}

/** A reboot brings in the join token, and starts every pod anew with both CAs. */
function restartSteps(findings: Findings, rotation: Rotation, count: number): PlanStep[] {
  const [before, after] = [
    afterStages(findings.spec, rotation, count - 1),
    afterStages(findings.spec, rotation, count),
  ];
  const digestIn = (spec: Spec, { name }: NodeRef): string => declaredNode({ spec, node: name }).configDigest;
  const isBack = (node: NodePlan): boolean => rotation.begun === count && node.liveDigest === digestIn(after, node);
  const nodes = findings.plan.nodes.map((node): NodePlan => {
    if (node.platform === 'container') return { ...node, action: 'none' };
    // One that is back has a change only where its turn was cut short.
    if (isBack(node)) return node;
    return { ...withReboot(node), liveDigest: rotation.begun === count ? node.liveDigest : digestIn(before, node) };
  });
  const containers = nodes.filter((it) => it.platform === 'container' && !isBack(it));
  return inOrder(
    containers
      .toSorted((a, b) => a.role.localeCompare(b.role))
      .map((node): PlanStep => ({ kind: 'awaitRestart', node: stepNode(node), to: digestIn(after, node) })),
    updateSteps({ ...findings, spec: after }, nodes).map((it) => (it.reboot ? { ...it, rebootOnly: true } : it)),
    gatesStep(findings, ['etcd', 'kubernetes', 'cni']),
  );
}

function rotationSteps(findings: Findings, rotation: Rotation): PlanStep[] {
  const { replaces, begun } = rotation;
  const inKubernetes = replaces.includes('kubernetesCa');
  const stages = stagesFor(replaces).map((stage, index) =>
    inOrder(
      keysStep(findings, rotation, stage, index + 1),
      stage === 'restart' && restartSteps(findings, rotation, index + 1),
      // The second time is for the namespaces that were made during the reboots.
      (stage === 'accept-kubernetes' || stage === 'restart') && inKubernetes && { kind: 'publishCas' },
      stage === 'drop-kubernetes' && { kind: 'purge' },
      stage === 'drop-kubernetes' && replaces.includes('serviceAccountKey') && { kind: 'awaitTokens' },
    ),
  );
  return inOrder(
    begun === 0 && findings.spec.backup !== false && { kind: 'snapshot', before: 'the rotation' },
    stages.slice(Math.max(0, begun - 1)).flat(),
    { kind: 'rotated', replaces },
    gatesStep(findings, ['etcd', 'kubernetes', 'cni', 'health']),
  );
}

export function planRotation(found: Findings, { only }: Request<'rotate'>): Draft<ClusterPlan> {
  const { rotation, plan } = found;
  const refusals = plan.problems.length > 0 ? [] : draftProblems(found, only);
  if (!rotation || plan.problems.length + refusals.length > 0) return guardedPlan(found, 'rotate', [], refusals);
  const absent = absentProblems(found, rotation);
  const own = absent.length > 0 || isOpen(rotation) ? absent : unfitProblems(found);
  const chains = chainsOf(rotation);
  const drifted = plan.nodes.filter(({ liveDigest }) => liveDigest && isOpen(rotation) && !chains.has(liveDigest));
  const kept = keptWarnings(rotation);
  const warnings = [
    `It replaces ${titlesOf(rotation.replaces)}. Every talosconfig and kubeconfig from a replaced CA stops working.`,
    ...(drifted.length > 0
      ? [`These run a config that was changed by hand, which is overwritten: ${listOf(drifted.map(label))}.`]
      : []),
    ...kept,
  ];
  // The configs are those that the nodes run, but for their secrets, so the rules and the comparisons have nothing to add.
  const machines = [...found.found].map(
    ([name, it]) => [name, it?.state === 'running' ? { ...it, comparison: undefined } : it] as const,
  );
  const steps = own.length > 0 ? [] : rotationSteps(found, rotation);
  const rebooted = new Set(stepsOf(steps, 'update').flatMap(({ node, reboot }) => (reboot ? node.name : [])));
  const nodes = plan.nodes.map((node): NodePlan =>
    rebooted.has(node.name) ? withReboot(node) : { ...node, change: undefined },
  );
  const findings = {
    ...found,
    nodeProblems: [],
    found: new Map(machines),
    plan: { ...plan, nodes, warnings, notUpgraded: kept },
  };
  const draft = guardedPlan(findings, 'rotate', steps, own);
  const passing = draft.problems.every(({ type }) => type === 'NodeUnreachable');
  return { ...draft, waiting: passing ? waitForSilent(found, plan.nodes) : undefined };
}
