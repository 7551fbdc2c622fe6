import { toMs } from '../duration.js';

export type Renewable = 'talosconfig' | 'kubeconfig';

export interface Expiry {
  credential: Renewable | 'talos-ca' | 'kubernetes-ca' | 'etcd-ca' | 'aggregator-ca';
  notBefore: string;
  notAfter: string;
}

export interface Renewal {
  /** `recovered`: it had expired. */
  action: 'unchanged' | 'renewed' | 'recovered';
  key: string;
  /** SHA-256 of the stored client certificate, in hex. */
  fingerprint: string;
  notAfter: string;
  renewAt: string;
}

export type RenewResult = { cluster: string } & Record<Renewable, Renewal>;

/** The memo in which a renew schedule tells its runs how often it fires, in milliseconds. */
export const INTERVAL_MEMO = 'firstbootIntervalMs';

/** Talos dates a kubeconfig's certificate back by this much, which is no part of the time that it can be used. */
const KUBECONFIG_BACKDATING_MS = 10_000;

export function lifetimeOf({ credential, notBefore, notAfter }: Expiry): number {
  const backdating = credential === 'kubeconfig' ? KUBECONFIG_BACKDATING_MS : 0;
  return Math.max(0, Date.parse(notAfter) - Date.parse(notBefore) - backdating);
}

/** A credential is due with a third of its own life left. */
export function renewAt(expiry: Expiry): number {
  return Date.parse(expiry.notAfter) - Math.round(lifetimeOf(expiry) / 3);
}

/** So long after it was due that renewal is evidently not happening, and early enough for a person to act. */
export function isAboutToExpire(expiry: Expiry, now: number): boolean {
  return Date.parse(expiry.notAfter) - now <= Math.min(lifetimeOf(expiry) / 10, toMs('30d'));
}

/** A schedule skips a run while the one before it is still closing. */
const CLOSING_MS = 5000;

/** The next start of a schedule that a run which ends now can count on. Temporal counts intervals from the epoch. */
export function nextScheduledRun(now: number, intervalMs: number): number {
  return Math.ceil((now + CLOSING_MS) / intervalMs) * intervalMs;
}
