import { formatDuration } from '../../domain/duration.js';
import { label, listOf } from '../../domain/problems.js';
import type { NodeStatus, RunStatus } from '../../domain/status.js';
import { type Colour, columns, type Line, paint, type Span } from './text.js';

export interface Screen {
  columns: number;
  rows: number;
}

/** Below this width a node's line drops its address and role, to keep room for the reason. */
const WIDE = 100;
const LONGEST_NAME = 24;
const SETTLED = new Set(['healthy', 'converged', 'done', 'unchanged', 'updated']);

export function waitingText(reason: string | undefined): string {
  return reason ? `waiting for ${reason}` : '';
}

/** What a run that has been stopped leaves cordoned. It takes undefined where no worker could be asked. */
export function cordonText(status: RunStatus | undefined): string {
  if (!status) return 'If it was draining a node, that stays cordoned, and firstboot verify names it.';
  const nodes = status.nodes.filter(({ cordoned }) => cordoned).map(label);
  if (nodes.length === 0) return '';
  return `${listOf(nodes, 50)} ${nodes.length > 1 ? 'stay' : 'stays'} cordoned until the next firstboot up.`;
}

function phaseOf({ phase }: { phase: string }): Span {
  const ended: Record<string, Colour> = { failed: 'red', cancelled: 'yellow', stopped: 'yellow', pending: 'dim' };
  return paint(ended[phase] ?? (SETTLED.has(phase) ? 'green' : 'cyan'), phase);
}

function age(since: string, now: number): string {
  return formatDuration(Math.max(0, now - Date.parse(since)));
}

export function headline(status: RunStatus, now: number): Line {
  const title = paint('bold', status.cluster ?? status.workflow);
  const waiting = status.waitingFor ? `  ${waitingText(status.waitingFor)}` : '';
  return [title, `  ${status.workflow}  `, phaseOf(status), paint('dim', `  ${age(status.startedAt, now)}`), waiting];
}

export function tally(nodes: readonly NodeStatus[]): string {
  const counts = new Map<string, number>();
  for (const { phase } of nodes) counts.set(phase, (counts.get(phase) ?? 0) + 1);
  return [...counts].map(([phase, amount]) => `${amount} ${phase}`).join(', ');
}

/** The nodes that most need a look: failed, then waiting control planes, then whatever has waited longest. */
function mostUrgent(nodes: readonly NodeStatus[], room: number): NodeStatus[] {
  const rank = (node: NodeStatus): number =>
    node.phase === 'failed' ? 0 : !node.waitingFor ? 3 : node.role === 'controlplane' ? 1 : 2;
  const chosen = new Set(nodes.toSorted((a, b) => rank(a) - rank(b) || a.since.localeCompare(b.since)).slice(0, room));
  return nodes.filter((node) => chosen.has(node));
}

/** A headline and a line for each node, or for as many as the screen holds. */
export function statusLines(
  status: RunStatus,
  now: number,
  screen: Screen = { columns: Infinity, rows: Infinity },
): Line[] {
  const room = Math.max(1, screen.rows - 3);
  const shown = status.nodes.length > room ? mostUrgent(status.nodes, room - 1) : status.nodes;
  const rows = shown.map((node) => [
    // Names that differ tend to differ at their ends.
    `  ${screen.columns < WIDE && node.name.length > LONGEST_NAME ? `…${node.name.slice(1 - LONGEST_NAME)}` : node.name}`,
    ...(screen.columns < WIDE ? [] : [paint('dim', node.address), paint('dim', node.role)]),
    phaseOf(node),
    paint('dim', node.waitingFor ? age(node.since, now) : ''),
    waitingText(node.waitingFor),
  ]);
  const onShow = new Set(shown);
  const hidden = status.nodes.filter((node) => !onShow.has(node));
  return [
    headline(status, now),
    ...columns(rows),
    ...(hidden.length > 0 ? [`  and ${hidden.length} more: ${tally(hidden)}`] : []),
  ];
}
