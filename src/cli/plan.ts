import { checkPlanPath, writeSavedPlan } from '../cluster-file/saved-plan.js';
import { newWarnings } from '../domain/config/rules/index.js';
import type { ClusterDiff } from '../domain/diff/values.js';
import type { ClusterPlan } from '../domain/plan/plan.js';
import { describeCounts } from '../domain/plan/summary.js';
import type { ProblemType } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { Spec } from '../domain/spec/schema.js';
import { runWorkflow } from './runs/follow.js';
import { isInterrupted } from './runs/open-run.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { specToPlan } from './session/preparing.js';
import { hintAtStore } from './session/store.js';
import { readSource } from './session/target.js';
import { planMarkdown } from './terminal/plan-markdown.js';
import { hasChanges, planLines, planSummary, stepLines } from './terminal/plan-view.js';
import { count, paint, plain, problemLines } from './terminal/text.js';

interface Options {
  diff?: boolean;
  markdown?: boolean;
  out?: string;
}

/** These say nothing about the cluster. */
const COULD_NOT_LOOK = new Set<ProblemType>([
  'StoreUnavailable',
  'StoreDenied',
  'StoreMisconfigured',
  'ToolMissing',
  'WorkerFault',
]);

function verdict(plan: ClusterPlan, path: string): Required<Pick<Outcome, 'code' | 'lines'>> {
  const { problems } = plan;
  if (problems.length > 0) {
    const code = problems.every(({ type }) => COULD_NOT_LOOK.has(type)) ? EXIT.unknown : EXIT.findings;
    const refusal = `firstboot up would refuse, because of ${count(problems.length, 'problem')}.`;
    return { code, lines: [...problemLines(problems), '', refusal] };
  }
  const counts = paint('bold', describeCounts(plan.steps));
  if (!hasChanges(plan))
    return { code: EXIT.done, lines: [paint('green', 'Nothing to do: every node runs its pinned config.'), counts] };
  return { code: EXIT.findings, lines: [`To ${planSummary(plan)}, run: firstboot up ${shellWord(path)}`, counts] };
}

async function look(
  call: Call<Options>,
  temporal: Temporal,
  spec: Spec,
): Promise<{ found: ClusterPlan; diff?: ClusterDiff }> {
  const latest = await temporal.firstboot.latest(spec.cluster);
  if (latest?.open) {
    const state = (await isInterrupted(temporal, latest))
      ? 'was interrupted, and this command does not resume it'
      : 'is under way';
    call.out.warn(`The ${latest.run.type} run ${state}. See it with: firstboot status ${spec.cluster}`);
  }
  const found = await runWorkflow(call, temporal, 'planCluster', spec);
  hintAtStore(call, temporal, found.problems);
  if (!call.options.diff) return { found };
  const changed = found.nodes.filter(({ change }) => change).map(({ name }) => name);
  if (changed.length === 0) return { found, diff: { groups: [], unread: [] } };
  return { found, diff: await runWorkflow(call, temporal, 'diffCluster', spec, changed) };
}

export async function plan(call: Call<Options>): Promise<Outcome> {
  const { out, markdown } = call.options;
  if (markdown && call.out.json) throw new UsageError('--markdown and --json do not go together.', 'Give one of them.');
  if (out?.trim() === '') throw new UsageError('--out is empty.', 'Name a file.');
  if (out !== undefined) await checkPlanPath(out);
  const source = await readSource(call.args[0]);
  const drafting = specToPlan(call, source).then((drafted) => {
    if (out === undefined || drafted.runnable) return drafted;
    throw new UsageError(
      'No plan can be saved until the stored talosconfig is replaced.',
      'Run firstboot prepare first.',
    );
  });
  const { found, diff } = await withTemporal(call, { worker: 'read-only', after: drafting }, async (temporal) =>
    look(call, temporal, (await drafting).spec),
  );
  const { spec, warned = [] } = await drafting;
  if (out !== undefined && found.problems.length > 0)
    call.out.warn(`A plan with a problem is not saved, so ${out} was not written.`);
  else if (out !== undefined) {
    const steps = [...stepLines(found).map(plain), describeCounts(found.steps)];
    await writeSavedPlan(out, {
      digest: found.digest,
      source: source.kind === 'cluster' ? source.path : undefined,
      steps,
      spec,
    });
    call.out.note(`Saved the plan as ${out}.`);
  }
  const { code, lines } = verdict(found, out ?? source.path);
  const warnings = newWarnings(found.warnings, warned);
  const json = { ...found, warnings: [...warned, ...warnings], diff };
  if (markdown) return { code, json, raw: planMarkdown(json, diff) };
  return { code, json, lines: [...planLines({ ...found, warnings }, diff), '', ...lines] };
}
