import type { Spec } from '../../domain/spec/schema.js';
import { failed, type Finding, unknown } from '../../domain/verify/report.js';
import { ingressDifferences } from '../ingress/differences.js';
import type { ActivityContext } from '../runtime/context.js';
import { checking } from './attempt.js';

export function checkIngress(step: ActivityContext, spec: Spec): Promise<Finding[]> {
  if (!spec.ingress) return Promise.resolve([]);
  return checking(step, 'Caddy', async () => {
    const result = await ingressDifferences(step, spec);
    if (!result.known)
      return [
        unknown(`The ingress cannot be compared with its plan: ${result.reason}.`, 'See why with: firstboot ingress'),
      ];
    return result.differences.map((difference) =>
      failed(`The ingress differs from its plan: ${difference}.`, 'Publish the routes again with: firstboot ingress'),
    );
  });
}
