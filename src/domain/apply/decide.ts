import { labelChanges } from '../labels.js';
import { snapshotSteps } from '../backup/plan.js';
import type { NodePlan, Plan } from '../plan.js';
import type { Problem } from '../problems.js';
import { deadMemberProblems } from '../removal/quorum.js';
import { forecastQuorum } from '../roll/quorum.js';
import { checkSpec } from '../spec/parse.js';
import type { Spec } from '../spec/schema.js';
import { membersOf } from '../spec/views.js';
import { rollSteps } from '../upgrade/steps.js';
import type { AppliedMember, AppliedRecord } from './applied.js';
import {
  type ClusterReport,
  diskDataProblem,
  hardwareIn,
  isFormerControlPlane,
  membersOnRecord,
  mismatchProblems,
  otherMembers,
  wrongMachineProblems,
} from './members.js';
import { type InstallStep, type PlanStep, type StepNode, stepsOf } from './steps.js';

/** firstBoot only installs and rollConfig only updates, so neither is refused for the other's work. */
export type PlanScope = 'all' | 'install' | 'update';

const MOST_OBJECTS = 200;

function stepNode({ name, address, role }: StepNode): StepNode {
  return { name, address, role };
}

function installStep(kind: InstallStep['kind'], node: NodePlan): InstallStep {
  return {
    kind,
    node: stepNode(node),
    hardware: hardwareIn(node) ?? { macs: [] },
    disk: node.disk,
    systemDisk: node.systemDisk,
  };
}

function bootstrapSteps({ bootstrap: { action, target } }: Plan): PlanStep[] {
  return action === 'bootstrap' || action === 'adopt' || action === 'wait'
    ? [{ kind: 'bootstrap', action, node: target }]
    : [];
}

function cniSteps({ cni: { manifestDigest: digest } }: Spec, { cni }: ClusterReport): PlanStep[] {
  if (digest === undefined || !cni) return [];
  const objects = cni.objects.slice(0, MOST_OBJECTS);
  return [{ kind: 'cni', digest, objects, more: cni.objects.length - objects.length, changed: !cni.applied }];
}

function labelSteps(spec: Spec, applied: AppliedRecord | undefined): PlanStep[] {
  const last = checkSpec(applied?.reached?.spec);
  const changes = labelChanges(spec.nodes, last.valid ? last.spec.nodes : []);
  return changes ? [{ kind: 'labels', ...changes }] : [];
}

function ingressSteps(spec: Spec, applied: AppliedRecord | undefined): PlanStep[] {
  if (!spec.ingress) return [];
  const last = checkSpec(applied?.reached?.spec);
  const published = (it: Spec): string => JSON.stringify([it.ingress, membersOf(it)]);
  const changed = !last.valid || published(last.spec) !== published(spec);
  return [{ kind: 'ingress', hosts: spec.ingress.routes.map(({ host }) => host), changed }];
}

function undeclaredSteps(members: readonly AppliedMember[], { nodes }: Plan): PlanStep[] {
  return otherMembers(members, nodes).map((node) => ({ kind: 'undeclared', node: stepNode(node) }));
}

/** Every step that a run will take, in its order, or the problems that stop it before any. */
export function decideSteps(
  spec: Spec,
  applied: AppliedRecord | undefined,
  report: ClusterReport,
  scope: PlanScope = 'all',
): { steps: PlanStep[]; problems: Problem[] } {
  const { plan } = report;
  const members = membersOnRecord(applied, plan);
  const clusterAddresses = new Map(membersOf(spec).map((it) => [it.name, it.clusterAddress]));
  const blank = plan.nodes.filter(({ state }) => scope !== 'update' && state === 'maintenance');
  const isFormer = (node: NodePlan): boolean =>
    node.role === 'controlplane' && isFormerControlPlane(node, clusterAddresses.get(node.name) ?? '', members, report);
  const repairs = blank.filter((node) => plan.etcdRunning && isFormer(node));
  const additions = blank.filter((node) => !repairs.includes(node));
  const updates = scope === 'install' ? [] : rollSteps(spec, plan, report.upgrades);

  const joining = blank.flatMap((it) =>
    it.role === 'controlplane' ? { ...it, hostname: report.hostnames.get(it.name)?.pinned } : [],
  );

  // These come first, since they explain the others, and the others' advice may be to erase something.
  const problems = [
    ...(scope === 'update' ? [] : mismatchProblems(spec, report)),
    ...wrongMachineProblems(spec, members, report),
    ...blank.flatMap((node) => diskDataProblem(node, isFormer(node), members, report) ?? []),
    ...plan.problems,
    ...deadMemberProblems(joining, otherMembers(members, plan.nodes), report.etcd),
    ...(scope === 'install' ? [] : forecastQuorum(spec, plan, report.etcd, repairs)),
  ];
  if (problems.length > 0) return { steps: [], problems };

  const changes = [
    ...repairs.map((node) => installStep('repair', node)),
    ...snapshotSteps(spec, plan, updates),
    ...updates,
  ];
  const undeclared = undeclaredSteps(members, plan);
  // The gates would find a staged node drifted, so what leads up to them waits for its reboot.
  if (stepsOf(updates, 'update').some(({ effect }) => effect === 'stage' || effect === 'staged')) {
    const postponed = additions.map((node): PlanStep => ({ kind: 'postponed', node: stepNode(node) }));
    return { steps: [...changes, ...postponed, ...undeclared], problems };
  }
  const installs = (role: NodePlan['role']): PlanStep[] =>
    additions.filter((node) => node.role === role).map((node) => installStep('install', node));
  const steps: PlanStep[] = [
    ...changes,
    ...installs('controlplane'),
    ...installs('worker'),
    ...bootstrapSteps(plan),
    { kind: 'gates', gates: ['etcd', 'kubernetes'] },
    ...cniSteps(spec, report),
    ...labelSteps(spec, applied),
    { kind: 'gates', gates: ['cni', 'health'] },
    { kind: 'record' },
    ...ingressSteps(spec, applied),
    ...undeclared,
  ];
  return { steps, problems };
}

/** What an approval binds to. Pins stand for the configs, wherever those are stored, and a schematic for its extensions. */
export function boundBy(spec: Spec, steps: readonly PlanStep[]): object {
  const nodes = spec.nodes.map(({ configKey: _key, configVersion: _version, approved: _, ...node }) => node);
  const bound = steps.map((step) =>
    step.kind === 'pull' && step.talos ? { ...step, talos: { ...step.talos, extensions: undefined } } : step,
  );
  return [{ ...spec, formatVersion: 1, nodes, cni: { ...spec.cni, manifestKey: undefined } }, bound];
}
