// All that a planner goes by, and what it makes of each node before it decides on any step.
import type { AppliedMember, AppliedRecord, HeldNode } from '../applied.js';
import { type LedgerView, recordOf } from '../bootstrap/record.js';
import type { ConfigFacts } from '../config/facts.js';
import type { ResolvedEndpoint } from '../endpoint.js';
import type { ControlPlaneEvidence } from '../etcd.js';
import type { CoveredPod } from '../gates/health.js';
import type { GateLook } from '../gates/judge.js';
import { heldNodes, IS_HELD, shutDownProblem } from '../hold.js';
import { sameHardware } from '../identity.js';
import type { Machine, RunningMachine } from '../machine.js';
import type { ConfiguredNode, PinnedConfigs } from '../preflight/configs.js';
import type { ExpressionMatcher } from '../preflight/disks.js';
import { listOf, type Problem } from '../problems.js';
import type { KubernetesNode } from '../readiness.js';
import type { LocalVolume } from '../removal/types.js';
import { isNamed } from '../request.js';
import { halfDoneProblem, isOpen, type Rotation } from '../rotation/record.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import { MOST_NAMED, type Waiting } from '../status.js';
import type { DeprecatedApi } from '../upgrade/kubernetes-guards.js';
import { type ClusterIdentity, type CommandRequest, isErasing, isPowering, type NodePlan, type Plan } from './plan.js';
import type { ScheduleEdit } from './steps.js';

/** What runs on one Node. */
export interface Workloads {
  /** Whether a drain would evict anything. */
  evictable: boolean;
  /** The pods that no controller would start again. */
  unmanaged: string[];
  /** The running pods that a drain would evict, and that a disruption budget covers. */
  covered?: CoveredPod[];
  volumes: LocalVolume[];
}

export interface KubernetesSurvey {
  state: 'read';
  uid: string;
  nodes: KubernetesNode[];
  /** By Node. Read only where a node may be drained or erased. */
  workloads: ReadonlyMap<string, Workloads>;
  /** Read where a node may go down, and where an earlier run has left a turn open. */
  gates?: GateLook | undefined;
  /** The declared nodes whose labels, annotations or taints are not as declared. */
  mislabelled: string[];
  deprecatedApis: DeprecatedApi[];
  /** Whether it was the store's kubeconfig that answered. */
  byStoredKubeconfig: boolean;
}

export interface Survey {
  spec: Spec;
  /** What is wrong with the pins, the credentials or the store. */
  problems: Problem[];
  identity: ClusterIdentity | undefined;
  /** Of the bootstrap node's pin, which speaks for the cluster. */
  facts: ConfigFacts | undefined;
  /** With what `talosctl validate` has against each. */
  configs: PinnedConfigs & { problems: Problem[] };
  ledger: LedgerView;
  ledgerProblems: Problem[];
  kubeconfigStored: boolean;
  /** Only a record of this cluster's present life. */
  applied: AppliedRecord | undefined;
  /** The latest rotation. While it is open, `spec` has the pins of the stages that the nodes are in. */
  rotation?: Rotation | undefined;
  /** The nodes that are held, and that this command leaves alone. None of them is asked. */
  held: readonly HeldNode[];
  /** By address. */
  machines: ReadonlyMap<string, Machine>;
  kubernetes: KubernetesSurvey | { state: 'unknown'; reason: string };
  /** The Kubernetes endpoint of the pins, and then each that a control plane runs. */
  endpoints: ResolvedEndpoint[];
  /** By schematic. */
  extensions: ReadonlyMap<string, string[]>;
  cni: { objects: string[]; applied: boolean } | undefined;
  schedules: ScheduleEdit[];
  /** An earlier upgrade ended before Talos's manifests were applied. */
  manifestsDue: boolean;
  matchDisk: ExpressionMatcher;
  now: number;
}

/** A survey, with what follows from it for each node and for the bootstrap. */
export interface Findings extends Survey {
  plan: Plan;
  /** By name, the machine that each declared node would be. */
  found: ReadonlyMap<string, Machine | undefined>;
  members: AppliedMember[];
  /** Of each control plane that is declared or on record. */
  etcd: ControlPlaneEvidence[];
  /** Why a node may not get its pin, whichever way. */
  nodeProblems: Problem[];
  bootstrapProblems: Problem[];
}

/** The machine that a node would be. Its own address has the first word: once it is there, its lease is of no interest. */
export function machineFor(
  { machines, applied }: Pick<Survey, 'machines' | 'applied'>,
  node: SpecNode,
  vacated = false,
): Machine | undefined {
  const own = machines.get(node.address);
  const { maintenanceAddress: lease = node.address } = node;
  const leased = lease === node.address ? undefined : machines.get(lease);
  if (vacated && leased) return leased;
  if (own && (own === HELD || !('reason' in own))) return own;
  if (leased?.state === 'maintenance') return leased;
  const recorded = applied?.members.find(({ name }) => name === node.name);
  const earlier = recorded?.address === node.address ? undefined : machines.get(recorded?.address ?? '');
  const moves = earlier?.state === 'running' && earlier.comparison && recorded?.hardware;
  if (own?.state === 'silent' && moves && sameHardware(moves, earlier.hardware)) return earlier;
  if (!own || !leased) return own;
  const there = 'reason' in leased ? leased.reason : 'a configured machine answers';
  return { ...own, reason: `${own.reason}; at its lease ${lease}, ${there}` };
}

/** Where a node last ran. The ledger has a control plane from its bootstrap or its join on, before a run has ended. */
export function recordedAddress(
  { applied, ledger }: Pick<Survey, 'applied' | 'ledger'>,
  name: string,
): string | undefined {
  return [...(applied?.members ?? []), ...(recordOf(ledger)?.controlPlanes ?? [])].find((it) => it.name === name)
    ?.address;
}

export function runningMachine({ found }: Pick<Findings, 'found'>, name: string): RunningMachine | undefined {
  const machine = found.get(name);
  return machine?.state === 'running' ? machine : undefined;
}

export function pinnedConfig({ configs }: Pick<Survey, 'configs'>, name: string): ConfiguredNode | undefined {
  return configs.nodes.find(({ node }) => node.name === name);
}

export function workloadsOn({ kubernetes }: Survey, kubernetesName: string | undefined): Workloads | undefined {
  return kubernetes.state === 'read' ? kubernetes.workloads.get(kubernetesName ?? '') : undefined;
}

/** The wait for those of these nodes that do not answer, if there is one. */
export function waitForSilent({ found }: Findings, nodes: readonly NodePlan[]): Waiting | undefined {
  const silent = nodes.flatMap(({ name, state, action }): [string, string][] => {
    const machine = found.get(name);
    return machine && 'reason' in machine && action !== 'wait' && state !== 'held'
      ? [[name, `its Talos API: ${machine.reason}`]]
      : [];
  });
  const reason = `${listOf(silent.map(([name]) => name))} to answer`;
  return silent.length > 0 ? { reason, nodes: silent.slice(0, MOST_NAMED) } : undefined;
}

/** What stands for the machine of a held node. */
export const HELD: Machine = { state: 'silent', reason: IS_HELD };

/** A command works on the held node that it names, and one that ends a cluster or its etcd needs every machine of that. */
export function heldFor(request: CommandRequest, applied: AppliedRecord | undefined): HeldNode[] {
  const { command, spec } = request;
  if (command === 'destroy' || command === 'retire' || command === 'shutdown') return [];
  return heldNodes(spec, applied).filter((it) =>
    'node' in request ? !isNamed(it, request.node) : command !== 'restore' || it.role === 'worker',
  );
}

/** Why a command may not even look at the machines. A dead one is held or replaced, so that `start` can go on without it. */
export function standstillProblems(
  request: CommandRequest,
  { applied, rotation }: Pick<Survey, 'applied' | 'rotation'>,
): Problem[] {
  const { command, spec } = request;
  if (isOpen(rotation) && !goesOnMidRotation(request)) return [halfDoneProblem(spec.cluster, rotation)];
  const passes = isErasing(command) || isPowering(command);
  return applied?.shutdown && !passes ? [shutDownProblem(applied)] : [];
}

/** A rotation cannot end beside a dead machine, or without etcd. */
export function goesOnMidRotation(request: CommandRequest): boolean {
  return request.command === 'remove' ? request.gone : ['rotate', 'replace', 'restore'].includes(request.command);
}
