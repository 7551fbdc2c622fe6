import { Gauge, Registry } from 'prom-client';
import { type Expiry, lifetimeOf } from '../domain/verify/lifetimes.js';
import { CHECKS, CLUSTER_STATES, OUTCOMES, type VerifyReport } from '../domain/verify/report.js';

/** Prometheus metrics. Each worker tells of the runs that it saw, and deploy/alerts.yml takes the newest. */
export class Metrics {
  readonly registry = new Registry();
  readonly #checkedAt = new Map<string, number>();
  readonly #expiries = new Map<string, { cluster: string; credential: string; notAfter: number }>();
  readonly #verified = this.#gauge('verify_last_timestamp_seconds', 'When the last verify began.', ['cluster']);
  readonly #state = this.#gauge('cluster_state', '1 for the state that the last verify found.', ['cluster', 'state']);
  readonly #check = this.#gauge('check_state', '1 for the outcome of a check in the last verify.', [
    'cluster',
    'check',
    'state',
  ]);
  readonly #undelivered = this.#gauge('alerts_undelivered', 'Changes of state that the webhook has not had.', [
    'cluster',
  ]);
  readonly #notAfter = this.#gauge('credential_expiry_timestamp_seconds', 'When a certificate expires.', [
    'cluster',
    'credential',
  ]);
  readonly #lifetime = this.#gauge('credential_lifetime_seconds', "A certificate's whole life.", [
    'cluster',
    'credential',
  ]);
  readonly #backups = {
    at: this.#gauge('backup_last_timestamp_seconds', 'When the newest good backup was taken; 0 for none.', ['cluster']),
    bytes: this.#gauge('backup_size_bytes', 'The size of its snapshot.', ['cluster']),
    every: this.#gauge('backup_interval_seconds', 'How often a backup is due; 0 where none is.', ['cluster']),
  };

  constructor() {
    this.#gauge('worker_start_timestamp_seconds', 'When this worker started.', []).set(Date.now() / 1000);
    const left = this.#gauge(
      'credential_expiry_seconds',
      'Seconds until a certificate expires.',
      ['cluster', 'credential'],
      () => {
        for (const { notAfter, ...labels } of this.#expiries.values())
          left.set(labels, Math.round((notAfter - Date.now()) / 1000));
      },
    );
  }

  recordReport({ cluster, state, checkedAt, checks, expiries, backup }: VerifyReport): void {
    const time = Date.parse(checkedAt);
    if (time < (this.#checkedAt.get(cluster) ?? 0)) return;
    this.#checkedAt.set(cluster, time);
    this.#verified.set({ cluster }, time / 1000);
    for (const each of CLUSTER_STATES) this.#state.set({ cluster, state: each }, Number(each === state));
    for (const check of CHECKS) {
      const outcome = checks.find((result) => result.check === check)?.outcome;
      for (const each of OUTCOMES) {
        if (outcome) this.#check.set({ cluster, check, state: each }, Number(each === outcome));
        else this.#check.remove({ cluster, check, state: each });
      }
    }
    for (const expiry of expiries) this.recordExpiry(cluster, expiry);
    if (backup) {
      this.#backups.at.set({ cluster }, backup.newest ? Date.parse(backup.newest.takenAt) / 1000 : 0);
      this.#backups.bytes.set({ cluster }, backup.newest?.bytes ?? 0);
      this.#backups.every.set({ cluster }, (backup.everyMs ?? 0) / 1000);
    } else if (state === 'healthy') this.#backups.every.set({ cluster }, 0);
  }

  recordExpiry(cluster: string, expiry: Expiry): void {
    const labels = { cluster, credential: expiry.credential };
    const notAfter = Date.parse(expiry.notAfter);
    this.#expiries.set(JSON.stringify(labels), { ...labels, notAfter });
    this.#notAfter.set(labels, notAfter / 1000);
    this.#lifetime.set(labels, lifetimeOf(expiry) / 1000);
  }

  recordUndelivered(cluster: string, count: number): void {
    this.#undelivered.set({ cluster }, count);
  }

  /** Drops every series of a cluster that no longer exists, so that no alert goes on firing for it. */
  async forget(cluster: string): Promise<void> {
    this.#checkedAt.delete(cluster);
    for (const [key, expiry] of this.#expiries) if (expiry.cluster === cluster) this.#expiries.delete(key);
    for (const { name, values } of await this.registry.getMetricsAsJSON())
      for (const { labels } of values)
        if (labels['cluster'] === cluster) this.registry.getSingleMetric(name)?.remove(labels);
  }

  #gauge(name: string, help: string, labelNames: string[], collect?: () => void): Gauge {
    return new Gauge({
      name: `firstboot_${name}`,
      help,
      labelNames,
      registers: [this.registry],
      ...(collect && { collect }),
    });
  }
}
