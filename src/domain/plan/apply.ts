// The plan of `up`: what brings a cluster to its spec from wherever it is.
import { snapshotSteps } from '../backup/plan.js';
import { recordOf } from '../bootstrap/record.js';
import { withSettling } from '../gates/steps.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { hasRun } from '../roll/order.js';
import { CORDON_ANNOTATION } from '../roll/record.js';
import { shellWord } from '../shell-word.js';
import type { Role } from '../spec/fields.js';
import { decideUpgrades } from '../upgrade/decide.js';
import { minorOf, releaseOfImage } from '../upgrade/installer.js';
import { rollSteps } from '../upgrade/steps.js';
import { cniStep, finish, labelsStep, recordStep, staleNodeSteps } from './finish.js';
import { guardedPlan } from './guards.js';
import { imagesToJoinWith } from './software.js';
import { hardwareIn, isFormerControlPlane, otherMembers } from './members.js';
import { type ClusterPlan, type CommandRequest, type Draft, driftProblem, type NodePlan, type Plan } from './plan.js';
import { type AwaitStep, inOrder, type InstallStep, type PlanStep, stepNode, stepsOf } from './steps.js';
import { type Findings, pinnedConfig, waitForSilent } from './survey.js';

export function installStep(kind: InstallStep['kind'], node: NodePlan): InstallStep {
  const { disk, systemDisk } = node;
  return { kind, node: stepNode(node), hardware: hardwareIn(node) ?? { macs: [] }, disk, systemDisk };
}

/** Installs these at once, or waits for those that have their config. Workers go on beside the steps that follow. */
export function provisionSteps(nodes: readonly NodePlan[]): (InstallStep | AwaitStep)[] {
  return nodes.map((node) => ({
    ...(node.state === 'maintenance' ? installStep('install', node) : { kind: 'await', node: stepNode(node) }),
    batch: 0,
    ...(node.role === 'worker' && { background: true }),
  }));
}

export function bootstrapStep({ bootstrap: { action, target } }: Plan): PlanStep {
  const settled = action === 'refuse' || action === 'unknown' || action === 'none';
  return { kind: 'bootstrap', action: settled ? 'none' : action, node: target };
}

/** Control planes join a running etcd one at a time, each once all before it vote. */
function joinSteps(kind: InstallStep['kind'], joining: readonly NodePlan[], voters: readonly string[]): PlanStep[] {
  return joining.flatMap((node, index) => {
    const before = [...voters, ...joining.slice(0, index).map(({ name }) => name)];
    const install = installStep(kind, node);
    return kind === 'repair'
      ? [install, { kind: 'gates', gates: ['etcd'], voters: [node.name] }]
      : [{ kind: 'gates', gates: ['etcd'], voters: before }, install];
  });
}

/** A repair comes before the upgrade and installs the pin, which may not be a minor version ahead of the API servers. */
function repairProblem(findings: Findings, node: NodePlan): Problem | undefined {
  const [runs, pinned] = [imagesToJoinWith(findings, node), pinnedConfig(findings, node.name)?.named.images].map((it) =>
    releaseOfImage(it?.kubelet),
  );
  if (!runs || minorOf(runs) === minorOf(pinned)) return undefined;
  const next = `Bring it back at the cluster's version with: firstboot replace ${shellWord(node.name)}. Then run: firstboot up`;
  return nodeProblem('UnsafeUpgrade', node, `would join with Kubernetes ${pinned}, and the cluster runs ${runs}`, next);
}

/** A roll needs a kubeconfig in the store that works. */
export function kubeconfigStep({ plan, kubernetes }: Findings): PlanStep | false {
  const works = kubernetes.state === 'read' && kubernetes.byStoredKubeconfig;
  return hasRun(plan) && !works && { kind: 'gates', gates: ['kubeconfig'] };
}

/** A store that was exported before a rebuild has the cluster's earlier life. */
function adoptRebuiltStep({ ledger, kubernetes }: Findings): PlanStep | false {
  const { state, kubeSystemUid } = recordOf(ledger) ?? {};
  const rebuilt =
    state === 'confirmed' && kubeSystemUid && kubernetes.state === 'read' && kubernetes.uid !== kubeSystemUid;
  return !!rebuilt && { kind: 'adoptRebuilt', kubeSystemUid: kubernetes.uid };
}

function undeclaredWarnings({ members, plan }: Findings): string[] {
  return otherMembers(members, plan.nodes).map(
    (node) =>
      `${label(node)} is in the cluster but not in the spec, and was left as it is. To take it out, run: firstboot remove ${shellWord(node.name)}`,
  );
}

/** `talosctl health` would wait for such a node to its end. Talos and firstboot lift their own cordons. */
function cordonProblems({ plan, kubernetes }: Findings, steps: readonly PlanStep[]): Problem[] {
  if (kubernetes.state !== 'read' || !stepsOf(steps, 'gates').some(({ gates }) => gates.includes('health'))) return [];
  return kubernetes.nodes.flatMap(({ name, cordoned, annotations }) => {
    const byHand = cordoned && !(CORDON_ANNOTATION in annotations || 'talos.dev/cordoned' in annotations);
    const node = byHand && plan.nodes.find(({ kubernetesName }) => kubernetesName === name);
    if (!node) return [];
    const next = `To go on without it, run: firstboot hold ${shellWord(node.name)}. Otherwise run: kubectl uncordon ${name}. Then start again.`;
    return nodeProblem('ClusterUnhealthy', node, 'is cordoned, so the cluster would not pass as healthy', next);
  });
}

/** `install` leaves out what changes a configured node, and `update` what installs one. */
export function planApply(found: Findings, command: 'apply' | 'install' | 'update'): Draft<ClusterPlan> {
  const { plan, upgrades, problems } =
    command === 'install'
      ? { ...found, problems: [], upgrades: undefined }
      : decideUpgrades(found, command === 'apply');
  const findings = { ...found, plan: { ...plan, warnings: [...plan.warnings, ...undeclaredWarnings(found)] } };
  const { nodes, etcdRunning } = plan;
  const blank = nodes.filter(({ state }) => state === 'maintenance' && command !== 'update');
  const repairs = blank.filter((node) => etcdRunning && isFormerControlPlane(findings, node));
  const roll = command === 'install' ? [] : withSettling(findings, rollSteps(findings, upgrades));
  const moved = stepsOf(roll, 'update').flatMap(({ node, movesFrom }) => (movesFrom ? node.name : []));
  const changes = inOrder(
    repairs.length > 0 && bootstrapStep(plan),
    joinSteps('repair', repairs, []),
    snapshotSteps(found.spec, plan, roll),
    roll.length > 0 && kubeconfigStep(findings),
    roll,
    // A later step may fail, and the next run has to find these where they are now.
    moved.length > 0 && { ...recordStep(findings, false), only: moved },
  );
  const staged = stepsOf(roll, 'update').some(({ effect }) => effect === 'stage' || effect === 'staged');
  const additions = blank.filter((node) => !repairs.includes(node));
  const rest =
    staged || command === 'update'
      ? withoutGates(findings, staged, additions)
      : withGates(findings, additions, command);
  const drifted = nodes.filter(
    ({ liveDigest }, index) => liveDigest && liveDigest !== found.spec.nodes[index]?.configDigest,
  );
  const own = [
    ...repairs.flatMap((node) => repairProblem(findings, node) ?? []),
    ...problems,
    ...cordonProblems(findings, rest),
    ...(command === 'install' ? drifted.map((node) => driftProblem(node, node.liveDigest)) : []),
    // No step of this plan reaches these, and it is not the cluster that the file describes without them.
    ...(staged || command === 'update' ? [...findings.nodeProblems, ...findings.bootstrapProblems] : []),
  ];
  const draft = guardedPlan(findings, command, [...changes, ...rest], own);
  const hopeless = [...found.problems, ...findings.nodeProblems].some(({ type }) => type !== 'NodeUnreachable');
  return { ...draft, waiting: hopeless ? undefined : waitForSilent(findings, nodes) };
}

/** The gates would find a staged node drifted, so what leads up to them waits for its reboot. */
function withoutGates(findings: Findings, staged: boolean, postponed: readonly NodePlan[]): PlanStep[] {
  const { plan } = findings;
  if (postponed.length > 0)
    plan.warnings.push(`Not installed until the staged nodes have rebooted: ${listOf(postponed.map(label))}.`);
  const whole = !staged && plan.nodes.every(({ state }) => state === 'configured' || state === 'held');
  const labels = labelsStep(findings);
  const inKubernetes = whole && plan.etcdRunning ? inOrder(staleNodeSteps(findings), labels?.changed && labels) : [];
  const reached = whole && !cniStep(findings)?.changed && (plan.etcdRunning || !labels?.changed);
  return finish(findings, { gates: 'none', inKubernetes, record: recordStep(findings, reached), publishes: false });
}

function withGates(findings: Findings, additions: readonly NodePlan[], command: CommandRequest['command']): PlanStep[] {
  const { plan } = findings;
  const joining = additions.filter(({ role }) => plan.etcdRunning && role === 'controlplane');
  const unsettled = plan.nodes.filter(
    (node) =>
      !joining.includes(node) &&
      node.state !== 'held' &&
      (additions.includes(node) || (node.state !== 'maintenance' && !node.converged && !node.change)),
  );
  const inRole = (wanted: Role): NodePlan[] => unsettled.filter(({ role }) => role === wanted);
  const voters = plan.nodes
    .filter((it) => it.role === 'controlplane' && it.state !== 'held' && !joining.includes(it))
    .map(({ name }) => name);
  return inOrder(
    provisionSteps([...inRole('controlplane'), ...inRole('worker')]),
    bootstrapStep(plan),
    command === 'apply' && adoptRebuiltStep(findings),
    joinSteps('install', joining, voters),
    finish(findings, {
      gates: 'all',
      cni: cniStep(findings),
      inKubernetes: inOrder(staleNodeSteps(findings), labelsStep(findings)),
      record: recordStep(findings, true),
      publishes: command === 'apply',
    }),
  );
}
