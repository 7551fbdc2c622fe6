import type { Plan } from '../domain/plan.js';
import type { ProblemType } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import { type Call, EXIT, type Outcome } from './session/call.js';
import { fetchPlan } from './runs/changing.js';
import { findHolder, isPaused } from './runs/lock-holder.js';
import { hasChanges, planLines, planSummary } from './terminal/plan-view.js';
import { draftSpec } from './session/preparing.js';
import { readSource } from './session/target.js';
import { withTemporal } from './runs/temporal.js';
import { count, paint, problemLines } from './terminal/text.js';

/** These say nothing about the cluster. */
const COULD_NOT_LOOK = new Set<ProblemType>([
  'StoreUnavailable',
  'StoreDenied',
  'StoreMisconfigured',
  'ToolMissing',
  'WorkerFault',
]);

function verdict(plan: Plan, path: string): Required<Pick<Outcome, 'code' | 'lines'>> {
  const { problems } = plan;
  if (problems.length > 0) {
    const code = problems.every(({ type }) => COULD_NOT_LOOK.has(type)) ? EXIT.unknown : EXIT.findings;
    return {
      code,
      lines: [
        ...problemLines(problems),
        '',
        `firstboot up would refuse, because of ${count(problems.length, 'problem')}.`,
      ],
    };
  }
  if (!hasChanges(plan))
    return { code: EXIT.done, lines: [paint('green', 'Nothing to do: every node runs its pinned config.')] };
  return { code: EXIT.findings, lines: [`To ${planSummary(plan)}, run: firstboot up ${shellWord(path)}`] };
}

export async function plan(call: Call): Promise<Outcome> {
  const source = await readSource(call.args[0]);
  const spec = await draftSpec(call, source);
  return withTemporal(call, { worker: 'read-only' }, async (temporal) => {
    const holder = await findHolder(temporal, spec.cluster);
    if (holder?.running) {
      const state = (await isPaused(temporal, holder))
        ? 'was interrupted, and stays paused until firstboot up'
        : 'is under way';
      call.out.warn(`A ${holder.description.type} run ${state}. See it with: firstboot status ${spec.cluster}`);
    }
    const found = await fetchPlan(call, temporal, spec);
    const { code, lines } = verdict(found, source.path);
    return { code, json: found, lines: [...planLines(found), '', ...lines] };
  });
}
