import type { IngressRoute } from '../spec/ingress.js';

/** Keeps a result with many routes to a thousand nodes below Temporal's limit on a payload. */
export const MOST_UPSTREAMS_SHOWN = 50;

export type RouteResult = Pick<IngressRoute, 'host' | 'tls'> &
  (
    | {
        state: 'published';
        /** As `<address>:<nodePort>`: the first 50. */
        upstreams: string[];
        upstreamCount: number;
      }
    | { state: 'withheld'; reason: string }
  );

/** What `publishIngress` returns. */
export interface IngressResult {
  cluster: string;
  caddyAdmin: string;
  action: 'loaded' | 'unchanged';
  routes: RouteResult[];
  /** How Caddy differed from the plan before the load. */
  changes: string[];
  /** Whole sentences. Each withheld route has one. */
  warnings: string[];
}
