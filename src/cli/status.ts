import { lockId, type RunStatus } from '../domain/status.js';
import { type Call, EXIT, type Line, type Outcome } from './session/call.js';
import { RunFailure } from './session/failure.js';
import { attend, findHolder, type Holder, isPaused, observe } from './runs/lock-holder.js';
import { resultOf, statusOf } from './runs/runs.js';
import { statusLines } from './terminal/status-view.js';
import { loadCluster } from './session/target.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import { paint, problemLines } from './terminal/text.js';

const QUERY_ATTEMPTS = 3;

function identify(cluster: string, { description }: Holder): Record<string, string> {
  return {
    cluster,
    workflow: description.type,
    runId: description.runId,
    startedAt: description.startTime.toISOString(),
  };
}

async function ending(cluster: string, holder: Holder, result: Promise<unknown>): Promise<Outcome> {
  const run = identify(cluster, holder);
  const title = `${cluster}: the ${run['workflow']} run of ${run['startedAt']} `;
  try {
    return {
      json: { ...run, state: 'succeeded', result: await result },
      lines: [[title, paint('green', 'succeeded'), '.']],
    };
  } catch (error) {
    if (!(error instanceof RunFailure)) throw error;
    const { problems } = error;
    const state = problems[0]?.type === 'Cancelled' ? 'cancelled' : 'failed';
    const lines = [[title, paint('red', state === 'failed' ? state : 'was cancelled'), '.'], ...problemLines(problems)];
    return { code: EXIT.failed, json: { ...run, state, problems }, lines };
  }
}

async function snapshot(call: Call, temporal: Temporal, cluster: string, holder: Holder): Promise<Outcome> {
  const paused = await isPaused(temporal, holder);
  if (paused) await observe(call, temporal);
  const answerable = paused || (await temporal.hasWorker()) !== false;
  let status: RunStatus | undefined;
  for (let attempt = 0; answerable && !status && attempt < QUERY_ATTEMPTS; attempt += 1)
    status = await statusOf(temporal, holder.handle);
  const lines: Line[] = status
    ? statusLines(status, Date.now())
    : [`${cluster}: a ${holder.description.type} run is open, and no worker answers for it.`];
  if (paused)
    lines.push(
      '',
      paint('yellow', 'It was interrupted, and is paused where this shows.'),
      `Resume it with firstboot up, or stop it with: firstboot cancel ${cluster}`,
    );
  else if (!status) lines.push('Start one with: firstboot worker');
  return {
    code: status ? EXIT.done : EXIT.unknown,
    json: { ...identify(cluster, holder), state: paused ? 'paused' : 'running', status },
    lines,
  };
}

export async function status(call: Call<{ follow?: boolean }>): Promise<Outcome> {
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const holder = await findHolder(temporal, cluster);
    if (!holder) {
      const lines = [
        `Temporal knows no run of a cluster named ${cluster}.`,
        `It forgets a run after a while. For older ones, see: firstboot history ${cluster}`,
      ];
      return { code: EXIT.unknown, json: { cluster, state: 'none' }, lines };
    }
    if (!holder.running) return ending(cluster, holder, resultOf(call, holder.handle));
    if (!call.options.follow) return snapshot(call, temporal, cluster, holder);
    if (await isPaused(temporal, holder)) call.out.note(`Following resumes the interrupted run ${lockId(cluster)}.`);
    await temporal.needWorker(lockId(cluster));
    return ending(cluster, holder, attend(call, temporal, cluster, holder.handle));
  });
}
