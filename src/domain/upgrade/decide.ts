// Which upgrades a plan has, or why it may have none.
import { describeEvidence, judgeEtcd } from '../etcd.js';
import { releaseAdvice } from '../hold.js';
import { droppedVoterAdvice } from '../plan/guards.js';
import { softwareOf } from '../plan/software.js';
import type { NodePlan, Plan } from '../plan/plan.js';
import type { Findings } from '../plan/survey.js';
import { label, listOf, type Problem } from '../problems.js';
import { matchNodes } from '../readiness.js';
import { hasRun } from '../roll/order.js';
import type { NodeChange } from '../roll/types.js';
import type { Spec } from '../spec/schema.js';
import { membersOf } from '../spec/views.js';
import { etcdProblems } from './etcd-guards.js';
import { compareReleases } from './installer.js';
import { newApiMinor, nodeKubernetesProblem, removedApiProblem, skewProblem } from './kubernetes-guards.js';
import type { NodeSoftware } from './software.js';
import { isAskedFor, isBehind, judgeTalos, notesOn, type TalosMove } from './talos-guards.js';

export interface Upgrades {
  software: NodeSoftware[];
  /** By node. */
  moves: ReadonlyMap<string, TalosMove>;
  putBack: ReadonlyMap<string, { image: string; over: string }>;
  manifestsDue: boolean;
}

/** Whether a node differs from its pin's versions, so that the cluster's condition counts. */
export function isUpgradeDue({ roll }: Spec, software: readonly NodeSoftware[]): boolean {
  return software.some((node) => node.first || isBehind(node, roll.downgradeTo));
}

/** Each way in which the cluster is degraded, as a clause. */
function degradations(findings: Findings, software: NodeSoftware[]): string[] {
  const { spec, plan, etcd, kubernetes, manifestsDue } = findings;
  const { nodes } = plan;
  // An upgrade that has begun may be the cause, and can only go on. The guard still holds each control plane.
  if (!hasRun(plan) || !isUpgradeDue(spec, software) || manifestsDue || software.some(({ resumed }) => resumed))
    return [];
  const running = new Set(software.map(({ address }) => address));
  const evidence = etcd.filter(({ address }) => running.has(address));
  const found = new Map(nodes.map(({ name, answersAt }) => [name, answersAt]));
  const members = membersOf(spec).flatMap((it) => {
    const at = found.get(it.name);
    return !running.has(it.address) ? [] : at ? { ...it, address: at, clusterAddress: at } : it;
  });
  const { voters, voting, split } = judgeEtcd(evidence);
  const silent = evidence.filter((it) => !voting.some(({ address }) => address === it.address));
  // A repair comes first, but installs the pin, whose Kubernetes would be ahead of the API servers.
  const blank = nodes.filter(({ role, state }) => role === 'controlplane' && state === 'maintenance');
  const held = findings.held.filter(({ role }) => role === 'controlplane');
  const missing = voters.length - evidence.length - held.length - (newApiMinor(software) ? 0 : blank.length);
  return [
    ...held.map((it) => `${label(it)} is held`),
    ...(split ? [`the control planes form separate etcd clusters: ${split}`] : []),
    ...silent.map((it) => (it.state === 'member' ? `${label(it)} has no vote in etcd` : describeEvidence(it))),
    ...(missing > 0 ? [`no running control plane holds ${missing} of etcd's ${voters.length} votes`] : []),
    ...(kubernetes.state === 'read'
      ? matchNodes(members, kubernetes.nodes).declared.flatMap(({ member, node }) =>
          node?.ready ? [] : [`${label(member)} ${node ? 'is not Ready' : 'has no Node'}`],
        )
      : [`the Kubernetes API cannot be read: ${kubernetes.reason}`]),
  ];
}

/** Why an upgrade that no edit asks for is left for a later run. */
function reasonToWait(spec: Spec, plan: Plan, findings: string[], shown: boolean): string | undefined {
  const controlPlanes = plan.nodes.filter(({ role }) => role === 'controlplane').length;
  if (!shown) return 'its config has not changed, and this run shows no plan. Run: firstboot up';
  if (findings.length > 0) return `the cluster is degraded (${listOf(findings, 3)}). Once it is not, run: firstboot up`;
  if (plan.nodes.some(({ change }) => change?.rekey)) return 'this run changes mesh keys. Afterwards run: firstboot up';
  return controlPlanes <= 2 && !spec.roll.allowDowntime
    ? 'the reboot of a control plane would stop the Kubernetes API. To accept that, set roll.allowDowntime to true.'
    : undefined;
}

function withUpgrade(node: NodePlan, { mode, first }: NodeSoftware, move: TalosMove | undefined): NodePlan {
  if (node.action === 'refuse' || (!move && !first)) return node;
  const change: NodeChange = { mode, kind: 'cosmetic', paths: [], effect: 'live', reboot: false, resumed: false };
  Object.assign(change, node.change, move && { reboot: true }, {
    upgrade: move ? (first ? 'both' : 'talos') : 'kubernetes',
  });
  return { ...node, action: 'update', change };
}

/** `shown` says whether a person can see the plan before it is walked. */
export function decideUpgrades(
  found: Findings,
  shown: boolean,
): { plan: Plan; upgrades?: Upgrades; problems: Problem[] } {
  const { spec, plan, kubernetes } = found;
  const software = softwareOf(found.found);
  // A node with a problem would also show as a degraded cluster, which explains less.
  const unsound = [...found.found.values()].some((it) => it?.state === 'running' && it.comparison?.problems.length);
  if (unsound || plan.problems.length + found.nodeProblems.length + found.bootstrapProblems.length > 0)
    return { plan, problems: [] };
  const acknowledged = spec.acknowledge ?? [];
  const findings = degradations(found, software);
  const unborn = hasRun(plan) ? undefined : 'the first boot is unfinished. Afterwards run: firstboot up';
  const later = unborn ?? reasonToWait(spec, plan, findings, shown);
  const [oldestControlPlane] = software
    .flatMap(({ role, running }) => (role === 'controlplane' ? [running.version] : []))
    .toSorted(compareReleases);
  const context = {
    acknowledged,
    oldestControlPlane,
    downgradeTo: spec.roll.downgradeTo,
    extensions: found.extensions,
  };
  const verdicts = software.map((node) => ({
    node,
    ...judgeTalos(node, { ...context, notNow: isAskedFor(node) ? unborn : later }),
  }));
  const moves = new Map(verdicts.flatMap((it) => (it.verdict === 'upgrade' ? [[it.node.name, it.move] as const] : [])));

  const putBack = new Map(
    verdicts.flatMap((it) =>
      it.verdict === 'putBack' ? [[it.node.name, { image: it.image, over: it.over }] as const] : [],
    ),
  );

  const skew = unborn ? undefined : skewProblem(software);
  const problems = [
    skew,
    ...verdicts.map((it) => {
      if (it.verdict === 'refuse') return it.problem;
      return skew ? undefined : nodeKubernetesProblem(it.node, moves.get(it.node.name)?.to ?? it.node.running.version);
    }),
    ...etcdProblems(software, moves),
    removedApiProblem(
      newApiMinor(software),
      kubernetes.state === 'read' ? kubernetes.deprecatedApis : [],
      acknowledged,
    ),
    degradedProblem(found, moves.size > 0 || software.some(({ first }) => first) ? findings : []),
  ].filter((problem) => problem !== undefined);

  const left = verdicts.filter((it) => it.verdict === 'leave');
  const notUpgraded = notesOn(left.filter(({ behind }) => behind));
  const known = new Map(software.map((node) => [node.name, node]));
  return {
    plan: {
      ...plan,
      nodes: plan.nodes.map((node) => {
        const own = known.get(node.name);
        return own ? withUpgrade(node, own, moves.get(node.name)) : node;
      }),
      warnings: [...plan.warnings, ...notUpgraded, ...notesOn(left.filter(({ behind }) => !behind))],
      ...(notUpgraded.length > 0 && { notUpgraded }),
    },
    upgrades: { software, moves, putBack, manifestsDue: found.manifestsDue && plan.etcdRunning },
    problems,
  };
}

function degradedProblem(found: Findings, findings: readonly string[]): Problem | undefined {
  if (findings.length === 0) return undefined;
  return {
    type: 'UnsafeUpgrade',
    message: `The cluster is degraded, so no upgrade begins: ${listOf(findings)}.`,
    next:
      releaseAdvice(found.etcd) ??
      droppedVoterAdvice(found) ??
      'Mend that first, with the earlier versions in the file if it takes a change. See: firstboot verify',
  };
}
