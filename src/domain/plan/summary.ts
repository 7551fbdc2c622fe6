// A whole plan in words: its steps, what differs on each node, and what it costs.
import { groupsOf } from '../group.js';
import type { PeerRef } from '../mesh/peers.js';
import { label, listOf } from '../problems.js';
import type { NodeChange } from '../roll/types.js';
import { stepViews } from './describe.js';
import { lossOf } from './loss.js';
import { type AnyPlan, isErasing, type NodePlan } from './plan.js';
import { countSteps, type PlanStep } from './steps.js';

const MOST_LINES = 200;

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
    ...(peers?.more ? [`and ${peers.more} more ${peers.more === 1 ? 'peer' : 'peers'}`] : []),
  ];
}

/** What differs in the config of each node. Nodes with the same change share one entry. */
export function configChanges(nodes: readonly NodePlan[]): { title: string; lines: string[] }[] {
  const changes = nodes.flatMap(({ name, change }) =>
    !change || change.effect === 'finish' || change.rebootOnly || (change.upgrade && change.paths.length === 0)
      ? []
      : { name, lines: changeLines(change) },
  );
  return groupsOf(changes, ({ lines }) => JSON.stringify(lines)).map((group) => ({
    title: `Changes on ${listOf(group.map(({ name }) => name))}:`,
    lines: group[0].lines,
  }));
}

export function describeCounts(steps: readonly PlanStep[]): string {
  const { disksErased, reboots, drains } = countSteps(steps);
  const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`;
  return `Plan: ${count(disksErased, 'disk')} erased, ${count(reboots, 'reboot')}, ${count(drains, 'drain')}.`;
}

/** A plan as the web UI shows it to whoever is to approve it. The query `plan` has all of a long one. */
export function describePlan(plan: AnyPlan): string[] {
  const capped = (lines: string[], what: string): string[] =>
    lines.length > MOST_LINES
      ? [...lines.slice(0, MOST_LINES), `And ${lines.length - MOST_LINES} more ${what}`]
      : lines;
  const steps = stepViews(plan.steps).map(({ action, on, details }) =>
    [[action, on].filter(Boolean).join(' '), listOf(details, 5)].filter(Boolean).join(': '),
  );
  const changes = configChanges(isErasing(plan.command) ? [] : plan.nodes).map(
    ({ title, lines }) => `${title} ${listOf(lines, 30)}`,
  );
  const { erases, consequences } = lossOf(plan);
  const losses = [...erases.map((it) => `Erases on ${label(it)}: ${it.what}`), ...consequences];
  return [
    ...capped(steps, 'steps'),
    ...capped(changes, 'changes'),
    ...capped([...losses, ...plan.warnings], 'lines'),
    describeCounts(plan.steps),
  ];
}
