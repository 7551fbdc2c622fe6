import type { PeerRef } from '../../domain/mesh/peers.js';
import type { PlannedDisk } from '../../domain/plan.js';
import { listOf } from '../../domain/problems.js';
import type { Effect, NodeChange, RollNodePlan, RollPlan } from '../../domain/roll/types.js';
import type { Line, Span } from '../session/call.js';
import { count, paint, table, warningLines } from './text.js';

const EFFECTS: Record<Effect, string> = {
  live: 'update, no reboot',
  try: 'try, no reboot',
  reboot: 'update and reboot',
  stage: 'stage, no reboot',
  staged: 'staged, awaits a reboot',
  finish: 'finish an earlier roll',
};

function actionOf({ action, change, disk }: RollNodePlan): Span {
  if (action === 'apply') return paint('yellow', disk ? 'install' : 'configure');
  if (action === 'update') return paint('yellow', change ? EFFECTS[change.effect] : 'update');
  if (action === 'refuse') return paint('red', 'refused');
  return paint('dim', action === 'wait' ? 'check after bootstrap' : 'none');
}

function diskText({ path, sizeBytes, model, serial }: PlannedDisk): string {
  const size = sizeBytes >= 1e12 ? `${(sizeBytes / 1e12).toFixed(1)} TB` : `${Math.round(sizeBytes / 1e9)} GB`;
  return `${path} (${[size, model, serial].filter(Boolean).join(', ')})`;
}

function identityText({ identity, state, answersAt, address }: RollNodePlan): string {
  if (!identity) return state;
  const known = identity.macs[0] ?? identity.serial ?? identity.uuid ?? state;
  return answersAt && answersAt !== address ? `${known} at ${answersAt}` : known;
}

function changeLines({ kind, paths, peers }: NodeChange): string[] {
  const names = (list: readonly PeerRef[]): string =>
    listOf(
      list.map((peer) => peer.name ?? peer.address ?? peer.publicKey),
      20,
    );
  const verbs = (['add', 'remove', 'update'] as const).filter((verb) => peers?.[verb].length);
  return [
    ...(paths.length > 0 ? paths : [`no setting differs (${kind})`]),
    ...verbs.map((verb) => `mesh peers to ${verb}: ${names(peers?.[verb] ?? [])}`),
    ...(peers?.more ? [`and ${count(peers.more, 'more peer')}`] : []),
  ];
}

/** Nodes with the same change share one entry. */
function changesOf(nodes: readonly RollNodePlan[]): Line[] {
  const groups = new Map<string, { names: string[]; lines: string[] }>();
  for (const { name, change } of nodes) {
    if (!change || change.effect === 'finish') continue;
    const lines = changeLines(change);
    const group = groups.get(JSON.stringify(lines)) ?? { names: [], lines };
    group.names.push(name);
    groups.set(JSON.stringify(lines), group);
  }
  return [...groups.values()].flatMap(({ names, lines }) => [
    '',
    paint('bold', `Changes on ${listOf(names)}:`),
    ...lines.map((line) => `  ${line}`),
  ]);
}

export function hasChanges({ nodes, bootstrap }: RollPlan): boolean {
  return nodes.some(({ action }) => action !== 'none') || bootstrap.action !== 'none';
}

export function planSummary({ nodes }: RollPlan): string {
  const having = (test: (node: RollNodePlan) => unknown): number => nodes.filter(test).length;
  const installs = having(({ action, disk }) => action === 'apply' && disk);
  const configures = having(({ action, disk }) => action === 'apply' && !disk);
  const updates = having(({ action }) => action === 'update');
  const parts = [
    installs > 0 && `erase ${count(installs, 'disk')} and install Talos there`,
    configures > 0 && `configure ${count(configures, 'machine')} where Talos is already installed`,
    updates > 0 &&
      `update ${count(updates, 'node')}, with ${count(
        having(({ change }) => change?.reboot),
        'reboot',
      )}`,
  ];
  return parts.filter(Boolean).join(', and ') || 'send no node a config';
}

/** All of a plan but its problems. */
export function planLines(plan: RollPlan): Line[] {
  const erases = plan.nodes.some(({ disk }) => disk);
  const rows = plan.nodes.map((node) => [
    node.name,
    node.address,
    node.role,
    identityText(node),
    actionOf(node),
    node.disk && node.action === 'apply' ? paint('red', diskText(node.disk)) : '',
  ]);
  return [
    ...table(['NODE', 'ADDRESS', 'ROLE', 'MACHINE', 'ACTION', erases ? 'DISK TO ERASE' : ''], rows),
    ...changesOf(plan.nodes),
    '',
    `Bootstrap: ${plan.bootstrap.reason.replace(/\.$/, '')}.`,
    ...warningLines(plan.warnings),
  ];
}
