import { parseRetireInput } from '../domain/bootstrap/retirement.js';
import { shellWord } from '../domain/shell-word.js';
import { type Call, type Outcome, UsageError } from './session/call.js';
import { runWorkflow } from './runs/follow.js';
import { checkConfirmation, confirmLoss } from './session/confirm.js';
import { RunFailure } from './session/failure.js';
import { requireIdle, runChange } from './runs/open-run.js';
import { readSource, specOfSource } from './session/target.js';
import { withTemporal } from './runs/temporal.js';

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

  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    await requireIdle(temporal, cluster, 'retireBootstrap');
    const { bootstrap, problems } = await runWorkflow(call, temporal, 'planCluster', spec);
    if (!bootstrap.ledger) throw new RunFailure(problems);
    const { state, generation } = bootstrap.ledger;
    out.note(
      `The ledger's record of ${cluster} is ${state}, at generation ${generation}.`,
      ...bootstrap.evidence.map((line) => `  ${line}`),
    );
    const loss = 'Retiring gives that cluster up: the next firstboot up forms a new, empty etcd with the same secrets.';
    await confirmLoss(call, confirmation, { erases: [], consequences: [loss] });
    const reason = options.reason ?? (await out.ask('Why, for the record?'));
    const gone = (options.gone ?? []).flatMap((list) => list.split(',')).filter((name) => name.trim());
    const input = parseRetireInput({ spec, expectedGeneration: generation, reason, gone });
    const result = await runChange(call, temporal, cluster, 'retireBootstrap', input);
    const up = `firstboot up ${shellWord(source.path)}`;
    return { json: result, lines: [`${cluster} is retired. Build generation ${result.generation} with: ${up}`] };
  });
}
