import { ingressAccessOf } from '../../domain/ingress/plan.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { ActivityContext } from '../runtime/context.js';
import { readIngressState } from './state.js';

export type IngressDifferences = { known: true; differences: string[] } | { known: false; reason: string };

/** What `publishIngress` would change now, as clauses that are safe to show. It looks once, and changes nothing. */
export async function ingressDifferences(step: ActivityContext, spec: Spec): Promise<IngressDifferences> {
  if (!spec.ingress) return { known: true, differences: [] };
  try {
    const seen = await readIngressState(step, ingressAccessOf(spec, spec.ingress));
    return 'source' in seen
      ? { known: false, reason: `${seen.source} cannot be read: ${seen.reason}` }
      : { known: true, differences: seen.differences };
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    const clause = error.problems[0].message.replace(/\.$/, '');
    return error.type === 'IngressRefused' ? { known: true, differences: [clause] } : { known: false, reason: clause };
  }
}
