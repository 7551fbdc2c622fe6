import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { SavedPlan } from '../cluster-file/saved-plan.js';
import { shellWord } from '../domain/shell-word.js';
import { changeCluster, type ChangeRequest } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import { requireApprover } from './session/confirm.js';
import type { Outcome } from './session/outcome.js';
import { specToApply } from './session/preparing.js';
import { accessOfSource, readSource, type Source } from './session/target.js';
import { applyOutcome } from './terminal/result-view.js';

/** The file that a plan was made from: where it was then, or beside the plan. */
async function originOf({ source, spec }: SavedPlan, planPath: string): Promise<Source | undefined> {
  const paths = source === undefined ? [] : [source, resolve(dirname(planPath), source)];
  for (const path of paths.filter((it) => existsSync(it))) {
    const origin = await readSource(path);
    if (accessOfSource(origin).cluster === spec.cluster) return origin;
  }
  return undefined;
}

/** To name a saved plan is to approve it. Its cluster.yaml is rendered again, so a change to that makes it stale too. */
async function savedRequest(call: Call, saved: SavedPlan, path: string): Promise<ChangeRequest> {
  const { spec, digest, source } = saved;
  const origin = await originOf(saved, path);
  if (origin) {
    const drafted = await specToApply(call, origin, { yes: true });
    return { ...drafted, yes: true, plan: digest };
  }
  if (source !== undefined)
    call.out.warn(
      `${source} is not here, so its lock file is not written. Afterwards, run beside it: firstboot prepare`,
    );
  return { ...(await specToApply(call, { kind: 'lock', path, spec }, { yes: true })), yes: true, plan: digest };
}

async function requestOf(call: Call<{ yes?: boolean }>, source: Source): Promise<ChangeRequest> {
  if (source.kind === 'lock' && source.saved) return savedRequest(call, source.saved, source.path);
  const { yes = false } = call.options;
  requireApprover(call, yes);
  return { ...(await specToApply(call, source, { yes })), yes };
}

export async function up(call: Call<{ yes?: boolean; ignoreWindow?: boolean }>): Promise<Outcome> {
  const source = await readSource(call.args[0]);
  const drafting = requestOf(call, source);
  const { result, ...outcome } = await withTemporal(call, { worker: 'none', after: drafting }, async (temporal) => {
    const request = { ...(await drafting), ignoreWindow: call.options.ignoreWindow };
    return applyOutcome(changeCluster(call, temporal, 'applyCluster', request.spec, request));
  });
  const next = `Get its kubeconfig with: firstboot kubeconfig ${shellWord(source.path)} --output kubeconfig`;
  return result.state === 'healthy' ? { ...outcome, lines: [...outcome.lines, next] } : outcome;
}
