// Whether the next nodes may go down. A plan, a run and verify all ask this.
import { toMs } from '../duration.js';
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import type { KubernetesNode } from '../readiness.js';
import type { Spec } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import {
  type CephCluster,
  type Daemon,
  type Database,
  type Health,
  lastCopiesOn,
  type LonghornVolume,
  nodesWith,
  type Objection,
  type Storage,
} from './health.js';
import { type Inventory, lostSince, type TurnRecord } from './turn.js';

export const DEFAULT_GATE_TIMEOUT = '1h';
export const DEFAULT_SOAK = '1m';

const HEALTHY_DATABASE = 'Cluster in healthy state';

/** One look at all that the gates go by. */
export interface GateLook {
  health: Health;
  /** The Nodes of the nodes that are held. */
  held: readonly string[];
  /** The last turn, unless it was seen to have done no harm. */
  last: TurnRecord | undefined;
  /** Each of its nodes that is still declared. Text says why it could not be read. */
  returned: { node: NodeRef; now: Inventory | string }[];
}

/** A node whose turn is next, with its Node. */
export interface NextNode {
  node: NodeRef;
  own: KubernetesNode | undefined;
  /** Whether its disks leave the cluster. */
  leaves: boolean;
  /** Whether it returns to an earlier Talos, which is the way back from a bad one. */
  downgrades?: boolean;
}

/** An objection, with the nodes whose turn it does not hold, since they may be its cause and have nothing more to lose. */
type Trouble = Objection & { spares?: (name: string, suspect: boolean) => boolean };

function cephTroubles({ id, health, checks, daemons, holding }: CephCluster, allowed: readonly string[]): Trouble[] {
  const raised = checks.filter((it) => !allowed.includes(it));
  const sound = health === 'HEALTH_OK' || (health === 'HEALTH_WARN' && checks.length > 0 && raised.length === 0);
  if (sound && holding.length === 0) return [];
  const down = daemons.filter(({ ready }) => !ready);
  const reason = sound
    ? `${id} is still recovering, as its budget ${listOf(holding, 1)} shows`
    : `${id} ${health ? `is ${health}` : 'has no status'}${raised.length > 0 ? ` (${listOf(raised, 5)})` : ''}`;
  const spares = (name: string, suspect: boolean): boolean =>
    (suspect || down.length > 0) && down.every(({ node }) => node === name);
  return [{ gate: 'ceph', reason, spares }];
}

/** A detached volume is not rebuilt, and a reboot costs it no copy, so only a faulted one counts. */
function longhornTroubles(volume: LonghornVolume): Trouble[] {
  const { id, state, robustness } = volume;
  const unsound = robustness === 'faulted' || (state === 'attached' && robustness !== 'healthy');
  if (state === 'deleting' || (!unsound && state !== 'attaching')) return [];
  const spares = (name: string, suspect: boolean): boolean =>
    !nodesWith(volume, 'good').includes(name) && (suspect || nodesWith(volume, 'failed', 'new').includes(name));
  return [{ gate: 'longhorn', reason: `${id} is ${unsound ? robustness : state}`, spares }];
}

function databaseTroubles({ id, phase, wanted, ready, switching, daemons }: Database): Trouble[] {
  if (phase === HEALTHY_DATABASE && ready >= wanted && !switching) return [];
  const how =
    ready < wanted
      ? `has ${ready} of ${wanted} instances ready`
      : switching
        ? 'is switching its primary'
        : `is in the phase "${phase}"`;
  const spares = (name: string, suspect: boolean): boolean => {
    const own = daemons.filter(({ node }) => node === name);
    return own.every((it) => !it.ready) && (suspect || own.length > 0);
  };
  return [{ gate: 'cnpg', reason: `${id} ${how}`, spares }];
}

export function isSkipped({ skipGates }: Spec['roll'], gate: Objection['gate']): boolean {
  return gate !== 'own' && (skipGates?.includes(gate) ?? false);
}

/**
 * A held node counts as absent, whether or not it still runs. What has a copy there holds the nodes with its other
 * copies, and no others where it lacks nothing else.
 */
function besideHeld(
  held: readonly string[],
  { gate, id }: { gate: Objection['gate']; id: string },
  copies: readonly Daemon[],
  { troubles, grave = false }: { troubles: Trouble[]; grave?: boolean },
): Trouble[] {
  // A pod that is tied to a cordoned Node has been given none.
  const isAway = ({ node }: Daemon): boolean => (node === undefined ? held.length > 0 : held.includes(node));
  const away = copies.find((it) => isAway(it) && (it.ready || troubles.length > 0));
  if (!away) return troubles;
  const missing = copies.filter(({ ready }) => !ready);
  const spares = (name: string): boolean => !copies.some(({ node }) => node === name);
  const short: Trouble = {
    gate,
    reason: `${id} has a copy on ${away.node ?? listOf(held)}, which is held`,
    byHold: true,
    spares,
  };
  return !grave && missing.length > 0 && missing.every(isAway) ? [short] : [short, ...troubles];
}

export function storageTroubles(
  { ceph, longhorn, cnpg }: Storage,
  { cephWarnings = [] }: Spec['roll'],
  held: readonly string[],
): Trouble[] {
  const replicasOf = ({ state, replicas }: LonghornVolume): Daemon[] =>
    state === 'detached'
      ? []
      : replicas.flatMap((it) => (it.node ? { node: it.node, ready: it.state === 'good' } : []));
  return [
    ...ceph.flatMap((it) =>
      besideHeld(held, { ...it, gate: 'ceph' }, it.daemons, {
        troubles: cephTroubles(it, cephWarnings),
        grave: it.health !== 'HEALTH_WARN',
      }),
    ),
    ...longhorn.flatMap((it) =>
      besideHeld(held, { ...it, gate: 'longhorn' }, replicasOf(it), { troubles: longhornTroubles(it) }),
    ),
    ...cnpg.flatMap((it) => besideHeld(held, { ...it, gate: 'cnpg' }, it.daemons, { troubles: databaseTroubles(it) })),
  ];
}

function workloadTroubles({ health: { workloads }, held }: GateLook, { available: before }: TurnRecord): Trouble[] {
  return workloads.flatMap(({ id, wanted, available }): Trouble[] => {
    const had = Math.min(before[id] ?? 0, wanted - (id.startsWith('DaemonSet') ? held.length : 0));
    return available < had
      ? [{ gate: 'workloads', reason: `${id} has ${available} of the ${had} pods that it had available` }]
      : [];
  });
}

export type NodeObjection = Objection & { node?: NodeRef };

function regressions({ health, last, returned }: GateLook, next: readonly NextNode[]): NodeObjection[] {
  return returned.flatMap(({ node, now }): NodeObjection[] => {
    const before = last?.nodes[node.name]?.before;
    if (!before || next.some((it) => it.node.name === node.name)) return [];
    if (typeof now === 'string')
      return [{ gate: 'regressions', node, unknown: true, reason: `${label(node)} cannot be read: ${now}` }];
    const lost = lostSince(before, now, health.workloads);
    return lost.length > 0 ? [{ gate: 'regressions', node, reason: `${label(node)} lacks ${listOf(lost)}` }] : [];
  });
}

/** Whether a node is already out of service, so that taking it down costs nothing, and may be what mends it. */
export function isDown({ own }: NextNode): boolean {
  return !own?.ready;
}

/** What holds the turn of `next`. With none next, it is what the last turn has left undone. */
export function objections(look: GateLook, roll: Spec['roll'], next: readonly NextNode[]): NodeObjection[] {
  const { health, last } = look;
  const wasLast = ({ node, downgrades = false }: NextNode): boolean =>
    downgrades || last?.nodes[node.name] !== undefined;
  const holds = ({ spares }: Trouble, it: NextNode): boolean =>
    !isDown(it) && !(spares ? spares(it.own?.name ?? '', wasLast(it) || it.own?.cordoned === true) : wasLast(it));
  const troubles = [
    ...storageTroubles(health, roll, look.held).filter(({ byHold }) => !byHold || next.length > 0),
    ...(last ? workloadTroubles(look, last) : []),
    ...health.others.filter(({ gate }) => gate !== 'own' || next.length > 0),
  ];
  return [
    ...(next.length > 0 && next.every((it) => isDown(it) || it.downgrades) ? [] : regressions(look, next)),
    ...troubles.filter((trouble) => next.length === 0 || next.some((it) => holds(trouble, it))),
  ]
    .filter(({ gate }) => !isSkipped(roll, gate))
    .map(({ gate, reason, unknown, byHold, node }: NodeObjection) => ({
      gate,
      reason,
      ...(unknown && { unknown }),
      ...(byHold && { byHold }),
      ...(node && { node }),
    }));
}

export function describeObjections(held: readonly Objection[]): string {
  return listOf(
    held.map(({ reason }) => reason),
    5,
  );
}

function wayPast(held: readonly Objection[]): string {
  const gates = [...new Set(held.map(({ gate }) => gate))];
  const builtIn = gates.filter((it) => it !== 'own');
  const ways = [
    ...(gates.includes('ceph') ? ['list a lasting warning in roll.cephWarnings'] : []),
    ...(builtIn.length > 0 ? [`set roll.skipGates to [${builtIn.join(', ')}]`] : []),
    ...(gates.includes('own') ? ['take the gate out of roll.gates'] : []),
  ];
  return `To go on all the same, ${ways.join(', or ')}.`;
}

/** `talos` is the version from before, where the turn gave it another. */
export function adviceAfterRegression(talos: string | undefined): string {
  const back = talos
    ? `To go back, set talosVersion and roll.downgradeTo to ${talos}`
    : 'Mend that, or take its change back';
  return `${back}, then run: firstboot up. To accept it, set roll.skipGates to [regressions] for one run.`;
}

/** `lead` begins the message, as "The gates hold w2 (192.0.2.22)". */
export function gateProblems(held: readonly NodeObjection[], last: TurnRecord | undefined, lead: string): Problem[] {
  const regressed = held.flatMap(({ node, reason, unknown }): Problem[] => {
    if (!node || unknown) return [];
    const talos = last?.nodes[node.name]?.talos;
    const next = adviceAfterRegression(talos);
    const since = talos ? `with Talos ${talos}` : 'before its reboot';
    return [
      {
        type: 'NodeRegressed',
        node: node.name,
        message: `${reason}, which it had ${since}. No further node is changed.`,
        next,
      },
    ];
  });
  if (regressed.length > 0 || held.length === 0) return regressed;
  const remedy = held.some(({ byHold }) => byHold)
    ? 'End the hold with: firstboot release'
    : 'Let it recover, or mend it';
  const next = `${remedy}. Then run the command again. ${wayPast(held)}`;
  return [{ type: 'GateTimeout', message: `${lead}: ${describeObjections(held)}.`, next }];
}

export function lastCopyProblems(health: Health, roll: Spec['roll'], next: readonly NextNode[]): Problem[] {
  if (isSkipped(roll, 'longhorn')) return [];
  return next.flatMap(({ node, own, leaves }) => {
    const volumes = leaves ? lastCopiesOn(health, own?.name ?? node.name) : [];
    const way =
      'Have Longhorn make a replica on another node, or delete the volume. Then start again. To lose it, set roll.skipGates to [longhorn].';
    return volumes.length > 0
      ? nodeProblem('DiskHoldsData', node, `holds the last copy of ${listOf(volumes)}`, way)
      : [];
  });
}

/** The longest that one look at the gates may take: their own budget, a soak, and the wait for a regression to mend. */
export function gateBudget({ timeouts, roll }: Spec): string {
  const parts = [timeouts.gate ?? DEFAULT_GATE_TIMEOUT, timeouts.cni, roll.drainTimeout, roll.soak ?? DEFAULT_SOAK];
  return `${parts.reduce((sum, it) => sum + toMs(it), 0)}ms`;
}
