// Which upgrades a plan has, or why it may have none.
import { type ControlPlaneEvidence, describeEvidence, judgeEtcd } from '../etcd.js';
import type { NodePlan, Plan } from '../plan.js';
import { label, listOf, type Problem } from '../problems.js';
import { hasRun } from '../roll/order.js';
import type { NodeChange } from '../roll/types.js';
import type { Spec } from '../spec/schema.js';
import { compareReleases } from './installer.js';
import {
  type DeprecatedApi,
  newApiMinor,
  nodeKubernetesProblem,
  removedApiProblem,
  skewProblem,
} from './kubernetes-guards.js';
import type { NodeSoftware } from './software.js';
import { isAskedFor, judgeTalos, notesOn, type TalosMove } from './talos-guards.js';

/** What is asked of a cluster only where a node differs from its pin's versions. */
export interface Condition {
  etcd: ControlPlaneEvidence[];
  /** Each is a clause. */
  kubernetes: string[];
  deprecatedApis: DeprecatedApi[];
  extensions: ReadonlyMap<string, string[]>;
}

export interface ClusterSoftware {
  nodes: NodeSoftware[];
  condition?: Condition | undefined;
  /** An earlier upgrade ended before Talos's manifests were applied. */
  manifestsDue: boolean;
}

export interface Upgrades {
  software: NodeSoftware[];
  /** By node. */
  moves: ReadonlyMap<string, TalosMove>;
  manifestsDue: boolean;
}

function findingsOf({ nodes }: Plan, cluster: ClusterSoftware): string[] {
  const { condition } = cluster;
  // An upgrade that has begun may be the cause, and can only go on. The guard still holds each control plane.
  if (!condition || cluster.manifestsDue || cluster.nodes.some(({ resumed }) => resumed)) return [];
  const { voters, voting, split } = judgeEtcd(condition.etcd);
  const silent = condition.etcd.filter((it) => !voting.some(({ address }) => address === it.address));
  // A repair comes first, but installs the pin, whose Kubernetes would be ahead of the API servers.
  const blank = nodes.filter(({ role, state }) => role === 'controlplane' && state === 'maintenance');
  const missing = voters.length - condition.etcd.length - (newApiMinor(cluster.nodes) ? 0 : blank.length);
  return [
    ...(split ? [`the control planes form separate etcd clusters: ${split}`] : []),
    ...silent.map((it) => (it.state === 'member' ? `${label(it)} has no vote in etcd` : describeEvidence(it))),
    ...(missing > 0 ? [`no running control plane holds ${missing} of etcd's ${voters.length} votes`] : []),
    ...condition.kubernetes,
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
  spec: Spec,
  plan: Plan,
  cluster: ClusterSoftware,
  shown: boolean,
): { plan: Plan; upgrades: Upgrades } {
  const { nodes: software, condition } = cluster;
  const acknowledged = spec.acknowledge ?? [];
  const findings = findingsOf(plan, cluster);
  const unborn = hasRun(plan) ? undefined : 'the first boot is unfinished. Afterwards run: firstboot up';
  const later = unborn ?? reasonToWait(spec, plan, findings, shown);
  const [oldestControlPlane] = software
    .flatMap(({ role, running }) => (role === 'controlplane' ? [running.version] : []))
    .toSorted(compareReleases);
  const context = {
    acknowledged,
    oldestControlPlane,
    downgradeTo: spec.roll.downgradeTo,
    extensions: condition?.extensions ?? new Map<string, string[]>(),
  };
  const verdicts = software.map((node) => ({
    node,
    ...judgeTalos(node, { ...context, notNow: isAskedFor(node) ? unborn : later }),
  }));
  const moves = new Map(verdicts.flatMap((it) => (it.verdict === 'upgrade' ? [[it.node.name, it.move] as const] : [])));

  const skew = unborn ? undefined : skewProblem(software);
  const problems = [
    skew,
    ...verdicts.map((it) => {
      if (it.verdict === 'refuse') return it.problem;
      return skew ? undefined : nodeKubernetesProblem(it.node, moves.get(it.node.name)?.to ?? it.node.running.version);
    }),
    removedApiProblem(newApiMinor(software), condition?.deprecatedApis ?? [], acknowledged),
    degradedProblem(moves.size > 0 || software.some(({ first }) => first) ? findings : []),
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
      problems: [...plan.problems, ...problems],
      warnings: [...plan.warnings, ...notUpgraded, ...notesOn(left.filter(({ behind }) => !behind))],
      ...(notUpgraded.length > 0 && { notUpgraded }),
    },
    upgrades: { software, moves, manifestsDue: cluster.manifestsDue && plan.etcdRunning },
  };
}

function degradedProblem(findings: readonly string[]): Problem | undefined {
  if (findings.length === 0) return undefined;
  return {
    type: 'UnsafeUpgrade',
    message: `The cluster is degraded, so no upgrade begins: ${listOf(findings)}.`,
    next: 'Mend that first, with the earlier versions in the file if it takes a change. See: firstboot verify',
  };
}
