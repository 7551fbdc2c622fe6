import { execFileSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { freePort } from '../../src/adapters/free-port.js';
import { startService } from '../../src/adapters/process/run.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { scratchFolders } from '../support/folders.js';
import { harness } from '../support/harness.js';
import { until } from '../support/until.js';
import { backUp, offlineKey } from './support.js';

const { lab } = harness();
const scratch = scratchFolders();

test('a real etcd opens the stored snapshot of a real etcd, and has the key', async () => {
  const folder = scratch();
  const etcd = realpathSync(await ensureProgram('etcd'));
  const env = { ETCD_UNSUPPORTED_ARCH: process.arch };
  const [client, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const member = (data: string): string[] => [
    `--data-dir=${join(folder, data)}`,
    `--initial-advertise-peer-urls=${peer}`,
    `--initial-cluster=default=${peer}`,
  ];
  const etcdctl = (...words: string[]): string =>
    execFileSync(join(dirname(etcd), 'etcdctl'), [`--endpoints=${client}`, ...words], {
      env,
      encoding: 'utf8',
      stdio: 'pipe',
    });
  async function withEtcd<T>(data: string, use: () => T): Promise<T> {
    const listeners = [
      `--listen-client-urls=${client}`,
      `--advertise-client-urls=${client}`,
      `--listen-peer-urls=${peer}`,
    ];
    const server = startService(etcd, [...member(data), ...listeners], env);
    try {
      return await until(use);
    } finally {
      process.kill(server.pid!, 'SIGKILL');
      await server.ended;
    }
  }

  const [served, opened] = [join(folder, 'served.db'), join(folder, 'opened.db')];
  await withEtcd(
    'first',
    () => etcdctl('put', '/registry/configmaps/default/kept', 'its value') && etcdctl('snapshot', 'save', served),
  );
  const key = offlineKey(folder);
  const it = await lab({ running: true, spec: { backup: { recipients: [key.recipient] } } });
  it.sim.etcd(it.node('cp1').address).snapshotFile = served;
  const { location, backup } = await backUp(it);

  execFileSync('age', [
    '--decrypt',
    '--identity',
    key.file,
    '--output',
    opened,
    join(location, `${backup.id}.snapshot.age`),
  ]);
  etcdctl('snapshot', 'restore', opened, ...member('second'));
  const value = await withEtcd('second', () =>
    etcdctl('get', '--print-value-only', '/registry/configmaps/default/kept'),
  );
  expect(value).toBe('its value\n');
}, 300_000);
