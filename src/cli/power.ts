// reboot, hold, release, shutdown and start. Each goes by the lock file, and sends no config.
import type { WorkflowArgs, WorkflowResult } from '../domain/catalog.js';
import { listOf } from '../domain/problems.js';
import { parseRequest } from '../domain/request.js';
import { shellWord } from '../domain/shell-word.js';
import type { Spec } from '../domain/spec/schema.js';
import { changeCluster, type ChangingType } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import { checkConfirmation, requireApprover, words } from './session/confirm.js';
import type { Outcome } from './session/outcome.js';
import { loadSpec, readSource, specOfSource } from './session/target.js';
import { paint, warningLines } from './terminal/text.js';

interface Asking {
  yes?: boolean;
  ignoreWindow?: boolean;
}

function run<Type extends ChangingType>(
  call: Call<Asking>,
  type: Type,
  input: WorkflowArgs<Type>[0],
  spec: Spec,
  yes = call.options.yes ?? false,
): Promise<WorkflowResult<Type>> {
  return withTemporal(call, { worker: 'none' }, (temporal) =>
    changeCluster(call, temporal, type, input, { spec, yes, ignoreWindow: call.options.ignoreWindow }),
  );
}

async function specToAskAbout(call: Call<Asking>, file: string | undefined, takesTurns = true): Promise<Spec> {
  const spec = await specOfSource(call, await readSource(file), { takesTurns });
  requireApprover(call, call.options.yes ?? false);
  return spec;
}

function outcome(result: { warnings?: string[] }, done: string, ...next: string[]): Outcome {
  return { json: result, lines: [...warningLines(result.warnings), paint('green', done), ...next] };
}

export async function reboot(call: Call<Asking & { node?: string[] }>): Promise<Outcome> {
  const [spec, { node }] = [await specToAskAbout(call, call.args[0]), call.options];
  const result = await run(call, 'rebootCluster', parseRequest('reboot', { spec, nodes: node && words(node) }), spec);
  const rebooted = result.nodes.flatMap(({ name, action }) => (action === 'rebooted' ? name : []));
  return outcome(result, `Rebooted ${listOf(rebooted)}.`);
}

export async function hold(call: Call<Asking & { shutdown?: boolean }>): Promise<Outcome> {
  const spec = await specToAskAbout(call, call.args[1]);
  const input = parseRequest('hold', { spec, node: call.args[0], shutdown: call.options.shutdown });
  const result = await run(call, 'holdNode', input, spec);
  const off = result.nodes.some(({ action }) => action === 'off') ? ', and is off' : '';
  return outcome(
    result,
    `${input.node} is held${off}.`,
    `Put it back with: firstboot release ${shellWord(input.node)}`,
  );
}

export async function release(call: Call<Asking>): Promise<Outcome> {
  const spec = await specToAskAbout(call, call.args[1], false);
  const input = parseRequest('release', { spec, node: call.args[0] });
  const result = await run(call, 'releaseNode', input, spec);
  if (result.nodes.length === 0) return outcome(result, 'Nothing to do.');
  return outcome(result, `${input.node} is released.`, 'If the file has changed meanwhile, run: firstboot up');
}

export async function shutdown(call: Call<Asking & { confirm?: string }>): Promise<Outcome> {
  const [spec, { confirm }] = [await loadSpec(call, call.args[0]), call.options];
  const { cluster } = spec;
  checkConfirmation(call, { cluster, confirm });
  const result = await run(call, 'shutdownCluster', { spec, confirm: cluster }, spec, confirm !== undefined);
  return outcome(
    result,
    `${cluster} is shut down.`,
    'To bring it back, power its machines on in any order, and run: firstboot start',
  );
}

export async function start(call: Call<Asking>): Promise<Outcome> {
  const spec = await loadSpec(call, call.args[0]);
  return outcome(await run(call, 'startCluster', spec, spec, true), `${spec.cluster} is running.`);
}
