import { listOf } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import { type Call, EXIT, type Outcome } from './session/call.js';
import { repinSchedules, requireApprover, stagedLines } from './runs/changing.js';
import { converge, healthyLines } from './runs/converge.js';
import { errorDocument, RunFailure } from './session/failure.js';
import { currentSpec } from './session/preparing.js';
import { publish } from './runs/publishing.js';
import { readSource } from './session/target.js';
import { withTemporal } from './runs/temporal.js';
import { problemLines, warningLines } from './terminal/text.js';

/** The cluster is healthy all the same, which the user is still told. */
function ingressFailure(error: unknown): Outcome {
  if (!(error instanceof RunFailure)) throw error;
  const lines = ['Its ingress was not published:', ...problemLines(error.problems)];
  return { code: EXIT.failed, json: errorDocument(error.problems), lines };
}

export async function up(call: Call<{ yes?: boolean }>): Promise<Outcome> {
  const { yes = false } = call.options;
  const source = await readSource(call.args[0]);
  requireApprover(call, yes);
  const spec = await currentSpec(call, source);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const change = { session: call, temporal, spec, yes };
    const outcome = await converge(change);
    if (outcome.state === 'staged') {
      const { roll, notInstalled } = outcome;
      const waiting = notInstalled.length > 0 ? [`Until then ${listOf(notInstalled)} will not be installed.`] : [];
      return {
        code: EXIT.findings,
        json: { cluster: spec.cluster, roll, notInstalled },
        lines: [...warningLines(roll.warnings), ...stagedLines(roll), ...waiting],
      };
    }
    const { boot, roll } = outcome;
    const schedules = await repinSchedules(change);
    const ingress = spec.ingress && (await publish(call, temporal, spec).catch(ingressFailure));
    return {
      code: ingress?.code,
      json: { ...boot, roll, schedules, ingress: ingress?.json },
      lines: [
        ...healthyLines(boot, roll),
        ...(ingress?.lines ?? []),
        `Get its kubeconfig with: firstboot kubeconfig ${shellWord(source.path)} --output kubeconfig`,
      ],
    };
  });
}
