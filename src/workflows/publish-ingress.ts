import type { ClusterRef } from '../domain/applied.js';
import type { IngressResult } from '../domain/ingress/result.js';
import { requireIngress } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { findSpec, parseTarget } from './run/find-spec.js';
import { withRun } from './run/run.js';

/** Loads the declared routes into Caddy. It takes no lock, so that a node is withdrawn even during a roll. */
export function publishIngress(input: SpecInput | ClusterRef): Promise<IngressResult> {
  return withRun(async (run) => {
    const target = parseTarget(input);
    if (target.given) requireIngress(target.given);
    await run.open(target.cluster);
    const spec = await findSpec(run, target);
    const summary = `Publish ${requireIngress(spec).routes.length} routes to Caddy`;
    run.phase('ingress');
    return run.step(
      'loadRoutes',
      { spec },
      { summary, waitingFor: 'Caddy to take the routes', budget: spec.timeouts.reach },
    );
  });
}
