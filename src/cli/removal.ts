// remove, replace and destroy: show what is erased, ask for the cluster's name, and follow the run.
import { digestOfValue } from '../adapters/digest.js';
import { clusterBusy } from '../client.js';
import type { ClusterRun } from '../client/run.js';
import type { WorkflowArgs, WorkflowResult } from '../domain/catalog.js';
import { at } from '../domain/config/tree.js';
import { parseRemovalInput } from '../domain/removal/request.js';
import type { Spec } from '../domain/spec/schema.js';
import { follow, runWorkflow } from './runs/follow.js';
import { runChange } from './runs/open-run.js';
import { withTemporal } from './runs/temporal.js';
import type { Call, Outcome } from './session/call.js';
import { checkConfirmation, confirmLoss } from './session/confirm.js';
import { RunFailure } from './session/failure.js';
import { specToApply } from './session/preparing.js';
import { accessOfSource, readSource, requireLockFile, specOfSource } from './session/target.js';
import { destroyOutcome, lossOf, removeOutcome, replaceOutcome } from './terminal/removal-view.js';

interface Options<Gone = never> {
  confirm?: string;
  wipeDisk?: string[];
  gone?: Gone;
}

const COMMANDS = { removeNode: 'remove', replaceNode: 'replace', destroyCluster: 'destroy' } as const;

function words(lists: readonly string[] = []): string[] {
  return lists.flatMap((list) => list.split(',')).filter((word) => word.trim());
}

/** `commit` makes a drafted spec the cluster's own, once the user has agreed. */
function confirmAndRun<Type extends keyof typeof COMMANDS>(
  call: Call<Options<unknown>>,
  type: Type,
  { spec, commit }: { spec: Spec; commit?: (() => Promise<void>) | undefined },
  fields: object,
): Promise<WorkflowResult<Type>> {
  const { cluster } = spec;
  const request = parseRemovalInput({
    command: COMMANDS[type],
    spec,
    wipeDisks: words(call.options.wipeDisk),
    ...fields,
  });
  const { command: _, ...input } = request;
  return withTemporal(call, { worker: 'none' }, async (temporal): Promise<WorkflowResult<Type>> => {
    const latest = await temporal.firstboot.latest(cluster);
    if (latest?.open) {
      // Starting the embedded worker resumes the open run, so that must be this very request, which was agreed to.
      const open = await latest.run.input();
      const same = digestOfValue([open]) === digestOfValue([{ ...input, plan: at(open, 'plan') }]);
      if (latest.run.type !== type || !same) throw clusterBusy(cluster);
      call.out.note(`Attaching to the ${type} run that was started at ${latest.startedAt.toISOString()}.`);
      await temporal.needWorker(latest.run.workflowId, { mayErase: true });
      return follow(call, temporal, cluster, latest.run as ClusterRun<WorkflowResult<Type>>);
    }
    await temporal.needWorker();
    const plan = await runWorkflow(call, temporal, 'planRemoval', request);
    if (plan.problems.length > 0) {
      call.out.note('No machine was changed, because of:');
      throw new RunFailure(plan.problems);
    }
    call.out.warn(...plan.warnings);
    await confirmLoss(call, { cluster, confirm: call.options.confirm }, lossOf(plan, spec));
    await commit?.();
    const args: unknown[] = [{ ...input, plan: plan.digest }];
    return runChange(call, temporal, cluster, type, ...(args as WorkflowArgs<Type>));
  });
}

/** The file has just been edited, so it is rendered as for `up`. */
async function editedSpec(call: Call<Options<unknown>>): ReturnType<typeof specToApply> {
  const source = await readSource(call.args[1]);
  const { confirm } = call.options;
  checkConfirmation(call, { cluster: accessOfSource(source).cluster, confirm });
  // Without one, the file would be taken for a new cluster's and given new secrets.
  if (source.kind === 'cluster') requireLockFile(source);
  return specToApply(call, source, { yes: confirm !== undefined });
}

export async function remove(call: Call<Options<boolean>>): Promise<Outcome> {
  const [node = ''] = call.args;
  const fields = { node, gone: call.options.gone };
  return removeOutcome(await confirmAndRun(call, 'removeNode', await editedSpec(call), fields), node);
}

export async function replace(call: Call<Options>): Promise<Outcome> {
  return replaceOutcome(await confirmAndRun(call, 'replaceNode', await editedSpec(call), { node: call.args[0] }));
}

export async function destroy(call: Call<Options<string[]>>): Promise<Outcome> {
  const source = await readSource(call.args[0]);
  const spec = await specOfSource(call, source);
  checkConfirmation(call, { cluster: spec.cluster, confirm: call.options.confirm });
  const fields = { confirm: spec.cluster, gone: words(call.options.gone) };
  return destroyOutcome(await confirmAndRun(call, 'destroyCluster', { spec }, fields), source.path);
}
