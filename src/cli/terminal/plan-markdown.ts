// A plan as a comment for a pull request. Text of a user or a machine is only ever in code, since a backslash does not
// keep a forge from turning it into a mention, a reference or a link.
import type { ClusterDiff } from '../../domain/diff/values.js';
import { stepViews } from '../../domain/plan/describe.js';
import type { ClusterPlan } from '../../domain/plan/plan.js';
import { describeCounts } from '../../domain/plan/summary.js';
import { actionOf, changesOf, dataOnDisks, hasChanges, identityText } from './plan-view.js';
import { count, plain, printable, problemLines } from './text.js';

/** Together they stay below the 65,536 characters of a comment on GitHub. */
const ROOM = { data: 6000, problems: 8000, warnings: 4000, steps: 22_000, changes: 14_000, nodes: 8000 };

function fenceFor(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), least));
}

export function code(text: string | undefined): string {
  if (!text) return '';
  const fence = fenceFor(text, 1);
  const gap = fence.length > 1 ? ' ' : '';
  return `${fence}${gap}${printable(text)}${gap}${fence}`;
}

/** A table is split at each bar before its code is read, and parsers disagree about a bar after two backslashes. */
function row(cells: readonly string[]): string {
  return `| ${cells.map((cell) => cell.replace(/\\?\|/g, (bar) => (bar === '|' ? '\\|' : '\\\\u007c'))).join(' | ')} |`;
}

function fitting(lines: readonly string[], room: number, wrap: (kept: string[]) => string[]): string[] {
  let left = room;
  const kept = lines.filter((line) => (left -= line.length + 1) >= 0);
  const more = lines.length - kept.length;
  return [
    ...wrap(kept),
    ...(more > 0 ? ['', `And ${count(more, 'more line')}, which the command prints without \`--markdown\`.`] : []),
  ];
}

export function table(head: readonly string[], rows: readonly (readonly string[])[], room: number): string[] {
  return fitting(rows.map(row), room, (kept) => [row(head), row(head.map(() => '---')), ...kept]);
}

export function block(language: string, lines: readonly string[], room: number): string[] {
  return fitting(lines.map(printable), room, (kept) => {
    const fence = fenceFor(kept.join('\n'), 3);
    return [`${fence}${language}`, ...kept, fence];
  });
}

export function section(title: string, items: readonly unknown[], lines: string[]): string[] {
  return items.length > 0 ? [`#### ${title}`, '', ...lines, ''] : [];
}

export function planMarkdown(plan: ClusterPlan, diff?: ClusterDiff): string {
  const { cluster, problems, warnings, nodes, digest } = plan;
  const data = dataOnDisks(plan).map((sentence) => `> - ${code(sentence)}`);
  const caution = fitting(data, ROOM.data, (kept) => [
    '> [!CAUTION]',
    `> **Data on ${count(data.length, 'disk')}**`,
    ...kept,
  ]);
  const steps = stepViews(plan.steps).map(({ action, on, details }, index) => [
    String(index + 1),
    `${action} ${code(on)}`.trim(),
    details.map(code).join('<br>'),
  ]);
  const changes = changesOf(plan, diff).map(plain).slice(1);
  const machines = nodes.map((it) => [
    code(it.name),
    code(it.address),
    it.role,
    code(identityText(it)),
    plain(actionOf(it)),
  ]);
  const refusal = `**\`firstboot up\` would refuse, because of ${count(problems.length, 'problem')}.**`;
  return [
    `### firstboot plan for ${code(cluster)}`,
    '',
    ...(data.length > 0 ? [...caution, ''] : []),
    ...(problems.length === 0 && !hasChanges(plan) ? ['Nothing to do: every node runs its pinned config.', ''] : []),
    ...section('Problems', problems, block('text', problemLines(problems).map(plain), ROOM.problems)),
    ...section('Warnings', warnings, block('text', warnings, ROOM.warnings)),
    ...section('Steps', steps, table(['#', 'Step', 'Details'], steps, ROOM.steps)),
    ...section('Changes', changes, block('diff', changes, ROOM.changes)),
    `<details><summary>${count(nodes.length, 'node')}</summary>`,
    '',
    ...table(['Node', 'Address', 'Role', 'Machine', 'Action'], machines, ROOM.nodes),
    '',
    '</details>',
    '',
    ...(problems.length > 0 ? [refusal] : [`Digest: ${code(digest)}`, '', `**${describeCounts(plan.steps)}**`]),
    '',
  ].join('\n');
}
