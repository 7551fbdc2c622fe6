import { expect, test } from '@jest/globals';
import { validityOf } from '../../../src/adapters/credentials/certificates.js';
import { type Kubeconfig, parseKubeconfig } from '../../../src/adapters/credentials/kubeconfig.js';
import { toMs } from '../../../src/domain/duration.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { PROGRESS_SIGNAL } from '../../../src/domain/status.js';
import { INTERVAL_MEMO } from '../../../src/domain/verify/lifetimes.js';
import {
  deleteSchedules,
  pauseSchedules,
  resumeSchedules,
  scheduleCluster,
} from '../../../src/adapters/temporal/schedules.js';
import type { Lab } from '../../support/lab.js';
import { until } from '../../support/until.js';
import { lab, service } from './shared.js';
import { adopted, agedKubeconfig } from './support.js';
import { recordPrepared } from '../../../src/adapters/store/prepared.js';

/** Stores a kubeconfig that is due, and returns the way to wait for its nth renewal, which gives the new expiry. */
async function storeDue(it: Lab, key: string): Promise<(nth: number) => Promise<number>> {
  await it.put(key, { kubeconfig: agedKubeconfig(it, 80) });
  const { version } = await it.get(key);
  return (nth) =>
    until(async () => {
      const read = await service.store.read(it.path(key), version + nth);
      if (read.state !== 'present') return 0;
      return validityOf((parseKubeconfig(String(read.fields['kubeconfig'])) as Kubeconfig).client).notAfter;
    });
}

/** Its control plane mints kubeconfigs that last 15 s. One that a slow machine lets expire unused is minted again. */
async function shortLived(): Promise<Lab> {
  const configs = { patch: { cluster: { adminKubeconfig: { certLifetime: '15s' } } } };
  return adopted(lab({ running: true, configs }));
}

test.concurrent('an hourly schedule keeps a kubeconfig of seconds renewed, through new pins and a pause', async () => {
  const it = await shortLived();
  const { client, taskQueue } = service;
  const schedule = client.schedule.getHandle(`renew/${it.name}`);
  const renewal = await storeDue(it, 'kubeconfig');
  try {
    await scheduleCluster(client, { spec: parseSpec(it.spec), applied: false }, taskQueue, toMs('1h'));
    expect((await renewal(2)) - (await renewal(1))).toBeGreaterThanOrEqual(10_000);

    await recordPrepared(service.store, parseSpec({ ...it.spec, kubeconfig: { key: 'moved' } }));
    const renewalOfMoved = await storeDue(it, 'moved');
    await scheduleCluster(
      client,
      { spec: parseSpec({ ...it.spec, kubeconfig: { key: 'moved' } }), applied: false },
      taskQueue,
    );
    await renewalOfMoved(1);

    await pauseSchedules(client, it.spec);
    await until(async () => (await schedule.describe()).info.runningActions.length === 0);
    const renewalOnResuming = await storeDue(it, 'moved');
    expect(await resumeSchedules(client, it.spec)).toEqual(
      ['verify', 'renew'].map((job) => ({
        id: `${job}/${it.name}`,
        action: 'resumed',
        everyMs: toMs('1h'),
        paused: false,
      })),
    );
    await renewalOnResuming(1);
    const { state, info } = await schedule.describe();
    expect(state.paused).toBe(false);

    await deleteSchedules(client, it.spec);
    const run = client.workflow.getHandle(info.recentActions.at(-1)!.action.workflow.workflowId);
    await until(async () => (await run.describe()).status.name !== 'RUNNING');
  } finally {
    await deleteSchedules(client, it.spec);
  }
});

test.concurrent('a renewal that stays on goes on in a new run once its history is long', async () => {
  const it = await shortLived();
  const { client, taskQueue } = service;
  const renewal = await storeDue(it, 'kubeconfig');
  // The next start of a schedule with this interval is centuries away.
  const memo = { [INTERVAL_MEMO]: 1e13 };
  const run = await client.workflow.start('renewCredentials', {
    taskQueue,
    workflowId: it.name,
    args: [it.spec],
    memo,
  });
  try {
    await renewal(1);
    // The server suggests a new run at 4 MiB of history.
    for (let sent = 0; sent < 3; sent += 1) await run.signal(PROGRESS_SIGNAL, 'x'.repeat(1_500_000));
    await until(async () => (await run.describe()).runId !== run.firstExecutionRunId);

    const first = await client.workflow.getHandle(it.name, run.firstExecutionRunId).describe();
    expect([first.status.name, (await run.describe()).memo]).toEqual(['CONTINUED_AS_NEW', memo]);
    await service.statusWhen(it.name, ({ waitingFor }) => waitingFor?.startsWith('the next renewal'));
  } finally {
    await run.terminate();
  }
});
