import { loadCaddy } from '../../adapters/caddy/admin.js';
import { type IngressAccess, type PlannedRoute, resultOf, warningsOf } from '../../domain/ingress/plan.js';
import type { IngressResult } from '../../domain/ingress/result.js';
import { ProblemError } from '../../domain/problems.js';
import type { ActivityContext } from '../runtime/context.js';
import { type Look, poll } from '../runtime/poll.js';
import { caddyCall, readIngressState, type Unreadable } from './state.js';

const MOST_LOADS = 8;

/** Brings the cluster's routes in Caddy to the plan: one conditional load of the whole config, and a read back. */
export function loadRoutes(step: ActivityContext, access: IngressAccess): Promise<IngressResult> {
  const { cluster, ingress } = access;
  const { caddyAdmin } = ingress;
  let loads = 0;
  /** Set once a load has, or may have, gone in. */
  let changes: string[] | undefined;

  const unchanged = (): string =>
    changes ? 'Caddy may have taken the new routes, but that could not be confirmed.' : 'Caddy was left as it is.';
  const waitFor = ({ source, reason }: Unreadable): Look<never> => ({
    reason: `${source}: ${reason}`,
    timeout: (waited) => ({
      type: 'IngressUnavailable',
      message: `Waited ${waited} for ${source}: ${reason}. ${unchanged()}`,
      next: 'Check that it runs and that the service reaches it, then run: firstboot ingress',
    }),
  });
  const contended = (): Look<never> => {
    const problem = {
      type: 'IngressUnavailable' as const,
      message: `Someone else changed the config of Caddy at ${caddyAdmin} during each of ${loads} tries. None of their changes was overwritten.`,
      next: 'Stop whatever keeps loading it, then run: firstboot ingress',
    };
    if (loads >= MOST_LOADS) throw new ProblemError(problem);
    return { reason: "Caddy's config to hold still: someone else is changing it", timeout: () => problem };
  };
  const done = (routes: PlannedRoute[]): Look<IngressResult> => {
    const warnings = warningsOf(ingress, routes, step.now());
    return {
      done: {
        cluster,
        caddyAdmin,
        action: changes ? 'loaded' : 'unchanged',
        routes: routes.map(resultOf),
        changes: changes ?? [],
        warnings,
      },
    };
  };

  // Two clusters on one schedule would otherwise meet again at every try.
  const pause = (ms: number): Promise<void> => step.sleep(ms * (1 + Math.random()));
  return poll(step, { budget: access.timeouts.reach, pause }, async () => {
    const seen = await readIngressState(step, access);
    if ('source' in seen) return waitFor(seen);
    if (seen.differences.length === 0) return done(seen.routes);

    loads += 1;
    const load = await loadCaddy(caddyAdmin, seen.config, seen.etag, caddyCall(step, access));
    if (load.state === 'conflict') return contended();
    if (load.state === 'refused') {
      throw new ProblemError({
        type: 'IngressRefused',
        message: `Caddy at ${caddyAdmin} refused the new config: ${load.reason}. Its previous config keeps serving.`,
        next: 'Correct the ingress section, or what Caddy names, then run: firstboot ingress',
      });
    }
    changes = seen.differences;
    if (load.state === 'unknown')
      return waitFor({ source: `Caddy at ${caddyAdmin} to answer the load`, reason: load.reason });
    const after = await readIngressState(step, access, seen.plan);
    if ('source' in after) return waitFor(after);
    return after.differences.length === 0 ? done(after.routes) : contended();
  });
}
