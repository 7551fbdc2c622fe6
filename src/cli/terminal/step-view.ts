// The words for each kind of step, which the terminal, Markdown and a saved plan share. A new kind needs one case.
import type { ClusterPlan, InstallStep, PlanStep, UpdateStep } from '../../domain/apply/steps.js';
import type { PlannedDisk } from '../../domain/plan.js';
import { describeContents, describeSize } from '../../domain/preflight/disk-contents.js';
import { label } from '../../domain/problems.js';
import type { Effect } from '../../domain/roll/types.js';
import type { Colour } from '../session/call.js';

export interface StepView {
  /** Our own words, with no text of a user or a machine: Markdown does not escape them. */
  action: string;
  /** What it acts on. */
  on?: string | undefined;
  details: string[];
  /** Red destroys something, yellow changes something, and dim does neither. */
  colour: Colour;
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

function line(colour: Colour, action: string, on?: string, details: string[] = []): StepView {
  return { action, on, details, colour };
}

export function diskText({ path, sizeBytes, model, serial, wwid }: PlannedDisk): string {
  const facts = [describeSize(sizeBytes), model, serial && `serial ${serial}`, wwid && `WWID ${wwid}`];
  return `${path} (${facts.filter(Boolean).join(', ')})`;
}

/** A disk that could not be read may hold anything. */
export function holdsData({ contents }: PlannedDisk): boolean {
  return contents !== undefined && contents.holds !== 'nothing' && contents.holds !== 'talos';
}

function installView({ kind, node, disk }: InstallStep, kept: PlannedDisk | undefined): StepView {
  const shown = disk ?? kept;
  const action = kind === 'repair' ? 'Reinstall and bring back into etcd' : disk ? 'Install Talos on' : 'Configure';
  return line(disk ? 'red' : 'yellow', action, label(node), [
    ...(shown ? [`${disk ? 'erase' : 'keep'} ${diskText(shown)}`] : []),
    ...(shown?.contents ? [`it holds ${describeContents(shown.contents)}`] : []),
  ]);
}

function updateView({ node, effect, drain, batch, sendOnly }: UpdateStep, before: PlanStep | undefined): StepView {
  const how = [drain && 'drain', EFFECTS[effect], drain && 'uncordon'].filter(Boolean).join(', ');
  const together = before?.kind === 'update' && before.batch === batch ? ', together with the step before' : '';
  return line(
    'yellow',
    sendOnly ? 'Send the new mesh keys to' : 'Change the config of',
    `${label(node)}: ${how}${together}`,
  );
}

function viewOf(step: PlanStep, before: PlanStep | undefined, { nodes }: ClusterPlan): StepView {
  switch (step.kind) {
    case 'install':
    case 'repair':
      return installView(step, nodes.find(({ name }) => name === step.node.name)?.systemDisk);
    case 'update':
      return updateView(step, before);
    case 'bootstrap':
      return line('yellow', BOOTSTRAP[step.action], step.action === 'bootstrap' ? step.node : undefined);
    case 'cni':
      if (!step.changed) return line('dim', 'Check the objects of the CNI manifest, which is unchanged');
      return line('yellow', 'Apply the CNI manifest', undefined, [
        ...step.objects,
        ...(step.more > 0 ? [`and ${step.more} more`] : []),
      ]);
    case 'gates':
      return line('dim', `Wait for ${step.gates.map((gate) => GATES[gate]).join(', ')}`);
    case 'record':
      return line('dim', 'Record the spec as applied, which is what schedules check');
    case 'ingress':
      return line(
        step.changed ? 'yellow' : 'dim',
        `Publish the ${step.changed ? '' : 'unchanged '}ingress`,
        undefined,
        step.hosts,
      );
    case 'undeclared':
      return line('dim', 'Leave as it is, though the file no longer declares it:', label(step.node));
    case 'postponed':
      return line('dim', 'Do not install, until the staged nodes have rebooted:', label(step.node));
  }
}

export function stepViews(plan: ClusterPlan): StepView[] {
  return plan.steps.map((step, index) => viewOf(step, plan.steps[index - 1], plan));
}
