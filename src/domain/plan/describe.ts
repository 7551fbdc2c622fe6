// The words for each kind of step, which the terminal, Markdown, a saved plan and the web UI share. A new kind needs one case.
import { describeContents, mayHoldData } from '../preflight/disk-contents.js';
import type { PlannedDisk } from '../preflight/install-disk.js';
import { label, listOf } from '../problems.js';
import type { Effect } from '../roll/types.js';
import { PURGE, stageWords } from '../rotation/describe.js';
import { versionsOf } from '../upgrade/components.js';
import { PLAIN_SCHEMATIC } from '../upgrade/installer.js';
import type { TalosMove } from '../upgrade/talos-guards.js';
import { diskText } from './loss.js';
import type { ClusterPlan } from './plan.js';
import {
  type InstallStep,
  isChange,
  type LeaveStep,
  type PlanStep,
  type PullStep,
  type StageStep,
  type UpdateStep,
} from './steps.js';

export interface StepView {
  /** Our own words, with no text of a user or a machine: Markdown does not escape them. */
  action: string;
  /** What it acts on. */
  on?: string | undefined;
  details: string[];
  risk: 'erases' | 'changes' | 'none';
}

export const EFFECTS: Record<Effect, string> = {
  live: 'update, no reboot',
  try: 'try, no reboot',
  reboot: 'update and reboot',
  stage: 'stage, no reboot',
  staged: 'staged, awaits a reboot',
  finish: 'finish an earlier roll',
};

const GATES = {
  etcd: 'etcd',
  kubeconfig: 'a valid kubeconfig',
  kubernetes: 'the Kubernetes API',
  workers: 'the workers',
  cni: 'the CNI',
  health: 'talosctl health',
  staticPods: "the control planes' pods",
};

const BOOTSTRAP = {
  bootstrap: 'Bootstrap etcd on',
  adopt: 'Record the running etcd in the ledger',
  wait: 'Wait for etcd to settle, then decide on the bootstrap',
  none: 'Check that the ledger has every control plane',
};
const LEAVING = {
  reset: 'Reset',
  stop: 'Stop the container',
  none: 'Take out, as it is reset already,',
  forget: 'Give up, and leave unerased,',
};

const QUIESCE = [
  'cordon every Node',
  "hibernate CloudNativePG's clusters",
  'delete the pods that use a claim and have a controller, whatever their budgets',
];

function line(risk: StepView['risk'], action: string, on?: string, details: string[] = []): StepView {
  return { action, on, details, risk };
}

export function holdsData({ contents }: PlannedDisk): boolean {
  return contents !== undefined && mayHoldData(contents);
}

function installView({ kind, node, disk, systemDisk, images }: InstallStep): StepView {
  const shown = disk ?? systemDisk;
  const action = kind === 'repair' ? 'Reinstall and bring back into etcd' : disk ? 'Install Talos on' : 'Configure';
  return line(disk ? 'erases' : 'changes', action, label(node), [
    ...(shown ? [`${disk ? 'erase' : 'keep'} ${diskText(shown)}`] : []),
    ...(shown?.contents ? [`it holds ${describeContents(shown.contents)}`] : []),
    ...(images
      ? [`it joins with the cluster's Kubernetes, ${listOf([...new Set(Object.values(versionsOf(images)))])}`]
      : []),
  ]);
}

function updateView(step: UpdateStep, before: PlanStep | undefined): StepView {
  const { node, effect, drain, batch, sendOnly, talos, held, pause, movesFrom, goesBack, rebootOnly } = step;
  const install = talos && `install ${talos.to} in place of ${talos.from}`;
  const call = install ? `${install}, reboot` : rebootOnly ? 'reboot' : EFFECTS[effect];
  const parts = talos?.back ? [install, drain && 'drain', 'reboot'] : [drain && 'drain', call];
  const how = [...parts, drain && 'uncordon'].filter(Boolean).join(', ');
  const together = before?.kind === 'update' && before.batch === batch ? ', together with the step before' : '';
  const action = sendOnly
    ? 'Send the new mesh keys to'
    : talos
      ? 'Upgrade Talos on'
      : rebootOnly
        ? 'Reboot'
        : 'Change the config of';
  return line('changes', action, `${label(node)}${how === 'reboot' ? '' : `: ${how}`}${together}`, [
    ...(held && !talos ? ['Kubernetes keeps its version until the stages below'] : []),
    ...(talos?.back
      ? [`it first pulls ${talos.back} so that it can go back, and installs while its pods still run`]
      : []),
    ...(talos?.ahead ? [`it installs during the turn before, and gets ${talos.from} back if the run stops`] : []),
    ...(talos?.configFirst ? ['it gets its config first, which the installer reads'] : []),
    ...(talos?.secondReboot ? ["its config takes a second reboot, since it cannot share the upgrade's"] : []),
    ...(movesFrom ? [`it moves here from ${movesFrom}`] : []),
    ...(goesBack ? ["Kubernetes goes back to the snapshot's version"] : []),
    ...(pause ? ['if more nodes follow, pause until: firstboot continue'] : []),
  ]);
}

function leaveView({ kind, node, action, lockedVolumes }: LeaveStep): StepView {
  const running = action === 'reset' || action === 'stop';
  const out = [running && 'drain', node.role === 'controlplane' && 'leave etcd', running && action, 'delete its Node'];
  return line(action === 'reset' ? 'erases' : 'changes', LEAVING[action], label(node), [
    ...(kind === 'leave' ? [out.filter(Boolean).join(', ')] : []),
    ...lockedVolumes.map((name) => `the volume ${name} becomes unreadable`),
  ]);
}

function viewOf(step: PlanStep, before: PlanStep | undefined): StepView {
  switch (step.kind) {
    case 'install':
    case 'repair':
      return installView(step);
    case 'update':
      return updateView(step, before);
    case 'pull':
      return pullView(step);
    case 'kubernetes':
      return stageView(step);
    case 'putBack':
      return line('changes', 'Put the running Talos back on the disk of', label(step.node), [
        `${step.image} in place of ${step.over}`,
      ]);
    case 'manifests':
      return line('changes', "Update Talos's own manifests: kube-proxy, CoreDNS and Flannel, where it runs them");
    case 'bootstrap':
      return line(
        isChange(step) ? 'changes' : 'none',
        BOOTSTRAP[step.action],
        step.action === 'bootstrap' ? step.node : undefined,
      );
    case 'cni':
      if (!step.changed) return line('none', 'Check the objects of the CNI manifest, which is unchanged');
      return line('changes', 'Apply the CNI manifest', undefined, [
        ...step.objects,
        ...(step.more > 0 ? [`and ${step.more} more`] : []),
      ]);
    case 'labels':
      return line(
        step.changed ? 'changes' : 'none',
        `${step.changed ? 'Change' : 'Check'} the labels, annotations and taints of`,
        listOf(step.nodes),
      );
    case 'gates':
      return line('none', `Wait for ${step.gates.map((gate) => GATES[gate]).join(', ')}`);
    case 'settle':
      return line('none', 'Check that all is back since the reboot of', listOf(step.nodes));
    case 'snapshot':
      return line(
        'none',
        `${step.lastResort ? 'Back up what survives' : 'Take a backup'} of etcd, before`,
        step.before,
      );
    case 'record':
      if (!step.reached) return line('none', 'Record the members');
      return line(
        isChange(step) ? 'changes' : 'none',
        'Record the spec as applied, which is what schedules check',
        undefined,
        step.changed.map((it) => `it has another ${it} block than the applied one`),
      );
    case 'ingress':
      if (step.hosts.length === 0)
        return line(step.changed ? 'changes' : 'none', "Take the cluster's routes out of Caddy");
      return line(
        step.changed ? 'changes' : 'none',
        `Publish the ${step.changed ? '' : 'unchanged '}ingress`,
        undefined,
        step.hosts,
      );
    case 'await':
      return line('none', 'Wait for the pinned config to run on', label(step.node));
    case 'leave':
    case 'reset':
      return leaveView(step);
    case 'hold':
      return line('changes', step.drain ? 'Drain and hold' : 'Cordon and hold', label(step.node));
    case 'quiesce':
      return line('changes', 'Record the shutdown, which silences verify', undefined, step.inKubernetes ? QUIESCE : []);
    case 'powerOff':
      return line('changes', 'Power off', listOf(step.nodes.map(label)));
    case 'awaitMachines':
      return line('none', 'Wait for Talos on', listOf(step.nodes.map(label)));
    case 'release':
      return line(
        'changes',
        step.untilStart ? 'Release, for start to uncordon,' : 'Once it is Ready, uncordon and release',
        listOf(step.nodes.map(label)),
      );
    case 'resume':
      return line('changes', 'Once every kubelet is back, lift the cordons and wake the databases');
    case 'keys':
      return { ...stageWords(step), risk: 'changes', on: listOf(step.batches.flat()) };
    case 'publishCas':
      return line('changes', 'Write both Kubernetes CAs to kube-root-ca.crt in every namespace');
    case 'awaitRestart':
      return line('none', 'Wait for you to restart the container', label(step.node));
    case 'purge':
      return line('changes', 'Clear Kubernetes of replaced keys', undefined, PURGE);
    case 'awaitTokens':
      return line('none', "Wait until every pod's token has been renewed: an hour, or a day for long-lived ones");
    case 'rotated':
      return line('changes', 'Show that the old CAs are refused, and record the new pins as applied');
    case 'adoptRebuilt':
      return line('changes', 'Record the running cluster in the ledger, in place of an earlier one with these secrets');
    case 'deleteNode':
      return line('changes', 'Delete the Node', `${step.name}, an earlier name of ${label(step.node)}`);
    case 'schedules':
      return line(
        isChange(step) ? 'changes' : 'none',
        'Change the schedules',
        undefined,
        step.changes.map(({ id, action }) => `${id} is ${action}`),
      );
    case 'planAgain':
      return line('none', 'Check the machines again, and go on only as shown below');
    case 'checkBackup':
      return line('none', 'Decrypt and check the backup', step.id);
    case 'saveEtcd':
      return line('none', 'Back up what survives of etcd');
    case 'wipe':
      if (step.wipes.length === 0) return line('erases', 'Make sure that etcd is empty on every control plane');
      return line(
        'erases',
        'Empty etcd on',
        listOf(step.wipes.map(label)),
        step.wipes.map(({ name, partition }) => `wipe ${partition} of ${name}`),
      );
    case 'recover':
      return line(
        'changes',
        `${step.mode === 'continue' ? 'Finish recovering' : 'Recover'} etcd on`,
        `${step.node} from ${step.id}`,
      );
    case 'readBack':
      return line(
        'changes',
        "Check that Kubernetes is the snapshot's, and delete the Nodes of machines that have left",
      );
    case 'restartKubelets':
      return line('changes', "Restart the workers' kubelets");
    case 'retire':
      return line(
        'changes',
        `Retire generation ${step.expectedGeneration} in the ledger, if no control plane holds it`,
      );
    case 'forget':
      return line('changes', 'End the alerts, and empty the applied record');
  }
}

export function stepViews(steps: readonly PlanStep[]): StepView[] {
  return steps.map((step, index) => viewOf(step, steps[index - 1]));
}

export function titleOf({ steps }: ClusterPlan, index: number): string {
  const { action = '', on = '' } = steps[index] ? viewOf(steps[index], undefined) : {};
  return `${action} ${on}`.trim();
}

function buildLines({ schematics, extensions }: TalosMove): string[] {
  if (!schematics) return [];
  const [from, to] = schematics.map((id) => (id === PLAIN_SCHEMATIC ? 'none' : id));
  const names = (list: readonly string[]): string => listOf(list, 30) || 'none';
  return [
    `schematic: ${from} to ${to}`,
    ...(extensions
      ? [`extensions gained: ${names(extensions.gained)}`, `extensions lost: ${names(extensions.lost)}`]
      : ['extensions gained and lost: unknown, since the Image Factory did not list them']),
  ];
}

function pullView({ nodes, talos }: PullStep): StepView {
  const action = `Pull the ${talos ? 'installer of Talos' : 'images of Kubernetes'} on`;
  const details = talos ? [`Talos ${talos.from} to ${talos.to}`, talos.image, ...buildLines(talos)] : [];
  return { risk: 'none', action, on: listOf(nodes), details };
}

function stageView({ components, from, to, batches }: StageStep): StepView {
  const members = batches.flat();
  const atOnce = Math.max(...batches.map(({ length }) => length));
  const how = `${atOnce > 1 ? `up to ${atOnce} workers` : 'one node'} at a time, with no drain and no reboot`;
  return {
    risk: 'changes',
    action: `Upgrade ${components.join(' and ')} on`,
    on: listOf(members.map(({ name }) => name)),
    details: [
      `${listOf(from) || 'another image'} to ${listOf(to) || 'another image'}, ${how}`,
      ...members.filter(({ pause }) => pause).map(({ name }) => `pause after ${name}, until: firstboot continue`),
    ],
  };
}
