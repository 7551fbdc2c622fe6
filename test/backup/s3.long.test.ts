import { ListMultipartUploadsCommand, paginateListObjectsV2, PutObjectCommand } from '@aws-sdk/client-s3';
import { afterAll, expect, jest, test } from '@jest/globals';
import { mapBounded } from '../../src/adapters/each.js';
import { failureOf, harness } from '../support/harness.js';
import type { Lab } from '../support/lab.js';
import { until } from '../support/until.js';
import { adopted } from '../workflows/verify/support.js';
import { BUCKET, type S3Server, startS3 } from './s3-server.js';
import { addConfigMap, backUp, backupsOf, configMaps, loseEtcd, restore } from './support.js';

jest.setTimeout(600_000);

let s3: S3Server;
const { lab, ownService } = harness(async () => ({ workerEnv: (s3 = await startS3()).env }));
afterAll(() => s3?.stop());

/** Larger than two parts of an upload. */
const LARGE = 20 * 2 ** 20;

async function s3Lab(on?: Lab['service']): Promise<Lab> {
  const backup = { to: `s3://${BUCKET}/talos/`, endpoint: s3.endpoint, keep: { last: 1, daily: 0, weekly: 0 } };
  const it = await adopted(lab({ running: true, spec: { backup } }, on));
  it.sim.etcd(it.node('cp1').address).dbSize = LARGE;
  return it;
}

async function keysUnder(Prefix: string): Promise<string[]> {
  const keys: string[] = [];
  for await (const page of paginateListObjectsV2({ client: s3.client }, { Bucket: BUCKET, Prefix }))
    keys.push(...(page.Contents ?? []).map(({ Key = '' }) => Key.slice(Prefix.length)));
  return keys;
}

async function uploadsOf(it: Lab): Promise<unknown[]> {
  const { Uploads = [] } = await s3.client.send(new ListMultipartUploadsCommand({ Bucket: BUCKET }));
  return Uploads.filter(({ Key }) => Key?.includes(it.name));
}

test('a backup goes up in parts, is found behind a full page of other objects, is pruned alone, and restores', async () => {
  const it = await s3Lab();
  const prefix = `talos/${it.name}/`;
  const others = [
    ...Array.from({ length: 1001 }, (_, n) => `${prefix}0-${n}`),
    `talos/${it.name}-2/20200101T000000Z-00000000.json`,
  ];
  await mapBounded(others, 4, (Key) => s3.client.send(new PutObjectCommand({ Bucket: BUCKET, Key, Body: 'x' })));
  const first = await backUp(it);
  addConfigMap(it, 'before');
  const { backup, pruned, location } = await backUp(it);
  expect([pruned, location]).toEqual([[first.backup.id], `s3://${BUCKET}/talos/${it.name}`]);
  expect((await keysUnder(prefix)).slice(1001)).toEqual([`${backup.id}.json`, `${backup.id}.snapshot.age`]);
  expect(await keysUnder(`talos/${it.name}-2/`)).toHaveLength(1);

  await loseEtcd(it);
  await restore(it);
  expect(configMaps(it)).toEqual(['before']);
});

test('a snapshot that turns out wrong at its end, or whose worker is killed, is never listed and leaves no parts', async () => {
  const it = await s3Lab(await ownService({ workerEnv: s3.env }));
  it.machine('cp1').setFaults({ snapshot: 'corrupt' });
  expect((await failureOf(backUp(it))).type).toBe('BackupFailed');
  expect([await keysUnder(`talos/${it.name}/`), await uploadsOf(it)]).toEqual([[], []]);

  it.machine('cp1').setFaults({ snapshot: undefined });
  const hang = jest.fn(() => 'hang' as const);
  it.sim.intercept({ method: 'EtcdSnapshot', times: 1, after: hang });
  const taking = backUp(it);
  // A worker that is killed before the stream's end would leave the hang to its replacement.
  await until(async () => hang.mock.calls.length > 0 && (await uploadsOf(it)).length > 0);
  await it.service.replaceWorker();
  const { backup } = await taking;
  expect([(await backupsOf(it)).backups, await uploadsOf(it)]).toMatchObject([[{ id: backup.id }], []]);
});

test('a refused bucket or login is BackupFailed with its cause, and the older backup stays', async () => {
  const it = await s3Lab();
  const { backup } = await backUp(it);
  const missing = { backup: { ...it.spec.backup, to: 's3://no-such-bucket' } };
  expect((await failureOf(backUp(it, missing))).message).toMatch(/^BackupFailed: .*the bucket does not exist/);

  const refused = await ownService({
    env: { FIRSTBOOT_HOME: it.service.home },
    workerEnv: { ...s3.env, AWS_SECRET_ACCESS_KEY: 'wrong' },
  });
  expect((await failureOf(refused.run('backupCluster', it.spec))).message).toMatch(
    /^BackupFailed: .*secret access key is wrong/,
  );
  expect((await backupsOf(it, { check: 'latest' })).checked).toEqual(backup);
  expect(it.service.log()).not.toContain(s3.env['AWS_SECRET_ACCESS_KEY']);
});
