// The lock in the store, which keeps apart the runs of one cluster, also on different Temporal servers.
import { lockRecord } from '../adapters/store/catalog.js';
import { requirePrepared } from '../adapters/store/prepared.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { toMs } from '../domain/duration.js';
import {
  describeHolder,
  type HeldLock,
  lapseOf,
  lockedProblem,
  type LockRecord,
  lostLockProblem,
} from '../domain/lock.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import type { ClusterAccess } from '../domain/spec/views.js';
import { lockId } from '../domain/status.js';
import type { ActivityContext } from './runtime/context.js';
import { despiteOutages, type Look, poll } from './runtime/poll.js';

type Locked = Pick<ActivityContext, 'store' | 'lock' | 'now'>;

/** The renewals of one lock on this worker. They go one at a time, and all who wait share the next. */
interface Renewals {
  runId: string;
  /** When the last one that succeeded began. */
  at: number;
  last: Promise<unknown>;
  next?: Promise<void> | undefined;
}

const renewals = new WeakMap<SecretStore, Map<string, Renewals>>();

function renewalsOf(store: SecretStore, lock: HeldLock): Renewals {
  const locks = renewals.get(store) ?? new Map<string, Renewals>();
  const { name } = lockRecord(store, lock);
  const known = locks.get(name);
  const own = known?.runId === lock.runId ? known : { runId: lock.runId, at: -Infinity, last: Promise.resolve() };
  renewals.set(store, locks.set(name, own));
  return own;
}

export function noteRenewed({ store, now }: Locked, lock: HeldLock): void {
  renewalsOf(store, lock).at = now();
}

async function renew(context: Locked, lock: HeldLock): Promise<void> {
  const at = context.now();
  const stored = lockRecord(context.store, lock);
  const { value, version, written } = await stored.update((held) =>
    held?.state === 'held' && held.runId === lock.runId
      ? { ...held, renewedAt: new Date(at).toISOString() }
      : undefined,
  );
  renewalsOf(context.store, lock).at = written ? at : -Infinity;
  if (written) return;
  if (version >= (lock.version ?? 0)) throw new ProblemError(lostLockProblem(lock, value));
  throw new ProblemError(laggingProblem(context.store, stored.name));
}

export function laggingProblem(store: SecretStore, name: string): Problem {
  return {
    type: 'StoreUnavailable',
    message: `${store.location} shows ${name} as it was before this run took the lock, so a standby lags or the key was deleted. This run sent nothing more.`,
    next: "Check the store's servers, then start again.",
  };
}

/**
 * Throws unless the run still holds its lock. Call it last before anything that changes a machine or the cluster. The
 * proof is a write, since a standby may answer a read with an older record. `withinMs` accepts a proof of that age.
 */
export async function confirmLock(context: Locked, withinMs = 0): Promise<void> {
  const { store, lock } = context;
  if (!lock) return;
  const own = renewalsOf(store, lock);
  if (Math.abs(context.now() - own.at) < withinMs) return;
  if (!own.next) {
    own.next = own.last.then(() => {
      own.next = undefined;
      return renew(context, lock);
    });
    own.last = own.next.catch(() => {});
  }
  await own.next;
}

/** Renews the lock when that is due. A failure is met by the next `confirmLock`, before anything is sent. */
export function keepLock(context: Locked): void {
  confirmLock(context, (context.lock?.lapseMs ?? 0) / 5).catch(() => {});
}

export interface LockInput {
  spec: Spec;
  workflow: string;
  /** The run that a person started, which differs from this one where it was started under another id. */
  origin: { workflowId: string; runId: string };
}

/**
 * Takes the lock in the store. A holder that this Temporal server knows to have ended has lost it. Any other is
 * watched: if it renews the lock this run is refused, and if it does not for long enough the lock has lapsed.
 */
export function takeLock(context: ActivityContext, { spec, workflow, origin }: LockInput): Promise<HeldLock> {
  const { cluster, store } = spec;
  const { runId } = context;
  const lapseMs = lapseOf(spec);
  const stored = lockRecord(context.store, spec);
  let watched: { version: number; since: number } | undefined;

  return poll(context, { budget: spec.timeouts.reach, leastMs: 500 }, async (): Promise<Look<HeldLock>> => {
    if (context.requirePrepared) await requirePrepared(context.store, spec, { planOnly: true });
    const { value: holder, version } = await stored.read();
    const held = holder?.state === 'held' && holder.runId !== runId;
    if (held && !(await context.runs.hasEnded(holder.workflowId, holder.runId))) {
      if (watched && watched.version !== version) throw new ProblemError(lockedProblem(cluster, holder));
      watched ??= { version, since: context.now() };
      if (context.now() - watched.since < holder.lapseMs) {
        return {
          reason: `the lock in the store to lapse or be renewed: it is held by ${describeHolder(holder)}`,
          budget: `${toMs(spec.timeouts.reach) + 2 * holder.lapseMs}ms`,
          timeout: () => lockedProblem(cluster, holder),
        };
      }
    }
    const at = new Date(context.now()).toISOString();
    const startedBy = (await context.runs.startedBy(origin.workflowId, origin.runId)) ?? 'someone unknown';
    const record = { workflow, workflowId: lockId(cluster), runId, startedBy, takenAt: at, renewedAt: at, lapseMs };
    const written = await stored.write({ formatVersion: 1, state: 'held', ...record }, version);
    if (!written) {
      const message = `Another run wrote ${stored.name} at the same moment. This one changed nothing.`;
      return {
        reason: 'the lock in the store, which another run is taking',
        timeout: () => ({ type: 'ClusterBusy', message, next: 'Start again.' }),
      };
    }
    const lock = { cluster, store, runId, lapseMs, version: written.version };
    noteRenewed(context, lock);
    return { done: lock };
  });
}

/**
 * A run that was reset to after `takeLock` replays a lock that may have been given up since. It takes that again if it
 * is free, before an activity's first look, so that no look is older than the lock.
 */
export async function resumeLock(context: ActivityContext): Promise<void> {
  const { lock, runs } = context;
  if (!lock?.usedBy || lock.usedBy === lock.runId) return;
  const { usedBy, runId, lapseMs } = lock;
  const workflowId = lockId(lock.cluster);
  await despiteOutages(context, `${lapseMs}ms`, () =>
    lockRecord(context.store, lock).update(async (holder) => {
      if (holder?.state === 'held' && (holder.runId === runId || !(await runs.hasEnded(workflowId, holder.runId))))
        return undefined;
      const workflow = await runs.runningType(workflowId);
      if (!workflow || (await runs.hasEnded(workflowId, usedBy))) return undefined;
      const at = new Date(context.now()).toISOString();
      const record = { workflow, workflowId, runId, startedBy: 'a reset', takenAt: at, renewedAt: at, lapseMs };
      return { formatVersion: 1, state: 'held', ...record };
    }),
  );
}

/** Leaves a lock that another run has taken since. */
export function releaseLock(
  context: ActivityContext,
  {
    access,
    runId,
    budget,
    approval,
  }: { access: ClusterAccess; runId: string; budget: string } & Pick<LockRecord, 'approval'>,
): Promise<void> {
  return despiteOutages(context, budget, async () => {
    await lockRecord(context.store, access).update((held) =>
      held?.state === 'held' && held.runId === runId
        ? { ...held, state: 'released', ...(approval && { approval }) }
        : undefined,
    );
    renewals.get(context.store)?.delete(lockRecord(context.store, access).name);
  });
}
