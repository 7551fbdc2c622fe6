// remove, replace and destroy: show what is erased, ask for the cluster's name, and follow the run.
import { parseRequest } from '../domain/request.js';
import { changeCluster, type ChangeRequest } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import { checkConfirmation, words } from './session/confirm.js';
import type { Outcome } from './session/outcome.js';
import { specToApply, specToPlan } from './session/preparing.js';
import { accessOfSource, readSource, requireLockFile, specOfSource } from './session/target.js';
import { destroyOutcome, removeOutcome, replaceOutcome } from './terminal/removal-view.js';

interface Options<Gone = never> {
  confirm?: string;
  wipeDisk?: string[];
  gone?: Gone;
  ignoreWindow?: boolean;
}

/** The file has just been edited, so it is rendered as for `up`. */
async function editedSpec(call: Call<Options<unknown>>): Promise<ChangeRequest> {
  const source = await readSource(call.args[1]);
  const { confirm } = call.options;
  checkConfirmation(call, { cluster: accessOfSource(source).cluster, confirm });
  // Without one, the file would be taken for a new cluster's and given new secrets.
  if (source.kind === 'cluster') requireLockFile(source);
  const yes = confirm !== undefined;
  return { ...(await specToApply(call, source, { yes })), yes, ignoreWindow: call.options.ignoreWindow };
}

export async function remove(call: Call<Options<boolean>>): Promise<Outcome> {
  const [[node = ''], { gone, wipeDisk }] = [call.args, call.options];
  const request = await editedSpec(call);
  const input = parseRequest('remove', { spec: request.spec, node, gone, wipeDisks: words(wipeDisk) });
  return removeOutcome(
    await withTemporal(call, { worker: 'none' }, (temporal) =>
      changeCluster(call, temporal, 'removeNode', input, request),
    ),
    node,
  );
}

export async function replace(call: Call<Options>): Promise<Outcome> {
  const request = await editedSpec(call);
  const input = parseRequest('replace', {
    spec: request.spec,
    node: call.args[0],
    wipeDisks: words(call.options.wipeDisk),
  });
  return replaceOutcome(
    await withTemporal(call, { worker: 'none' }, (temporal) =>
      changeCluster(call, temporal, 'replaceNode', input, request),
    ),
  );
}

export async function destroy(call: Call<Options<string[]>>): Promise<Outcome> {
  const { confirm, gone, wipeDisk } = call.options;
  const source = await readSource(call.args[0]);
  const spec = await specOfSource(call, source);
  checkConfirmation(call, { cluster: spec.cluster, confirm });
  await specToPlan(call, { kind: 'lock', path: source.path, spec });
  const input = parseRequest('destroy', { spec, confirm: spec.cluster, gone: words(gone), wipeDisks: words(wipeDisk) });
  const request = { spec, yes: confirm !== undefined };
  return destroyOutcome(
    await withTemporal(call, { worker: 'none' }, (temporal) =>
      changeCluster(call, temporal, 'destroyCluster', input, request),
    ),
    source.path,
  );
}
