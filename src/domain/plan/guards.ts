// The guards belong to the kinds of step, so that no command can leave one out.
import type { AppliedMember } from '../applied.js';
import { parseVersion } from '../config/versions.js';
import { leadsTo, strandedProblem } from '../endpoint.js';
import { drainForecast } from '../gates/drain.js';
import { gateForecast } from '../gates/steps.js';
import { heldWarning, holdOf, movedProblem, releaseOrReplace } from '../hold.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { declaredMembers } from '../removal/candidates.js';
import { deadMemberProblems, unlistedMembers } from '../removal/quorum.js';
import { hasRun } from '../roll/order.js';
import { forecastQuorum } from '../roll/quorum.js';
import { shellWord } from '../shell-word.js';
import { controlPlanesOf, memberOf } from '../spec/views.js';
import { minorOf, releaseOfImage } from '../upgrade/installer.js';
import { unapprovedChange } from './held.js';
import {
  diskDataProblem,
  isFormerControlPlane,
  mismatchProblems,
  orphansOf,
  otherMembers,
  recordedMachineProblem,
  wrongMachineProblems,
} from './members.js';
import type { ClusterPlan, CommandRequest, Draft, Gates, NodePlan } from './plan.js';
import { softwareOf } from './software.js';
import { type PlanStep, stepsOf } from './steps.js';
import { type Findings, pinnedConfig, runningMachine, workloadsOn } from './survey.js';

/** The steps of one plan, by what they do to a machine. */
interface Steps {
  installs: NodePlan[];
  changes: NodePlan[];
  /** The names of the nodes whose earlier machine is out, or leaves before their install. */
  vacated: ReadonlySet<string>;
  all: readonly PlanStep[];
}

/** Talos is installed as the pin names it, and a control plane's brings its etcd. */
function talosProblems(findings: Findings, { installs, all }: Steps): Problem[] {
  const running = softwareOf(findings.machines).filter(({ role }) => role === 'controlplane');
  const upgrades = stepsOf(all, 'update').flatMap(({ talos }) => talos?.to ?? []);
  const named = running.flatMap(({ running: { version }, live }) => [version, releaseOfImage(live.installer)]);
  const minors = new Set([...named, ...upgrades].map(minorOf));
  return installs.flatMap((node) => {
    const pinned = releaseOfImage(pinnedConfig(findings, node.name)?.named.installer);
    const runs = running[0]?.running.version;
    if (!findings.plan.etcdRunning || node.role === 'worker' || !pinned || !runs || minors.has(minorOf(pinned)))
      return [];
    const next = `Set talosVersion to ${runs} and start again. Upgrade afterwards, with: firstboot up`;
    return nodeProblem('UnsafeUpgrade', node, `would join with Talos ${pinned}, and the cluster runs ${runs}`, next);
  });
}

function installProblems(findings: Findings, { installs, vacated, all }: Steps): Problem[] {
  const restoring = stepsOf(all, 'recover').length > 0;
  const replaced = stepsOf(all, 'record').find((it) => it.replaced)?.replaced;
  return [
    // A restore judges the control planes by its own rules, since it wipes them all.
    ...(restoring ? [] : mismatchProblems(findings, installs, vacated)),
    ...installs.flatMap((node) => {
      if (node.name === replaced) return [];
      const fresh = restoring || vacated.has(node.name);
      return (
        recordedMachineProblem(findings, node, restoring) ?? (fresh ? [] : (diskDataProblem(findings, node) ?? []))
      );
    }),
  ];
}

function joinProblems(findings: Findings, { installs, all }: Steps, undeclared: readonly AppliedMember[]): Problem[] {
  const { spec, etcd, endpoints, facts } = findings;
  const joining = installs.flatMap((node) =>
    node.role === 'controlplane' ? { ...node, hostname: pinnedConfig(findings, node.name)?.facts.hostname } : [],
  );
  const forms = all.some(
    (it) => (it.kind === 'bootstrap' && it.action === 'bootstrap') || (it.kind === 'recover' && it.mode === 'restore'),
  );
  const [endpoint] = endpoints;
  // Without discovery, the others look for an etcd that starts on the bootstrap node only at the endpoint.
  const stranded = controlPlanesOf(spec).filter(
    (node) =>
      forms &&
      !facts?.discovery &&
      endpoint &&
      node.name !== spec.bootstrapNode &&
      leadsTo(endpoint, memberOf(spec, node)) === 'only',
  );
  // Talos takes the member with a joining node's hostname out of etcd. A rename that stopped halfway is on no record.
  const leaving = new Set(stepsOf(all, 'leave').map(({ node }) => node.address));
  const voters = [...findings.machines.values()].flatMap((it) =>
    it.state === 'running' && it.etcdMemberId && !leaving.has(it.at) ? it : [],
  );
  const namesakes = joining.flatMap((node) => {
    const at = node.hostname && voters.find(({ hostname }) => hostname === node.hostname)?.at;
    const next = `If it is that machine, declare it at ${at} and run: firstboot up. Otherwise give it another hostname.`;
    return at && !forms
      ? nodeProblem(
          'QuorumAtRisk',
          node,
          `would join with the hostname of the member at ${at}, which Talos would then evict`,
          next,
        )
      : [];
  });
  const absent = findings.plan.nodes.find((it) => !forms && it.state === 'held' && isFormerControlPlane(findings, it));
  const besideHeld = joining.flatMap((node) =>
    absent
      ? nodeProblem('QuorumAtRisk', node, `cannot join etcd while ${label(absent)} is held`, releaseOrReplace(absent))
      : [],
  );
  return [
    ...besideHeld,
    ...namesakes,
    ...stranded.map((node) => strandedProblem(node, `Set bootstrapNode to ${node.name}, then start again.`)),
    ...(forms ? [] : deadMemberProblems(joining, undeclared, etcd)),
  ];
}

/** A worker gets its certificates and its version of Kubernetes from a control plane, and a run ends with the API. */
function controlPlaneProblems({ plan, held, kubernetes }: Findings, { installs, changes, all }: Steps): Problem[] {
  if (!hasRun(plan) || all.some(({ kind }) => kind === 'recover' || kind === 'awaitMachines')) return [];
  const absent = held.find(({ role }) => role === 'controlplane');
  const serves = plan.nodes.some(({ role, state }) => role === 'controlplane' && state === 'configured');
  const alone = serves ? undefined : installs.find(({ role }) => role === 'worker');
  const next = absent
    ? releaseOrReplace(absent)
    : 'Power a control plane on, or correct its address. Then start again. If they are lost for good, run: firstboot restore --snapshot latest';
  if (alone) return [nodeProblem('NodeUnreachable', alone, 'cannot join, since no control plane is in service', next)];
  const mends = [...installs, ...changes].some(({ role }) => role === 'controlplane');
  const needsApi = stepsOf(all, 'gates').some(({ gates }) => gates.includes('kubernetes'));
  if (!absent || kubernetes.state === 'read' || mends || !needsApi) return [];
  const evidence = `is held, and without it the Kubernetes API cannot be read: ${kubernetes.reason}`;
  return [nodeProblem('ClusterUnhealthy', absent, evidence, next)];
}

/** The ledger takes the declared control planes for the cluster's own, at their addresses. */
function enrolProblems(findings: Findings): Problem[] {
  const moved = findings.held.flatMap((node) => {
    const { address } = holdOf(findings.applied?.held, node) ?? node;
    return node.role === 'controlplane' && address !== node.address ? movedProblem(node, 'was held', address) : [];
  });
  return [...moved, ...orphansOf(findings).problems, ...findings.bootstrapProblems];
}

function changeProblems(findings: Findings, { changes, all }: Steps): Problem[] {
  const { spec } = findings;
  const declared = new Map(spec.nodes.map((node) => [node.name, node]));
  const renamed = stepsOf(all, 'deleteNode').flatMap(({ name, node }) => {
    const volumes = workloadsOn(findings, name)?.volumes.filter(({ kind }) => kind === 'persistentVolume') ?? [];
    const evidence = `would no longer be the Node ${name}, to which these volumes are bound: ${listOf(volumes.map((it) => it.name))}`;
    const next = 'Keep its hostname, or move their data and delete them. Then start again.';
    return volumes.length > 0 ? nodeProblem('DiskHoldsData', node, evidence, next) : [];
  });
  return [
    ...changes.flatMap(({ name, liveDigest, change }) => {
      const node = declared.get(name);
      const unapproved = node && unapprovedChange(node, node.approved?.update, liveDigest, change?.reboot ?? false);
      return [...(runningMachine(findings, name)?.comparison?.problems ?? []), ...(unapproved ? [unapproved] : [])];
    }),
    ...renamed,
  ];
}

/** The control planes that are on record or in etcd, and that the file does not declare under their name. */
function undeclaredVoters({ spec, members, etcd }: Findings, all: readonly PlanStep[]): AppliedMember[] {
  const names = new Set([...spec.nodes.map(({ name }) => name), ...stepsOf(all, 'leave').map(({ node }) => node.name)]);
  const recorded = members.filter(({ role }) => role === 'controlplane');
  const known = [...recorded, ...declaredMembers(spec, { members })];
  return [
    ...recorded,
    ...unlistedMembers(
      etcd.filter(({ address }) => known.some((it) => it.address === address)),
      known,
    ),
  ].filter(({ name }) => !names.has(name));
}

/** The way on where a vote is missed because the file has dropped that control plane. */
export function droppedVoterAdvice(
  findings: Findings,
  undeclared = undeclaredVoters(findings, []),
): string | undefined {
  const [dropped] = otherMembers(undeclared, findings.plan.nodes);
  return (
    dropped &&
    `${dropped.name} is no longer declared, so its vote is not counted on. Declare it again, or first run: firstboot remove ${shellWord(dropped.name)}`
  );
}

/** What the guard before each call will say. A control plane that goes back to a snapshot has no vote to lose. */
function quorumProblems({ spec, plan, etcd }: Findings, { changes, all }: Steps, first: string | undefined): Problem[] {
  if (stepsOf(all, 'recover').length > 0) return [];
  const changed = new Set(changes);
  const nodes = plan.nodes.map((node) => (changed.has(node) ? node : { ...node, change: undefined }));
  const mended = [...stepsOf(all, 'repair'), ...stepsOf(all, 'leave')].map(({ node }) => node);
  return forecastQuorum(spec, { ...plan, nodes }, etcd, mended).map((it) => ({ ...it, next: first ?? it.next }));
}

/** A held node must be able to catch up in one step. */
function heldBehindProblems({ held, kubernetes }: Findings, { all }: Steps): Problem[] {
  const to = stepsOf(all, 'kubernetes')
    .find(({ components }) => components.includes('kube-apiserver'))
    ?.to.at(-1);
  return held.flatMap((node) => {
    const own =
      kubernetes.state === 'read' ? kubernetes.nodes.find(({ name }) => name === node.kubernetesName) : undefined;
    const [has, wanted] = [own?.kubeletVersion, to].map((it) => parseVersion(it)?.[1]);
    const next = `Set kubernetesVersion to the version that the cluster runs. Then run: firstboot release ${shellWord(node.name)}, and: firstboot up`;
    return has && wanted && wanted > has + 1
      ? nodeProblem(
          'UnsafeUpgrade',
          node,
          `is held with the kubelet ${own?.kubeletVersion}, and would fall two minor versions behind`,
          next,
        )
      : [];
  });
}

function stepProblems(findings: Findings, all: readonly PlanStep[], own: readonly Problem[]): Problem[] {
  const { plan, applied } = findings;
  const nodesIn = (names: readonly string[]): NodePlan[] => {
    const wanted = new Set(names);
    return plan.nodes.filter(({ name }) => wanted.has(name));
  };
  const steps: Steps = {
    all,
    installs: nodesIn(stepsOf(all, 'install', 'repair').map(({ node }) => node.name)),
    changes: nodesIn([
      ...stepsOf(all, 'update').map(({ node }) => node.name),
      ...stepsOf(all, 'kubernetes').flatMap(({ batches }) => batches.flat().map(({ name }) => name)),
    ]),
    vacated: new Set([...stepsOf(all, 'leave').map(({ node }) => node.name), ...(applied?.replacing ?? [])]),
  };
  // A step that marks the spec as reached speaks for every node.
  const everyNode = stepsOf(all, 'record').some(({ reached }) => reached);
  const reached = new Set(
    [...steps.installs, ...steps.changes, ...stepsOf(all, 'await').map(({ node }) => node)].map(({ name }) => name),
  );
  // The first two explain the others, whose advice may be to erase something.
  const first = [
    ...installProblems(findings, steps),
    ...wrongMachineProblems(findings, steps.changes),
    ...plan.problems,
    ...findings.nodeProblems.filter(({ node }) => everyNode || node === undefined || reached.has(node)),
    ...(stepsOf(all, 'bootstrap').length > 0 ? enrolProblems(findings) : []),
    ...changeProblems(findings, steps),
  ];
  const undeclared = undeclaredVoters(findings, all);
  const dropped = droppedVoterAdvice(findings, undeclared);
  const quorum = quorumProblems(findings, steps, dropped);
  return [
    ...first,
    ...(first.length > 0 ? [] : controlPlaneProblems(findings, steps)),
    ...(dropped ? quorum : []),
    ...own,
    ...joinProblems(findings, steps, undeclared),
    ...(first.length + own.length > 0 ? [] : talosProblems(findings, steps)),
    ...quorum,
    ...heldBehindProblems(findings, steps),
    ...gateForecast(findings, all),
  ];
}

function gatesOf({ plan, kubernetes }: Findings): Gates {
  if (!hasRun(plan)) return { etcd: false, ready: false };
  if (kubernetes.state !== 'read') return { etcd: true, ready: true, apiDown: true };
  // With a single node, an earlier roll may itself be why none is Ready.
  const ready = kubernetes.nodes.some((it) => it.ready) || (plan.nodes.length === 1 && plan.nodes[0]?.change?.resumed);
  return { etcd: true, ready: ready === true };
}

/** The plan that takes these steps, unless a guard of theirs objects. `own` are the problems of the command itself. */
export function guardedPlan(
  findings: Findings,
  command: CommandRequest['command'],
  steps: PlanStep[],
  own: readonly Problem[] = [],
): Draft<ClusterPlan> {
  const drains = drainForecast(findings, steps);
  const found = [...stepProblems(findings, steps, own), ...drains.problems];
  // Of two that speak of one disk, the guard of etcd's data has the safer advice.
  const guarded = new Set(
    found.flatMap((it) => (it.type === 'DiskHoldsData' && !findings.nodeProblems.includes(it) ? [it.node] : [])),
  );
  const all = found.filter(
    (it) => it.type !== 'DiskHoldsData' || !guarded.has(it.node) || !findings.nodeProblems.includes(it),
  );
  const problems = [...new Map(all.map((it) => [`${it.type}${it.message}`, it])).values()];
  // A node that the quorum guard would stop at is sound itself.
  const faulty = new Set(problems.flatMap(({ type, node }) => (type === 'QuorumAtRisk' ? [] : [node])));
  return {
    ...findings.plan,
    command,
    warnings: [
      ...findings.plan.warnings,
      ...findings.held.map(heldWarning),
      ...orphansOf(findings).warnings,
      ...drains.warnings,
    ],
    nodes: findings.plan.nodes.map((node) => (faulty.has(node.name) ? { ...node, action: 'refuse' } : node)),
    gates: gatesOf(findings),
    steps: problems.length > 0 ? [] : steps,
    problems,
  };
}
