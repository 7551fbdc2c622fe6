import type { RenewResult } from '../domain/verify/lifetimes.js';
import type { Call, Outcome } from './support/call.js';
import { runWorkflow } from './support/runs.js';
import { loadSpec } from './support/target.js';
import { withTemporal } from './support/temporal.js';
import { table } from './support/text.js';

export async function renew(call: Call): Promise<Outcome> {
  const spec = await loadSpec(call, call.args[0]);
  const result = await withTemporal(call, { worker: 'read-only' }, (temporal) =>
    runWorkflow<RenewResult>(call, temporal, { type: 'renewCredentials', cluster: spec.cluster, input: spec }),
  );
  const rows = (['talosconfig', 'kubeconfig'] as const).map((name) => {
    const { action, notAfter, renewAt } = result[name];
    return [name, action, notAfter, renewAt];
  });
  return { json: result, lines: table(['CREDENTIAL', 'ACTION', 'EXPIRES', 'DUE'], rows) };
}
