import type { IngressResult } from '../../domain/ingress/result.js';
import { listOf } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { EXIT, type Outcome, type Session } from '../session/call.js';
import { runWorkflow } from './runs.js';
import type { Temporal } from './temporal.js';
import { count, paint, table, warningLines } from '../terminal/text.js';

/** Runs publishIngress. A route that is withheld is a finding. */
export async function publish(
  session: Session,
  temporal: Temporal,
  spec: Spec,
): Promise<Required<Omit<Outcome, 'raw'>>> {
  const result = await runWorkflow<IngressResult>(session, temporal, {
    type: 'publishIngress',
    cluster: spec.cluster,
    input: spec,
  });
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
      `Caddy at ${caddyAdmin} ${action === 'loaded' ? 'now has' : 'already had'} ${count(served, 'route')} of ${spec.cluster}.`,
    ],
  };
}
