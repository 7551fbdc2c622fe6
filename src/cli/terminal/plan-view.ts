import type { ClusterDiff, ValueChange } from '../../domain/diff/values.js';
import { EFFECTS, holdsData, stepViews } from '../../domain/plan/describe.js';
import { diskText, lossOf } from '../../domain/plan/loss.js';
import { type AnyPlan, type ClusterPlan, isErasing, isPowering, type NodePlan } from '../../domain/plan/plan.js';
import { countSteps, isChange, stepsOf } from '../../domain/plan/steps.js';
import { configChanges, describeCounts } from '../../domain/plan/summary.js';
import { describeContents } from '../../domain/preflight/disk-contents.js';
import { label, listOf } from '../../domain/problems.js';
import { ageOf, describeBackup } from './backup-view.js';
import { columns, count, type Line, paint, type Span, table, warningLines } from './text.js';

const RISKS = { erases: 'red', changes: 'yellow', none: 'dim' } as const;

const UPGRADES = { talos: 'upgrade Talos', kubernetes: 'upgrade Kubernetes', both: 'upgrade Talos and Kubernetes' };

export function actionOf({ action, change, disk }: NodePlan): Span {
  if (action === 'apply') return paint('yellow', disk ? 'install' : 'configure');
  if (action === 'update' && change?.upgrade) return paint('yellow', UPGRADES[change.upgrade]);
  if (action === 'update' && change?.rebootOnly) return paint('yellow', 'reboot');
  if (action === 'update') return paint('yellow', change ? EFFECTS[change.effect] : 'update');
  if (action === 'refuse') return paint('red', 'refused');
  return paint('dim', action === 'wait' ? 'check after bootstrap' : 'none');
}

export function identityText({ identity, state, answersAt, address }: NodePlan): string {
  if (!identity) return state;
  const known = identity.macs[0] ?? identity.serial ?? identity.uuid ?? state;
  return answersAt && answersAt !== address ? `${known} at ${answersAt}` : known;
}

function pathLines(nodes: readonly NodePlan[]): Line[] {
  return configChanges(nodes).flatMap(({ title, lines }) => [
    '',
    paint('bold', title),
    ...lines.map((line) => `  ${line}`),
  ]);
}

export function changeLines(changes: readonly ValueChange[]): Line[] {
  return changes.flatMap((change) => [
    ...(change.old === undefined ? [] : [paint('red', `- ${change.path}: ${change.old}`)]),
    ...(change.new === undefined ? [] : [paint('green', `+ ${change.path}: ${change.new}`)]),
  ]);
}

export function valueLines({ groups, unread }: ClusterDiff): Line[] {
  const lines = groups.flatMap(({ nodes, changes, more }): Line[] => [
    '',
    paint('bold', `Changes on ${listOf(nodes)}:`),
    ...changeLines(changes),
    ...(more > 0 ? [`  and ${count(more, 'more change')}`] : []),
  ]);
  return unread.length > 0
    ? [...lines, '', ...warningLines([`The values on ${listOf(unread)} could not be read.`])]
    : lines;
}

/** What differs in each node's config: its values where the diff has them, and else its paths. */
export function changesOf({ nodes }: ClusterPlan, diff?: ClusterDiff): Line[] {
  const withValues = new Set(diff?.groups.flatMap((group) => group.nodes));
  return [...(diff ? valueLines(diff) : []), ...pathLines(nodes.filter(({ name }) => !withValues.has(name)))];
}

export function hasChanges({ nodes, steps }: ClusterPlan): boolean {
  return steps.some(isChange) || nodes.some(({ action }) => action !== 'none');
}

/** Completes "This will ...". */
export function planSummary({ command, nodes, steps }: ClusterPlan): string {
  const { disksErased, reboots } = countSteps(steps);
  const configures = stepsOf(steps, 'install', 'repair').filter(({ disk }) => !disk).length;
  const updates = nodes.filter(({ action }) => action === 'update').length;
  if (command === 'reboot') return `reboot ${count(updates, 'node')}`;
  const verb = nodes.some(({ change }) => change?.upgrade) ? 'upgrade' : 'update';
  const parts = [
    disksErased > 0 && `erase ${count(disksErased, 'disk')} and install Talos there`,
    configures > 0 && `configure ${count(configures, 'machine')} where Talos is already installed`,
    updates > 0 && `${verb} ${count(updates, 'node')}, with ${count(reboots, 'reboot')}`,
  ];
  return parts.filter(Boolean).join(', and ') || 'take these steps';
}

/** A sentence for each disk that holds something, or may. */
export function dataOnDisks({ nodes }: ClusterPlan): string[] {
  return nodes.flatMap((node) => {
    const disk = node.action === 'apply' ? (node.disk ?? node.systemDisk) : undefined;
    if (!disk?.contents || !holdsData(disk)) return [];
    const fate = node.disk ? 'will be erased' : 'is kept, and the node starts with it';
    return [`${disk.path} of ${label(node)} holds ${describeContents(disk.contents)}. That ${fate}.`];
  });
}

function nodeLines({ nodes }: ClusterPlan): Line[] {
  const rows = nodes.map((node) => [
    node.name,
    node.address,
    node.role,
    identityText(node),
    actionOf(node),
    node.disk && node.action === 'apply' ? paint('red', diskText({ ...node.disk, wwid: '' })) : '',
  ]);
  return table(
    ['NODE', 'ADDRESS', 'ROLE', 'MACHINE', 'ACTION', nodes.some(({ disk }) => disk) ? 'DISK TO ERASE' : ''],
    rows,
  );
}

export function stepLines(plan: ClusterPlan): Line[] {
  const width = String(plan.steps.length).length;
  return stepViews(plan.steps).flatMap(({ action, on, details, risk }, index): Line[] => [
    [`${String(index + 1).padStart(width + 2)}. `, paint(RISKS[risk], action), on ? ` ${on}` : ''],
    ...details.map((detail) => `${' '.repeat(width + 6)}${detail}`),
  ]);
}

/** All of a plan but its problems and its counts. What cannot be undone comes last, where the eye falls. */
export function planLines(plan: ClusterPlan, diff?: ClusterDiff): Line[] {
  const data = dataOnDisks(plan).map((sentence): Line => paint('red', `DATA: ${sentence}`));
  return [
    ...nodeLines(plan),
    ...changesOf(plan, diff),
    '',
    `Bootstrap: ${plan.bootstrap.reason.replace(/\.$/, '')}.`,
    ...(plan.steps.length > 0 ? ['', paint('bold', 'Steps:'), ...stepLines(plan)] : []),
    ...(plan.warnings.length + data.length > 0 ? ['', ...warningLines(plan.warnings), ...data] : []),
  ];
}

function erasingLines(plan: AnyPlan): Line[] {
  const backup =
    'snapshot' in plan
      ? [
          `The backup ${plan.snapshot.id} in ${plan.location} is ${ageOf(plan.snapshot)} old: ${describeBackup(plan.snapshot)}.`,
        ]
      : [];
  if (plan.problems.length > 0) return [...backup, ...warningLines(plan.warnings)];
  const { erases, consequences } = lossOf(plan);
  const rows = erases.map((it) => [`  ${label(it)}`, paint('red', it.what)]);
  return [
    ...backup,
    paint('bold', 'Steps:'),
    ...stepLines(plan),
    '',
    ...warningLines(plan.warnings),
    ...(rows.length > 0 ? [paint('bold', 'This erases:'), ...columns(rows)] : []),
    ...consequences,
  ];
}

/** A plan as it is put to a person. */
export function approvalLines(plan: AnyPlan): Line[] {
  if (isErasing(plan.command)) return erasingLines(plan);
  if (isPowering(plan.command) || plan.command === 'rotate')
    return [
      ...(plan.steps.length > 0 ? [paint('bold', 'Steps:'), ...stepLines(plan), ''] : []),
      ...warningLines(plan.warnings),
    ];
  if (plan.problems.length > 0) return planLines(plan);
  const summary = plan.steps.some(isChange) ? [`This will ${planSummary(plan)}.`] : [];
  return [...planLines(plan), '', ...summary, paint('bold', describeCounts(plan.steps))];
}
