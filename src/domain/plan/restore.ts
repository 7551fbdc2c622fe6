// The plan of `restore`: the one legitimate second bootstrap.
import type { BackupSummary } from '../backup/manifest.js';
import { recordOf } from '../bootstrap/record.js';
import { ledgerConflict } from '../bootstrap/refusals.js';
import { identityMismatches } from '../identity.js';
import { describeContents } from '../preflight/disk-contents.js';
import { giveConfigBack } from '../preflight/medium.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import {
  continues,
  goneAddresses,
  ledgerState,
  needsWipe,
  objectionsToWipe,
  type RestoreSituation,
} from '../restore/decision.js';
import type { RestoreOrder, RestoreRequest, Wipe } from '../restore/types.js';
import { etcdVersionProblems, kubernetesWarnings } from '../restore/versions.js';
import { updateSteps } from '../roll/order.js';
import type { Role } from '../spec/fields.js';
import type { Spec } from '../spec/schema.js';
import { bootstrapNodeOf, controlPlanesOf, type NodeRef } from '../spec/views.js';
import { versionsOf } from '../upgrade/components.js';
import { compareReleases } from '../upgrade/installer.js';
import { talosctlOn } from '../verify/report.js';
import { provisionSteps } from './apply.js';
import { assess } from './assess.js';
import { cniStep, finish, labelsStep, recordStep } from './finish.js';
import { guardedPlan } from './guards.js';
import { imagesToJoinWith } from './software.js';
import { hardwareIn } from './members.js';
import { foreignProblem } from './nodes.js';
import type { Draft, NodePlan, RestorePlan } from './plan.js';
import { volumesOn } from './removal.js';
import { inOrder, type PlanStep, stepsOf } from './steps.js';
import { type Findings, runningMachine, type Survey, waitForSilent } from './survey.js';
import { unlistedMembers } from '../removal/quorum.js';
import { declaredMembers } from '../removal/candidates.js';

/** The backup that a restore is of. */
export interface ChosenBackup extends Pick<RestorePlan, 'location' | 'snapshot' | 'warnings'> {
  /** False where etcd's data is on a disk, and no control plane gives a snapshot. */
  canSave: boolean;
  token: string;
}

/** Decides whether this restore begins or goes on, and what it may then do. */
export function restoreOrder(
  situation: RestoreSituation,
  target: NodeRef,
  request: RestoreRequest,
  { snapshot, token }: Pick<ChosenBackup, 'snapshot' | 'token'>,
): { order: RestoreOrder; mode: RestorePlan['mode']; problems: Problem[] } {
  const { record } = situation;
  const resumed = continues(situation, { ...snapshot, ...request }, target) ? record?.restore : undefined;
  const order: RestoreOrder = {
    token: resumed?.token ?? token,
    after: ledgerState(record),
    snapshot: { id: snapshot.id, hash: snapshot.hash, kubeSystemUid: snapshot.kubeSystemUid },
    replaceRunning: request.replaceRunning,
    gone: goneAddresses(request.gone, situation),
    hardware: {},
  };
  return { order, mode: resumed ? 'continue' : 'restore', problems: resumed ? [] : objectionsToWipe(situation, order) };
}

function machineProblems(spec: Spec, node: NodePlan, replaceRunning: boolean): Problem[] {
  if (node.role !== 'controlplane') return [];
  const disk = node.disk ?? node.systemDisk;
  if (node.state === 'maintenance' && disk?.contents?.holds === 'talos-data' && !replaceRunning) {
    const evidence = `is in maintenance mode, but ${disk.path} holds ${describeContents(disk.contents)}. That may be newer than the snapshot`;
    const next = `${giveConfigBack(node)} To give that data up, add: --replace-running`;
    return [nodeProblem('DiskHoldsData', node, evidence, next)];
  }
  const declared = spec.nodes.find(({ name }) => name === node.name)?.identity;
  const mismatches = node.hardware
    ? identityMismatches({ ...declared, certFingerprint: undefined }, { ...node.hardware, certFingerprint: '' })
    : [];
  const next = 'Correct its address or its identity in the file, then start again.';
  return mismatches.map((it) => nodeProblem('WrongMachine', node, `is not the declared machine: ${it}`, next));
}

function nodeWarnings(nodes: readonly NodePlan[], goingBack: readonly NodePlan[]): string[] {
  const silent = nodes.filter(({ role, state }) => role === 'worker' && state === 'unreachable').map(label);
  const drifted = nodes.filter((it) => it.action === 'update' && !goingBack.includes(it)).map(label);
  return [
    ...(silent.length > 0
      ? [
          `No answer from ${listOf(silent)}. etcd is restored all the same, but the cluster is not healthy without them.`,
        ]
      : []),
    ...(drifted.length > 0
      ? [`A restore changes no running node's config, so ${listOf(drifted)} will still differ from the pins.`]
      : []),
  ];
}

/** An etcd that has restarted without its quorum serves nothing, and may still have writes that the backup lacks. */
function unsavedProblems({ declared }: RestoreSituation): Problem[] {
  return declared
    .filter(({ state }) => state === 'data')
    .map((node) =>
      nodeProblem(
        'DiskHoldsData',
        node,
        'holds etcd data that may be newer than the backup. It gives no snapshot, so that data cannot be saved',
        `Keep a raw copy with: ${talosctlOn('cp /var/lib/etcd/member/snap/db .', node)}. To give that data up, add: --replace-running`,
      ),
    );
}

/** The nodes whose Kubernetes is newer than their pin's, where the pin has the snapshot's. */
function nodesGoingBack(findings: Findings, { versions }: BackupSummary): NodePlan[] {
  if (versions.kubernetes !== findings.facts?.kubernetesVersions['kube-apiserver']) return [];
  return findings.plan.nodes.filter(({ name }) => {
    const software = runningMachine(findings, name)?.comparison?.software;
    const [live, pinned] = [versionsOf(software?.live.images ?? {}), versionsOf(software?.pinned.images ?? {})];
    return Object.entries(pinned).some(
      ([component, version]) => compareReleases(live[component] ?? version, version) > 0,
    );
  });
}

/** A control plane that moved in a run which stopped is on record at its earlier address, and only etcd knows better. */
function strayMemberProblems({ spec, members, etcd }: Findings, known: readonly string[]): Problem[] {
  const onMesh = members.flatMap(({ address, clusterAddress }) => (known.includes(address) && clusterAddress) || []);
  // A member id on record is no sign of where that member is now.
  const holding = etcd.filter(({ state }) => state === 'member' || state === 'data');
  const inPlace = members.filter((it) => holding.some(({ address }) => address === it.address));
  return unlistedMembers(etcd, declaredMembers(spec, { members: inPlace }))
    .filter(({ address }) => !known.includes(address) && !onMesh.includes(address))
    .map((it) =>
      nodeProblem(
        'IncompleteSpec',
        it,
        'is a member of etcd that is neither declared nor on record there. With its data it would be a second cluster',
        `Declare it at that address, so that it is wiped with the others. Only once its disk is erased or gone, add: --gone ${it.address}`,
      ),
    );
}

export function planRestore(survey: Survey, request: RestoreRequest, backup: ChosenBackup): Draft<RestorePlan> {
  const findings = assess(survey, { moves: false, erasesTalosData: true });
  const { spec, plan, ledger, etcd } = findings;
  const { snapshot, location } = backup;
  const record = recordOf(ledger);
  const count = controlPlanesOf(spec).length;
  const former = etcd
    .slice(count)
    .filter(
      ({ address, state }) =>
        state === 'member' || state === 'data' || record?.controlPlanes.some((it) => it.address === address),
    );
  const situation = { record, declared: etcd.slice(0, count), former };
  const { order, mode, problems } = restoreOrder(situation, bootstrapNodeOf(spec), request, backup);
  const controlPlanes = plan.nodes.filter(({ role }) => role === 'controlplane');
  order.hardware = Object.fromEntries(controlPlanes.map((node) => [node.address, hardwareIn(node)]));
  const dirty = situation.declared.filter((it) => mode === 'restore' && needsWipe(it, record));
  const wipes = dirty.map(({ name, address }): Wipe => {
    const { platform, hasEtcdPartition, hardware } = runningMachine(findings, name) ?? {};
    return {
      name,
      address,
      container: platform === 'container',
      partition: hasEtcdPartition ? 'ETCD' : 'EPHEMERAL',
      hardware,
    };
  });
  const volumes = wipes.flatMap(({ name, address, partition }) => {
    const { kubernetesName = name, volumes: declared = [] } = runningMachine(findings, name) ?? {};
    return partition === 'ETCD' ? [] : [[address, volumesOn(survey, kubernetesName, declared)] as const];
  });
  const blank = (wanted: Role): NodePlan[] =>
    plan.nodes.filter(({ role, state }) => role === wanted && state === 'maintenance');
  const newControlPlanes = blank('controlplane');
  const goingBack = nodesGoingBack(findings, snapshot);
  const kubernetesVersion = survey.facts?.kubernetesVersions['kube-apiserver'];
  const installs = (nodes: readonly NodePlan[]): PlanStep[] =>
    provisionSteps(nodes).map((it) =>
      kubernetesVersion === snapshot.versions.kubernetes
        ? it
        : { ...it, images: imagesToJoinWith(findings, it.node, snapshot.versions.kubernetes) },
    );
  const held = stepsOf(installs([...newControlPlanes, ...blank('worker')]), 'install').some(({ images }) => images);
  const workers = plan.nodes.filter(({ role, state }) => role === 'worker' && state !== 'maintenance');
  const reached =
    !held && plan.nodes.every((it) => it.action === 'apply' || it.action === 'none' || goingBack.includes(it));
  const labels = labelsStep(findings);
  const sameSoftware =
    snapshot.versions.kubernetes === kubernetesVersion &&
    goingBack.length === 0 &&
    controlPlanes.every((it) => it.talosVersion === snapshot.versions.talos);
  const steps = inOrder(
    mode === 'restore' && [
      { kind: 'checkBackup', id: snapshot.id, hash: snapshot.hash },
      { kind: 'saveEtcd' },
      { kind: 'wipe', wipes, blank: newControlPlanes.map(({ address }) => address) },
    ],
    installs(newControlPlanes),
    // A machine that had Talos on its disk starts with whatever that holds.
    mode === 'restore' && newControlPlanes.length > 0 && [{ kind: 'saveEtcd' }, { kind: 'wipe', wipes: [], blank: [] }],
    updateSteps(findings, goingBack).map(({ pause: _, ...step }): PlanStep => ({
      ...step,
      drain: false,
      goesBack: true,
    })),
    { kind: 'recover', node: spec.bootstrapNode, id: snapshot.id, mode },
    { kind: 'gates', gates: ['etcd', 'kubeconfig'] },
    { kind: 'readBack', gone: order.gone },
    // A snapshot from before a rotation has the old bootstrap token, and Secrets under the old key.
    survey.rotation !== undefined && { kind: 'purge' },
    { kind: 'restartKubelets', nodes: workers.map(({ name }) => name) },
    // The control planes have new member ids.
    recordStep(findings, false),
    installs(blank('worker')),
    finish(findings, {
      gates: 'all',
      // The snapshot has the objects and the labels of its own time.
      cni: cniStep(findings, true),
      inKubernetes: inOrder(
        labels && { ...labels, changed: true },
        !sameSoftware && findings.held.length === 0 && { kind: 'manifests' },
      ),
      record: recordStep(findings, reached),
      publishes: false,
    }),
  );
  const unsaved = mode === 'continue' || backup.canSave ? [] : unsavedProblems(situation);
  // A restore that has begun has given up what the disks held then.
  const givesUp = request.replaceRunning || record?.state === 'restoring';
  plan.warnings = [
    ...backup.warnings,
    ...kubernetesWarnings(snapshot, kubernetesVersion),
    ...nodeWarnings(plan.nodes, goingBack),
    ...(givesUp ? unsaved.map(({ message }) => message) : []),
  ];
  const own = [
    ...(ledger.state === 'conflict' ? [ledgerConflict(ledger)] : []),
    ...workers.flatMap((node) => (node.state === 'foreign' ? foreignProblem(node) : [])),
    ...plan.nodes.flatMap((node) => machineProblems(spec, node, request.replaceRunning)),
    ...etcdVersionProblems(snapshot, plan.nodes),
    ...problems,
    ...(givesUp ? [] : unsaved),
    ...(mode === 'restore'
      ? strayMemberProblems(findings, [...former.map(({ address }) => address), ...order.gone])
      : []),
  ];
  // Without sound inputs, the machines cannot be told apart from silent ones.
  const sound = survey.problems.length === 0;
  return {
    ...guardedPlan(findings, 'restore', steps, sound ? own : []),
    command: 'restore',
    location,
    snapshot,
    kubernetesVersion,
    mode,
    wipes,
    volumes: Object.fromEntries(volumes),
    order,
    waiting: sound ? waitForSilent(findings, plan.nodes) : undefined,
  };
}
