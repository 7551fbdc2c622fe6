import { Registry } from 'prom-client';

/** The worker's Prometheus metrics. */
export class Metrics {
  readonly registry = new Registry();
}
