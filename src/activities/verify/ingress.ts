import type { Spec } from '../../domain/spec/schema.js';
import { type Finding, unknown } from '../../domain/verify/report.js';
import type { Step } from '../support/step.js';

export function checkIngress(_step: Step, spec: Spec): Promise<Finding[]> {
  return Promise.resolve(spec.ingress ? [unknown('This firstboot does not compare Caddy with the plan.', 'Run: firstboot ingress')] : []);
}
