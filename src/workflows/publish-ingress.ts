import type { ClusterRef } from '../domain/apply/applied.js';
import { ingressAccessOf } from '../domain/ingress/plan.js';
import type { IngressResult } from '../domain/ingress/result.js';
import { invalidSpec } from '../domain/spec/parse.js';
import type { Spec, SpecInput } from '../domain/spec/schema.js';
import { findSpec, parseTarget } from './run/find-spec.js';
import { type Run, withRun } from './run/run.js';

/** Loads the declared routes into Caddy. It takes no lock, so that a node is withdrawn even during a roll. */
export function publishIngress(input: SpecInput | ClusterRef): Promise<IngressResult> {
  return withRun(async (run) => {
    const target = parseTarget(input);
    if (target.given) ingressOf(target.given);
    await run.open(target.cluster);
    return loadRoutes(run, await findSpec(run, target));
  });
}

function ingressOf({ ingress }: Spec): NonNullable<Spec['ingress']> {
  if (ingress) return ingress;
  throw invalidSpec([
    { path: ['ingress'], message: 'is required; to take every route out of Caddy, give it "routes": []' },
  ]);
}

export function loadRoutes(run: Run, spec: Spec): Promise<IngressResult> {
  const ingress = ingressOf(spec);
  run.phase('ingress');
  return run.step('loadRoutes', ingressAccessOf(spec, ingress), {
    summary: `Publish ${ingress.routes.length} routes to Caddy`,
    waitingFor: 'Caddy to take the routes',
    budget: spec.timeouts.reach,
  });
}
