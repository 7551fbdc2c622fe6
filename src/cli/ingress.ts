import { parseSpec } from '../domain/spec/parse.js';
import { runWorkflow } from './runs/follow.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { specToApply } from './session/preparing.js';
import { readSource, specOfSource } from './session/target.js';
import { ingressOutcome } from './terminal/ingress-view.js';

export async function ingress(call: Call): Promise<Outcome> {
  const source = await readSource(call.args[0]);
  const pinned = await specOfSource(call, source);
  // Routes are not rendered into any config, so those of a cluster.yaml count without a new prepare.
  const spec = source.kind === 'cluster' ? parseSpec({ ...pinned, ingress: source.file.content.ingress }) : pinned;
  if (!spec.ingress) {
    throw new UsageError(
      `${source.path} has no ingress.`,
      'Add one as docs/reference/ingress.md shows. To take every route out of Caddy, give it "routes: []".',
    );
  }
  if (JSON.stringify(spec.ingress) !== JSON.stringify(parseSpec(pinned).ingress)) {
    call.out.warn(
      'The lock file, and any schedule, still has other routes, which a schedule would publish again. To make these last, run: firstboot up',
    );
  }
  await (await specToApply(call, { kind: 'lock', path: source.path, spec }, { yes: true })).commit?.();
  return withTemporal(call, { worker: 'read-only' }, async (temporal) =>
    ingressOutcome(spec.cluster, await runWorkflow(call, temporal, 'publishIngress', spec)),
  );
}
