import { describeContents, describeSize } from '../preflight/disk-contents.js';
import { label, listOf } from '../problems.js';
import type { Effect } from '../roll/types.js';
import { countSteps, type InstallStep, type PlanStep } from './steps.js';

const MOST_LINES = 200;

const EFFECTS: Record<Effect, string> = {
  live: 'Update',
  try: 'Try a config on',
  reboot: 'Update and reboot',
  stage: 'Stage a config on',
  staged: 'Leave the staged config on',
  finish: 'Finish an earlier roll of',
};

function describeInstall({ kind, node, disk }: InstallStep): string {
  const what = `${kind === 'repair' ? 'Repair' : 'Install'} ${label(node)}`;
  if (!disk) return `${what}, erasing no disk`;
  const known = [describeSize(disk.sizeBytes), disk.model, disk.serial].filter(Boolean).join(', ');
  return `${what}, erasing ${disk.path} (${known})${disk.contents ? `, which holds ${describeContents(disk.contents)}` : ''}`;
}

function describeStep(step: PlanStep): string {
  switch (step.kind) {
    case 'repair':
    case 'install':
      return describeInstall(step);
    case 'update':
      return `${step.sendOnly ? 'Send new mesh keys to' : EFFECTS[step.effect]} ${label(step.node)}${step.drain ? ', after a drain' : ''}`;
    case 'bootstrap':
      return step.action === 'adopt' ? 'Record the running etcd in the ledger' : 'Bootstrap etcd, unless it ever was';
    case 'cni':
      return step.changed ? `Apply the CNI: ${listOf(step.objects, 5)}` : 'Leave the CNI as it was applied';
    case 'gates':
      return `Wait for: ${step.gates.join(', ')}`;
    case 'record':
      return 'Record the spec as applied';
    case 'ingress':
      return `Publish the ingress: ${listOf(step.hosts) || 'no route'}`;
    case 'undeclared':
      return `Leave ${label(step.node)}, which is no longer declared`;
    case 'postponed':
      return `Leave ${label(step.node)} until the staged nodes have rebooted`;
  }
}

/** A plan as the web UI shows it to whoever is to approve it. The query `plan` has all of a long one. */
export function describeSteps(steps: readonly PlanStep[]): string[] {
  const { disksErased, reboots, drains } = countSteps(steps);
  const more = steps.length - MOST_LINES;
  return [
    ...steps.slice(0, MOST_LINES).map(describeStep),
    ...(more > 0 ? [`And ${more} more steps`] : []),
    `In all, disks erased: ${disksErased}; reboots: ${reboots}; drains: ${drains}`,
  ];
}
