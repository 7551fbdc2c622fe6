import { formatDuration } from '../domain/duration.js';
import type { ClusterSummary, FleetState } from '../domain/fleet/summary.js';
import { listOf } from '../domain/problems.js';
import { listClusters } from '../fleet/list.js';
import type { Call } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { type Colour, type Line, paint, type Span, table } from './terminal/text.js';

const HEAD = ['CLUSTER', 'STATE', 'NODES', 'TALOS', 'KUBERNETES', 'VERIFIED', 'BACKED UP', 'NEXT EXPIRY', 'OPEN RUN'];
const MOST_REASONS = 20;
const COLOURS: Record<FleetState, Colour> = {
  healthy: 'green',
  degraded: 'red',
  unknown: 'yellow',
  changing: 'cyan',
  shutdown: 'dim',
  prepared: 'dim',
  retired: 'dim',
};

function when(time: string): string {
  const ms = Date.parse(time) - Date.now();
  const span = formatDuration(Math.abs(ms)).replace(/^(\d+[a-z]).*/, '$1');
  return ms > 1000 ? `in ${span}` : `${span} ago`;
}

/** Two clusters may share a name, but not a place. */
function nameOf({ cluster, store }: ClusterSummary): string {
  const place = store && `${store.mount}/${store.prefix}`;
  return !place || place === `secret/talos/${cluster}` ? cluster : `${cluster} (${place})`;
}

function row(it: ClusterSummary): Span[] {
  const { state, nodes, versions, lastVerify, lastBackup, backupFailure, nextExpiry, openRun } = it;
  const backup = lastBackup ? when(lastBackup.at) : '-';
  return [
    nameOf(it),
    paint(COLOURS[state], state),
    String(nodes ?? '-'),
    versions?.talos.join(',') || '-',
    versions?.kubernetes.join(',') || '-',
    lastVerify ? when(lastVerify.at) : '-',
    backupFailure ? paint('red', lastBackup ? `${backup}, failing` : 'failing') : backup,
    nextExpiry ? `${nextExpiry.credential} ${when(nextExpiry.at)}` : '-',
    openRun
      ? `${openRun.workflow} by ${openRun.startedBy}${openRun.waitsForApproval ? ', waits for an answer' : openRun.windowOpensAt ? ', waits for its window' : ''}`
      : '-',
  ];
}

function reasonLines(clusters: readonly ClusterSummary[]): Line[] {
  const byReason = new Map<string, string[]>();
  for (const { cluster, reason } of clusters)
    if (reason) byReason.set(reason, [...(byReason.get(reason) ?? []), cluster]);
  if (byReason.size === 0) return [];
  const lines = [...byReason].map(([reason, names]) => `${listOf(names)}: ${reason}`);
  const more = lines.splice(MOST_REASONS).length;
  return [
    '',
    ...lines,
    ...(more > 0 ? [`... and ${more} more, which --json lists.`] : []),
    'Check one now with: firstboot verify <its file>. Keep it checked with: firstboot schedule <its file>',
  ];
}

export async function clusters({ env, out, options }: Call<{ under?: string; staleAfter?: string }>): Promise<Outcome> {
  const fleet = await listClusters({ env, under: options.under?.split(','), staleAfter: options.staleAfter });
  if (fleet.warnings.length > 0) out.warn(listOf(fleet.warnings, 3));
  const lines =
    fleet.clusters.length > 0
      ? [...table(HEAD, fleet.clusters.map(row)), ...reasonLines(fleet.clusters)]
      : ['No cluster was found in the store. Check BAO_ADDR or FIRSTBOOT_HOME, or name a folder with --under.'];
  return { json: fleet, lines };
}
