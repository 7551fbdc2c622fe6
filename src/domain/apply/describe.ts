// The words for each kind of step, which the terminal, Markdown, a saved plan and the web UI share. A new kind needs one case.
import { countSteps, type InstallStep, type PlanStep, type UpdateStep } from './steps.js';
import type { PlannedDisk } from '../plan.js';
import { describeContents, describeSize } from '../preflight/disk-contents.js';
import { label, listOf } from '../problems.js';
import type { Effect } from '../roll/types.js';
import { shellWord } from '../shell-word.js';
import { pullView, stageView } from '../upgrade/describe.js';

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

const GATES = { etcd: 'etcd', kubernetes: 'the Kubernetes API', cni: 'the CNI', health: 'talosctl health' };
const BOOTSTRAP = {
  bootstrap: 'Bootstrap etcd on',
  adopt: 'Record the running etcd in the ledger',
  wait: 'Wait for etcd to settle, then decide on the bootstrap',
};

function line(risk: StepView['risk'], action: string, on?: string, details: string[] = []): StepView {
  return { action, on, details, risk };
}

export function diskText({ path, sizeBytes, model, serial, wwid }: PlannedDisk): string {
  const facts = [describeSize(sizeBytes), model, serial && `serial ${serial}`, wwid && `WWID ${wwid}`];
  return `${path} (${facts.filter(Boolean).join(', ')})`;
}

/** A disk that could not be read may hold anything. */
export function holdsData({ contents }: PlannedDisk): boolean {
  return contents !== undefined && contents.holds !== 'nothing' && contents.holds !== 'talos';
}

function installView({ kind, node, disk, systemDisk }: InstallStep): StepView {
  const shown = disk ?? systemDisk;
  const action = kind === 'repair' ? 'Reinstall and bring back into etcd' : disk ? 'Install Talos on' : 'Configure';
  return line(disk ? 'erases' : 'changes', action, label(node), [
    ...(shown ? [`${disk ? 'erase' : 'keep'} ${diskText(shown)}`] : []),
    ...(shown?.contents ? [`it holds ${describeContents(shown.contents)}`] : []),
  ]);
}

function updateView(step: UpdateStep, before: PlanStep | undefined): StepView {
  const { node, effect, drain, batch, sendOnly, talos, held, pause } = step;
  const call = talos ? `install ${talos.to} in place of ${talos.from}, reboot` : EFFECTS[effect];
  const how = [drain && 'drain', call, drain && 'uncordon'].filter(Boolean).join(', ');
  const together = before?.kind === 'update' && before.batch === batch ? ', together with the step before' : '';
  const action = sendOnly ? 'Send the new mesh keys to' : talos ? 'Upgrade Talos on' : 'Change the config of';
  return line('changes', action, `${label(node)}: ${how}${together}`, [
    ...(held && !talos ? ['Kubernetes keeps its version until the stages below'] : []),
    ...(pause ? ['if more nodes follow, pause until: firstboot continue'] : []),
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
    case 'manifests':
      return line('changes', "Update Talos's own manifests: kube-proxy, CoreDNS and Flannel, where it runs them");
    case 'bootstrap':
      return line('changes', BOOTSTRAP[step.action], step.action === 'bootstrap' ? step.node : undefined);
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
    case 'snapshot':
      return line('none', 'Take a backup of etcd, before', step.before);
    case 'record':
      return line('none', 'Record the spec as applied, which is what schedules check');
    case 'ingress':
      return line(
        step.changed ? 'changes' : 'none',
        `Publish the ${step.changed ? '' : 'unchanged '}ingress`,
        undefined,
        step.hosts,
      );
    case 'undeclared':
      return line('none', 'Leave as it is, though the file no longer declares it:', label(step.node), [
        `to take it out, run: firstboot remove ${shellWord(step.node.name)}`,
      ]);
    case 'postponed':
      return line('none', 'Do not install, until the staged nodes have rebooted:', label(step.node));
  }
}

export function stepViews(steps: readonly PlanStep[]): StepView[] {
  return steps.map((step, index) => viewOf(step, steps[index - 1]));
}

export function describeCounts(steps: readonly PlanStep[]): string {
  const { disksErased, reboots, drains } = countSteps(steps);
  const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`;
  return `Plan: ${count(disksErased, 'disk')} erased, ${count(reboots, 'reboot')}, ${count(drains, 'drain')}.`;
}

const MOST_LINES = 200;

/** A plan as the web UI shows it to whoever is to approve it. The query `plan` has all of a long one. */
export function describeSteps(steps: readonly PlanStep[]): string[] {
  const lines = stepViews(steps.slice(0, MOST_LINES)).map(({ action, on, details }) =>
    [[action, on].filter(Boolean).join(' '), listOf(details, 5)].filter(Boolean).join(': '),
  );
  const more = steps.length - MOST_LINES;
  return [...lines, ...(more > 0 ? [`And ${more} more steps`] : []), describeCounts(steps)];
}
