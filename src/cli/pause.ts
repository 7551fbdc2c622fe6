// `pause` and `continue`.
import type { LatestRun } from '../client.js';
import type { ClusterRun } from '../client/run.js';
import type { PauseState } from '../domain/approval.js';
import type { ApplyResult } from '../domain/results.js';
import { follow } from './runs/follow.js';
import { isInterrupted, observing } from './runs/open-run.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { loadCluster } from './session/target.js';
import { applyOutcome } from './terminal/result-view.js';

async function openRoll(temporal: Temporal, cluster: string): Promise<LatestRun> {
  const latest = await temporal.firstboot.latest(cluster);
  if (latest?.open && ['applyCluster', 'rollConfig', 'rebootCluster'].includes(latest.run.type)) return latest;
  throw new UsageError(`No roll or upgrade of ${cluster} is open.`, `See: firstboot status ${cluster}`);
}

export async function pause(call: Call): Promise<Outcome> {
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const { run } = await openRoll(temporal, cluster);
    await run.pause();
    return {
      json: { cluster, runId: run.runId, pause: 'requested' satisfies PauseState },
      lines: [
        'The run finishes the nodes that it has begun, and starts no other.',
        `Go on with: firstboot continue ${cluster}`,
      ],
    };
  });
}

export async function goOn(call: Call<{ follow?: boolean }>): Promise<Outcome> {
  const { cluster } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const latest = await openRoll(temporal, cluster);
    const { run } = latest;
    const unattended = await isInterrupted(temporal, latest);
    if (!unattended) await temporal.needWorker(run.workflowId);
    if ((await observing(call, temporal, run, () => run.pauseState())) === 'none')
      throw new UsageError(`The run of ${cluster} has not been asked to pause.`, `See: firstboot status ${cluster}`);
    await run.continue();
    await temporal.needWorker(run.workflowId);
    const json = { cluster, runId: run.runId, pause: 'none' satisfies PauseState };
    if (!unattended && !call.options.follow)
      return { json, lines: [`The run goes on. Follow it with: firstboot status ${cluster} --follow`] };
    const ending = follow(call, temporal, cluster, run as ClusterRun<ApplyResult>);
    if (run.type !== 'applyCluster') return { json: { ...json, result: await ending }, lines: ['The roll is done.'] };
    const { code, lines, json: result } = await applyOutcome(ending);
    return { code, lines, json: { ...json, result } };
  });
}
