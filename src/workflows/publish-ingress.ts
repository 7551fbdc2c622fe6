import { ingressAccessOf } from '../domain/ingress/plan.js';
import type { IngressResult } from '../domain/ingress/result.js';
import { invalidSpec, parseSpec } from '../domain/spec/parse.js';
import type { SpecInput } from '../domain/spec/schema.js';
import { withRun } from './run/run.js';

/** Loads the declared routes into Caddy. It takes no lock, so that a node is withdrawn even during a roll. */
export function publishIngress(input: SpecInput): Promise<IngressResult> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    if (!spec.ingress)
      throw invalidSpec([
        { path: ['ingress'], message: 'is required; to take every route out of Caddy, give it "routes": []' },
      ]);
    await run.open(spec.cluster);
    run.phase('ingress');
    return run.step('loadRoutes', ingressAccessOf(spec, spec.ingress), {
      summary: `Publish ${spec.ingress.routes.length} routes to Caddy`,
      waitingFor: 'Caddy to take the routes',
      budget: spec.timeouts.reach,
    });
  });
}
