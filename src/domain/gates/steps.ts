// Which steps the gates hold, and what a plan can already tell of them.
import { judgeEtcd } from '../etcd.js';
import type { NodePlan } from '../plan/plan.js';
import { type HoldStep, type LeaveStep, type PlanStep, stepsOf, type UpdateStep } from '../plan/steps.js';
import type { Findings, Survey } from '../plan/survey.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { type KubernetesNode, matchNodes } from '../readiness.js';
import type { NodeRef } from '../spec/views.js';
import { compareReleases } from '../upgrade/installer.js';
import { copiesByNode } from './health.js';
import { type GateLook, gateProblems, lastCopyProblems, type NextNode, objections } from './judge.js';

export type GatedStep = UpdateStep | LeaveStep | HoldStep;

/** Whether a step takes a running node out of service in a cluster that stays. */
export function isGated(step: PlanStep | undefined): step is GatedStep {
  if (step?.kind === 'leave') return step.action === 'reset' || step.action === 'stop';
  if (step?.kind === 'hold') return step.running;
  return step?.kind === 'update' && (step.reboot || step.drain) && !step.goesBack;
}

/** The gated steps that run at once with this one. */
export function gatedWith(steps: readonly PlanStep[], step: GatedStep): GatedStep[] {
  if (step.kind !== 'update') return [step];
  return stepsOf(steps, 'update').filter((it) => it.batch === step.batch && isGated(it));
}

/** `known` is the name that its machine gave, where it did. */
export function nextNode(step: GatedStep, known: string | undefined, nodes: readonly KubernetesNode[]): NextNode {
  const { node, kind } = step;
  const own =
    nodes.find(({ name }) => name === known) ??
    matchNodes([{ ...node, clusterAddress: node.address }], nodes).declared[0]?.node;
  const talos = step.kind === 'update' ? step.talos : undefined;
  return {
    node,
    own,
    leaves: kind === 'leave',
    downgrades: talos !== undefined && compareReleases(talos.to, talos.from) < 0,
  };
}

function nodesOf({ kubernetes }: Survey): KubernetesNode[] {
  return kubernetes.state === 'read' ? kubernetes.nodes : [];
}

function lookOf({ kubernetes }: Survey): GateLook | undefined {
  return kubernetes.state === 'read' ? kubernetes.gates : undefined;
}

export function kubernetesNameOf({ plan, machines, members }: Findings, { address }: NodeRef): string | undefined {
  const machine = machines.get(address);
  return (
    (machine?.state === 'running' ? machine.kubernetesName : undefined) ??
    [...plan.nodes, ...members].find((it) => it.address === address && it.kubernetesName)?.kubernetesName
  );
}

/** A turn that an earlier run has left open is checked even where no other follows, unless this run's own turns do that. */
export function withSettling(findings: Findings, roll: readonly PlanStep[]): PlanStep[] {
  const last = lookOf(findings)?.last;
  // A new node may be what the workloads need.
  const onlyGrows = roll.length === 0 && findings.plan.nodes.some(({ state }) => state === 'maintenance');
  if (!last || onlyGrows || roll.some(isGated)) return [...roll];
  const step: PlanStep = { kind: 'settle', nodes: Object.keys(last.nodes) };
  return roll.toSpliced(roll.findLastIndex(({ kind }) => kind === 'update') + 1, 0, step);
}

/**
 * Without Kubernetes a control plane can be neither drained nor gated. Its turn may be what brings the API back, and it may
 * as well be that only firstboot is cut off from a cluster that serves.
 */
function blindProblems({ spec, plan, kubernetes, etcd }: Findings, steps: readonly PlanStep[]): Problem[] {
  if (kubernetes.state === 'read' || spec.roll.allowDowntime || !judgeEtcd(etcd).hasQuorum) return [];
  const isUnderWay = ({ name }: NodeRef): boolean =>
    plan.nodes.some(({ change, ...it }) => it.name === name && (change?.ailing || change?.resumed));
  const first = stepsOf(steps, 'update', 'hold').find(
    (it) => isGated(it) && it.node.role === 'controlplane' && !isUnderWay(it.node),
  );
  const evidence = `would go down with no drain and no gates, since Kubernetes cannot be read: ${kubernetes.reason}`;
  const next =
    'Check that the service reaches the API. To go on without it, set roll.allowDowntime to true. Then start again.';
  return first ? [nodeProblem('GateTimeout', first.node, evidence, next)] : [];
}

/** Only the first turn meets the cluster as it is, and a change before it may be what mends a gate. */
export function gateForecast(findings: Findings, steps: readonly PlanStep[]): Problem[] {
  const [{ spec }, look] = [findings, lookOf(findings)];
  if (!look) return blindProblems(findings, steps);
  const nextOf = (step: GatedStep): NextNode =>
    nextNode(step, kubernetesNameOf(findings, step.node), nodesOf(findings));
  const erased = stepsOf(steps, 'leave').filter(({ action }) => action !== 'none');
  const [first] = stepsOf(steps, 'update', 'leave', 'hold', 'install', 'repair', 'settle');
  const next = isGated(first) ? gatedWith(steps, first).map(nextOf) : [];
  const held = isGated(first) || first?.kind === 'settle' ? objections(look, spec.roll, next) : [];
  // What an earlier turn has left is on its way back, and is waited for. A regression is not.
  const lasting = held.filter(({ gate }) => !look.last || gate === 'regressions' || gate === 'own');
  const names = listOf(next.map(({ node }) => label(node))) || 'the run';
  // No wait ends a hold, so that is told for every turn.
  const beside = (look.held.length > 0 ? steps.filter(isGated) : []).flatMap((step) => {
    const short = objections(look, spec.roll, [nextOf(step)]).filter(({ byHold }) => byHold);
    return gateProblems(short, undefined, `The gates would hold ${label(step.node)}`);
  });
  return [
    ...lastCopyProblems(look.health, spec.roll, erased.map(nextOf)),
    ...beside,
    ...gateProblems(
      lasting.filter(({ byHold }) => !byHold),
      look.last,
      `The gates would hold ${names}`,
    ),
  ];
}

/** Packs nodes into batches of at most `size`. None spans zones, or takes two copies of the same storage. */
export function apart(survey: Survey, nodes: readonly NodePlan[], size: number): NodePlan[][] {
  const look = lookOf(survey);
  const zones = new Map(nodesOf(survey).map(({ name, zone }) => [name, zone]));
  const copies = look && copiesByNode(look.health);
  const batches: { nodes: NodePlan[]; zone: string | undefined; copies: Set<string> }[] = [];
  for (const node of nodes) {
    const name = (node.change?.reboot && node.kubernetesName) || '';
    const [zone, own] = [zones.get(name), (name && copies?.get(name)) || []];
    const fitting = batches.find(
      (it) => it.nodes.length < size && it.zone === zone && !own.some((id) => it.copies.has(id)),
    );
    const batch = fitting ?? { nodes: [], zone, copies: new Set<string>() };
    if (!fitting) batches.push(batch);
    batch.nodes.push(node);
    for (const id of own) batch.copies.add(id);
  }
  return batches.map((it) => it.nodes);
}

/** Marks the nodes whose turn the gates permit while they hold the others', so that those go first. */
export function withSuspects(findings: Findings, nodes: readonly NodePlan[]): readonly NodePlan[] {
  const [{ spec }, look] = [findings, lookOf(findings)];
  if (!look || objections(look, spec.roll, []).length === 0) return nodes;
  const byName = new Map(nodesOf(findings).map((it) => [it.name, it]));
  return nodes.map((node) => {
    const next = { node, own: byName.get(node.kubernetesName ?? ''), leaves: false };
    const spared = node.change?.reboot && objections(look, spec.roll, [next]).length === 0;
    return spared && node.change ? { ...node, change: { ...node.change, suspect: true } } : node;
  });
}
