import type { IngressResult } from '../../domain/ingress/result.js';
import { listOf } from '../../domain/problems.js';
import { EXIT, type Outcome } from '../session/outcome.js';
import { count, paint, table, warningLines } from './text.js';

/** A route that is withheld is a finding. */
export function ingressOutcome(cluster: string, result: IngressResult): Required<Omit<Outcome, 'raw'>> {
  const { routes, action, caddyAdmin, warnings } = result;
  const rows = routes.map((route) => {
    if (route.state === 'withheld') return [route.host, paint('yellow', route.state), route.reason];
    return [route.host, paint('green', route.state), `${route.upstreamCount}: ${listOf(route.upstreams, 3)}`];
  });
  const served = routes.filter(({ state }) => state !== 'withheld').length;
  return {
    code: served < routes.length ? EXIT.findings : EXIT.done,
    json: result,
    lines: [
      ...(rows.length > 0 ? table(['HOST', 'STATE', 'UPSTREAMS'], rows) : []),
      ...warningLines(warnings),
      `Caddy at ${caddyAdmin} ${action === 'loaded' ? 'now has' : 'already had'} ${count(served, 'route')} of ${cluster}.`,
    ],
  };
}
