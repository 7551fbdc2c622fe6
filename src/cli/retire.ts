import { clusterBusy } from '../client.js';
import { parseRetireInput } from '../domain/bootstrap/retirement.js';
import { shellWord } from '../domain/shell-word.js';
import { changeCluster } from './runs/change.js';
import { runWorkflow } from './runs/follow.js';
import { openRun } from './runs/open-run.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import { agreesTo, checkConfirmation, words, wrongName } from './session/confirm.js';
import { RunFailure } from './session/failure.js';
import type { Outcome } from './session/outcome.js';
import { specToPlan } from './session/preparing.js';
import { readSource, specOfSource } from './session/target.js';

interface Options {
  reason?: string;
  gone?: string[];
  confirm?: string;
}

export async function retire(call: Call<Options>): Promise<Outcome> {
  const { out, options } = call;
  const source = await readSource(call.args[0]);
  const spec = await specOfSource(call, source);
  const { cluster } = spec;
  if (!out.interactive && (options.confirm === undefined || options.reason === undefined)) {
    throw new UsageError(
      'There is no terminal on which to ask. The ledger is unchanged.',
      `Give both --confirm ${cluster} and --reason "<why>".`,
    );
  }
  if (options.reason?.trim() === '')
    throw new UsageError('--reason is empty. The ledger is unchanged.', 'Say why, for the record.');
  const confirmation = { cluster, confirm: options.confirm, unchanged: 'The ledger is unchanged.' };
  checkConfirmation(call, confirmation);
  await specToPlan(call, { kind: 'lock', path: source.path, spec });

  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const open = await openRun(call, temporal, cluster);
    if (open && open.run.type !== 'retireBootstrap') throw clusterBusy(cluster);
    await temporal.needWorker();
    const { bootstrap, problems } = await runWorkflow(call, temporal, 'planCluster', spec);
    if (!bootstrap.ledger) throw new RunFailure(problems);
    const { state, generation } = bootstrap.ledger;
    out.note(
      `The ledger's record of ${cluster} is ${state}, at generation ${generation}.`,
      ...bootstrap.evidence.map((line) => `  ${line}`),
    );
    out.note('Retiring gives that cluster up: the next firstboot up forms a new, empty etcd with the same secrets.');
    const retiring = { cluster, command: 'retire' } as const;
    if (options.confirm === undefined && !(await agreesTo(call, retiring))) throw wrongName(retiring);
    const reason = options.reason ?? (await out.ask('Why, for the record?'));
    const input = parseRetireInput({ spec, expectedGeneration: generation, reason, gone: words(options.gone) });
    const result = await changeCluster(call, temporal, 'retireBootstrap', input, { spec, yes: true });
    const up = `firstboot up ${shellWord(source.path)}`;
    return { json: result, lines: [`${cluster} is retired. Build generation ${result.generation} with: ${up}`] };
  });
}
