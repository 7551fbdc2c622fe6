import { groupChanges } from '../../domain/diff/values.js';
import { groupsOf } from '../../domain/group.js';
import { listOf } from '../../domain/problems.js';
import type { NodeReview } from '../../prepare/review/compare.js';
import type { Review } from '../../prepare/review/review.js';
import { block, code, section, table } from './plan-markdown.js';
import { changeLines, valueLines } from './plan-view.js';
import { count, type Line, paint, plain, problemLines, warningLines } from './text.js';

/** Together they stay below the 65,536 characters of a comment on GitHub. */
const ROOM = { nodes: 10_000, changes: 30_000, notes: 7000 };

const EFFECTS = {
  live: 'no reboot',
  try: 'no reboot, tried first',
  reboot: 'drain and reboot',
  stage: 'staged for its next reboot',
};

function effectOf({ action, effect, talos, kubernetes, unjudged }: NodeReview): string {
  if (action === 'add') return 'new: it gets its first config';
  if (action === 'leave') return 'no longer in the file: it stays until firstboot remove takes it out';
  const { gained = [], lost = [] } = talos?.extensions ?? {};
  return [
    talos && (talos.from === talos.to ? 'another image' : `Talos ${talos.from} to ${talos.to}`),
    gained.length > 0 && `gains ${listOf(gained)}`,
    lost.length > 0 && `loses ${listOf(lost)}`,
    kubernetes && `Kubernetes ${kubernetes.from} to ${kubernetes.to}`,
    effect && (unjudged.length === 0 || effect === 'reboot') && EFFECTS[effect],
    unjudged.length > 0 && `${listOf(unjudged)} changed, which may need a reboot`,
  ]
    .filter(Boolean)
    .join('; ');
}

function effectRows({ nodes }: Review): [nodes: string, effect: string][] {
  return groupsOf(nodes, effectOf).map((group) => [listOf(group.map(({ name }) => name)), effectOf(group[0])]);
}

function valuesOf({ nodes, settings }: Review): Line[] {
  const own = settings.length > 0 ? ['', paint('bold', 'Changes to the cluster:'), ...changeLines(settings)] : [];
  return [...own, ...valueLines(groupChanges(nodes))].slice(1);
}

function verdictOf({ nodes, settings, problems, complete }: Review): string {
  if (problems.length > 0) return `firstboot up would refuse, because of ${count(problems.length, 'problem')}.`;
  if (nodes.length + settings.length === 0) return complete ? 'No change.' : 'What changes is not known.';
  const reboots = nodes.filter(({ effect }) => effect === 'reboot').length;
  const upgrades = nodes.filter(({ talos, kubernetes }) => talos ?? kubernetes).length;
  const others = settings.length > 0 ? `, ${count(settings.length, 'setting')}` : '';
  return `Changes: ${count(nodes.length, 'node')}, ${count(reboots, 'reboot')}, ${count(upgrades, 'upgrade')}${others}.`;
}

export function reviewLines(review: Review): Line[] {
  const parts: Line[][] = [
    effectRows(review).map(([nodes, effect]): Line => [paint('bold', nodes), `: ${effect}`]),
    valuesOf(review),
    [...problemLines(review.problems), ...warningLines(review.warnings)],
    review.unread.map((line) => paint('dim', line)),
    [paint('bold', verdictOf(review))],
  ];
  return parts.filter((it) => it.length > 0).flatMap((lines, index) => (index > 0 ? ['', ...lines] : lines));
}

export function reviewMarkdown(review: Review): string {
  const { cluster, problems, warnings, unread } = review;
  const rows = effectRows(review).map((cells) => cells.map(code));
  const values = valuesOf(review).map(plain);
  return [
    `### firstboot diff for ${code(cluster)}`,
    '',
    ...section('Problems', problems, block('text', problemLines(problems).map(plain), ROOM.notes)),
    ...section('Warnings', warnings, block('text', warnings, ROOM.notes)),
    ...section('Nodes', rows, table(['Nodes', 'Effect'], rows, ROOM.nodes)),
    ...section('Changes', values, block('diff', values, ROOM.changes)),
    ...section('Not read', unread, block('text', unread, ROOM.notes)),
    `**${verdictOf(review)}**`,
    '',
  ].join('\n');
}
