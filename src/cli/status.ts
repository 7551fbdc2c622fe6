import type { LatestRun } from '../client.js';
import { APPROVAL_PHASE, PAUSED_PHASE, WINDOW_PHASE } from '../domain/approval.js';
import { listAt } from '../domain/config/tree.js';
import type { RunStatus } from '../domain/status.js';
import { howToResume } from '../embedded/open-runs.js';
import { follow, resultOf, statusOf } from './runs/follow.js';
import { isInterrupted, observing } from './runs/open-run.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import { RunFailure } from './session/failure.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { loadCluster } from './session/target.js';
import { statusLines } from './terminal/status-view.js';
import { type Line, paint, problemLines, warningLines } from './terminal/text.js';

const QUERY_ATTEMPTS = 3;

function identify(cluster: string, { run, startedAt }: LatestRun): Record<string, string> {
  return { cluster, workflow: run.type, runId: run.runId, startedAt: startedAt.toISOString() };
}

async function ending(cluster: string, latest: LatestRun, result: Promise<unknown>): Promise<Outcome> {
  const run = identify(cluster, latest);
  const title = `${cluster}: the ${run['workflow']} run of ${run['startedAt']} `;
  try {
    const value = await result;
    return {
      json: { ...run, state: 'succeeded', result: value },
      lines: [[title, paint('green', 'succeeded'), '.'], ...warningLines(listAt(value, 'warnings').map(String))],
    };
  } catch (error) {
    if (!(error instanceof RunFailure)) throw error;
    const { problems } = error;
    const state = problems[0]?.type === 'Cancelled' ? 'cancelled' : 'failed';
    const lines = [[title, paint('red', state === 'failed' ? state : 'was cancelled'), '.'], ...problemLines(problems)];
    return { code: EXIT.failed, json: { ...run, state, problems }, lines };
  }
}

async function snapshot(call: Call, temporal: Temporal, cluster: string, latest: LatestRun): Promise<Outcome> {
  const interrupted = await isInterrupted(temporal, latest);
  const answerable = interrupted || (await temporal.hasWorker(latest.run.workflowId)) !== false;
  const status = await observing(call, temporal, latest.run, async () => {
    let answer: RunStatus | undefined;
    for (let attempt = 0; answerable && !answer && attempt < QUERY_ATTEMPTS; attempt += 1)
      answer = await statusOf(latest.run);
    return answer;
  });
  const lines: Line[] = status
    ? statusLines(status, Date.now())
    : [`${cluster}: a ${latest.run.type} run is open, and no service answers for it.`];
  if (status?.phase === APPROVAL_PHASE)
    lines.push('', `See its plan and answer it with: firstboot approve ${cluster}, or: firstboot reject ${cluster}`);
  else if (status?.phase === PAUSED_PHASE)
    lines.push('', `Go on with: firstboot continue ${cluster}, or stop it with: firstboot cancel ${cluster}`);
  else if (status?.phase === WINDOW_PHASE && !interrupted)
    lines.push('', 'To go on now, run its command again with: --ignore-window');
  else if (interrupted)
    lines.push('', paint('yellow', 'It was interrupted, and stands where this shows.'), howToResume(latest.run));
  else if (!status) lines.push('Start one with: firstboot worker');
  return {
    code: status ? EXIT.done : EXIT.unknown,
    json: { ...identify(cluster, latest), state: interrupted ? 'paused' : 'running', status },
    lines,
  };
}

export async function status(call: Call<{ follow?: boolean }>): Promise<Outcome> {
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const latest = await temporal.firstboot.latest(cluster);
    if (!latest) {
      const lines = [
        `Temporal knows no run of a cluster named ${cluster}.`,
        `It forgets a run after a while. For older ones, see: firstboot history ${cluster}`,
      ];
      return { code: EXIT.unknown, json: { cluster, state: 'none' }, lines };
    }
    const { run } = latest;
    if (!latest.open) {
      // Only a run that was stopped is asked anything: which nodes it left cordoned.
      const stopped = !['COMPLETED', 'FAILED'].includes((await run.handle.describe()).status.name);
      const result = (): Promise<unknown> => resultOf(call, run);
      return ending(cluster, latest, stopped ? observing(call, temporal, run, result) : result());
    }
    if (!call.options.follow) return snapshot(call, temporal, cluster, latest);
    const interrupted = await isInterrupted(temporal, latest);
    await temporal.needWorker(run.workflowId);
    if (interrupted) call.out.note(`Following resumes the interrupted run ${run.workflowId}.`);
    return ending(cluster, latest, follow(call, temporal, cluster, run));
  });
}
