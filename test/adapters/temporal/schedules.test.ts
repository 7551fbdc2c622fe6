import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { scheduledClusters } from '../../../src/adapters/temporal/schedule-slots.js';
import {
  deleteSchedules,
  pauseSchedules,
  type ScheduleChange,
  scheduleChanges,
  scheduleCluster,
  updateSchedules,
} from '../../../src/adapters/temporal/schedules.js';
import { toMs } from '../../../src/domain/duration.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { harness } from '../../support/harness.js';
import { until } from '../../support/until.js';

const { service } = harness();
const node = { name: 'cp1', role: 'controlplane', address: '127.0.0.1', configDigest: 'a'.repeat(64) };
const queue = `unserved-${randomUUID()}`;
const specOf = (cluster: string, fields: object = {}) => parseSpec({ cluster, nodes: [node], ...fields });
const brief = (changes: ScheduleChange[]) => changes.map(({ id, action }) => `${action} ${id}`);

test.each([true, false])("a cluster leaves its namesake's schedules alone (applied: %s)", async (applied) => {
  const { client } = service;
  const cluster = `lab-${randomUUID()}`;
  const first = specOf(cluster, { store: { prefix: 'east' }, backup: {} });
  const second = specOf(cluster);
  const ofFirst = ['verify', 'renew', 'backup'].map((job) => `${job}/${cluster}`);
  const ofSecond = (action: string) =>
    ['verify', 'renew'].map((job) => `${action} ${job}/${cluster}@secret/talos/${cluster}`);
  const definitions = () =>
    Promise.all(ofFirst.map((id) => client.schedule.getHandle(id).describe())).then((all) =>
      all.map(({ action, spec, state }) => [action.args, spec.intervals, state.paused]),
    );
  await scheduleCluster(client, { spec: first, applied }, queue);
  const before = await definitions();

  expect(await updateSchedules(client, second, queue)).toEqual([]);
  expect(await deleteSchedules(client, second)).toEqual([]);
  expect(brief(await scheduleCluster(client, { spec: second, applied }, queue, toMs('5m')))).toEqual(
    ofSecond('created'),
  );
  expect(brief(await pauseSchedules(client, second))).toEqual(ofSecond('paused'));
  await until(async () => (await scheduledClusters(client, cluster)).length === 2);
  expect(await definitions()).toEqual(before);

  expect(brief(await deleteSchedules(client, first))).toEqual(ofFirst.map((id) => `deleted ${id}`));
  expect(brief(await updateSchedules(client, second, queue))).toEqual(ofSecond('updated'));
  expect(brief(await deleteSchedules(client, second))).toEqual(ofSecond('deleted'));
});

test('the changes that a spec would make to schedules are told beforehand, and none once they are made', async () => {
  const { client } = service;
  const cluster = `lab-${randomUUID()}`;
  const spec = specOf(cluster, { backup: { every: '6h' } });
  const told = async (next: typeof spec) => brief(await scheduleChanges(client, next, queue));
  expect(await told(spec)).toEqual([]);
  await scheduleCluster(client, { spec, applied: true }, queue);
  expect(await told(spec)).toEqual([]);

  const ingress = {
    caddyAdmin: 'http://127.0.0.1:1',
    routes: [{ host: 'app.example.com', nodePort: 30_080, tls: 'off' }],
  };
  const next = specOf(cluster, { ingress, backup: { every: '2h' } });
  expect(await told(specOf(cluster))).toEqual([`deleted backup/${cluster}`]);
  expect(await told(next)).toEqual([`created ingress/${cluster}`, `updated backup/${cluster}`]);
  await updateSchedules(client, next, queue);
  expect(await told(next)).toEqual([]);
  await deleteSchedules(client, next);
});
