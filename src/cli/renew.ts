import { FirstbootClient } from '../client.js';
import { runWorkflow } from './runs/follow.js';
import { withTemporal } from './runs/temporal.js';
import { isApplied } from './session/applied.js';
import type { Call, Session } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { accessOfSource, loadSpec, type Source, specOfSource } from './session/target.js';
import { table } from './terminal/text.js';

/** Goes by the applied spec where there is one, so that it needs no lock file. Gives up after `limitMs`. */
export async function renewStored(session: Session, source: Source, limitMs?: number): Promise<void> {
  const { cluster, store } = accessOfSource(source);
  const target = (await isApplied(session, { store })) ? { cluster, store } : await specOfSource(session, source);
  await withTemporal(session, { worker: 'read-only' }, (temporal) => {
    const { client, taskQueue } = temporal;
    const firstboot = limitMs ? new FirstbootClient(client, { taskQueue, lookTimeoutMs: limitMs }) : temporal.firstboot;
    return runWorkflow(session, { ...temporal, firstboot }, 'renewCredentials', target);
  });
}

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
