import { resolveEndpoint } from '../../adapters/resolve-endpoint.js';
import type { ConfigFacts } from '../../domain/config/facts.js';
import { leadsTo, strandedProblem } from '../../domain/endpoint.js';
import type { Problem } from '../../domain/problems.js';
import { type Core, memberOf } from '../../domain/spec/views.js';

/** Whether the other control planes could find an etcd that starts on the bootstrap node. */
export async function joiningProblems(core: Core, { discovery, endpoint }: ConfigFacts): Promise<Problem[]> {
  const others = core.controlPlanes.filter(({ name }) => name !== core.bootstrapNode);
  if (discovery || !endpoint || others.length === 0) return [];
  const resolved = await resolveEndpoint(endpoint);
  return others
    .filter((node) => leadsTo(resolved, memberOf(core, node)) === 'only')
    .map((node) => strandedProblem(node, `Set bootstrapNode to ${node.name}, then start again.`));
}
