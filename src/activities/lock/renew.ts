import { lockRecord } from '../../adapters/store/catalog.js';
import type { SecretStore } from '../../adapters/store/secret-store.js';
import { type HeldLock, lostLockProblem } from '../../domain/apply/lock.js';
import { ProblemError } from '../../domain/problems.js';
import type { Step } from '../runtime/step.js';

type Locked = Pick<Step, 'store' | 'lock' | 'now'>;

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

async function renew(step: Locked, lock: HeldLock): Promise<void> {
  const at = step.now();
  const stored = lockRecord(step.store, lock);
  const { value, version, written } = await stored.update((held) =>
    held?.state === 'held' && held.runId === lock.runId
      ? { ...held, renewedAt: new Date(at).toISOString() }
      : undefined,
  );
  renewalsOf(step.store, lock).at = written ? at : -Infinity;
  if (written) return;
  if (version >= (lock.version ?? 0)) throw new ProblemError(lostLockProblem(lock, value));
  throw new ProblemError({
    type: 'StoreUnavailable',
    message: `${step.store.location} shows ${stored.name} as it was before this run took the lock, so a standby lags or the key was deleted. This run sent nothing more.`,
    next: "Check the store's servers, then start again.",
  });
}

/**
 * Throws unless the run still holds its lock. Call it last before anything that changes a machine or the cluster. The
 * proof is a write, since a standby may answer a read with an older record. `withinMs` accepts a proof of that age.
 */
export async function confirmLock(step: Locked, withinMs = 0): Promise<void> {
  const { store, lock } = step;
  if (!lock) return;
  const own = renewalsOf(store, lock);
  if (Math.abs(step.now() - own.at) < withinMs) return;
  if (!own.next) {
    own.next = own.last.then(() => {
      own.next = undefined;
      return renew(step, lock);
    });
    own.last = own.next.catch(() => {});
  }
  await own.next;
}

/** Renews the lock when that is due. A failure is met by the next `confirmLock`, before anything is sent. */
export function keepLock(step: Locked): void {
  confirmLock(step, (step.lock?.lapseMs ?? 0) / 5).catch(() => {});
}
