import type { Call, Outcome } from './session/call.js';
import { runWorkflow } from './runs/follow.js';
import { loadSpec } from './session/target.js';
import { withTemporal } from './runs/temporal.js';
import { table } from './terminal/text.js';

export async function renew(call: Call): Promise<Outcome> {
  const spec = await loadSpec(call, call.args[0]);
  const result = await withTemporal(call, { worker: 'read-only' }, (temporal) =>
    runWorkflow(call, temporal, 'renewCredentials', spec),
  );
  const rows = (['talosconfig', 'kubeconfig'] as const).map((name) => {
    const { action, notAfter, renewAt } = result[name];
    return [name, action, notAfter, renewAt];
  });
  return { json: result, lines: table(['CREDENTIAL', 'ACTION', 'EXPIRES', 'DUE'], rows) };
}
