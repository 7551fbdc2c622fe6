import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { execa } from 'execa';
import { freePort } from '../../src/adapters/free-port.js';
import { scratchFolders } from '../support/folders.js';
import { harness } from '../support/harness.js';
import { until } from '../support/until.js';
import { adopted, editByHand, verify } from '../workflows/verify/support.js';

interface Dashboard {
  panels: { title: string; targets: { expr: string }[] }[];
  templating: { list: { name: string; query: string }[] };
}

const dashboard: Dashboard = JSON.parse(readFileSync('deploy/grafana-dashboard.json', 'utf8'));
const folder = scratchFolders()();
let workerAddress: string;
let address: string;
let stop = async (): Promise<unknown> => undefined;
const { lab, service } = harness(async () => {
  workerAddress = `127.0.0.1:${await freePort()}`;
  return { workerEnv: { FIRSTBOOT_METRICS_ADDRESS: workerAddress } };
});

async function ask(path: string, parameters: Record<string, string>) {
  const response = await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters).toString()}`);
  const { data, error } = JSON.parse(await response.text());
  if (error) throw new Error(error);
  return data;
}

/** What a panel shows: each series by its labels' values. `later` moves the clock that the query reads. */
async function shown(title: string, cluster = '.*', later = 0): Promise<Record<string, number>> {
  const targets = dashboard.panels.find((panel) => panel.title === title)!.targets;
  expect(targets).toHaveLength(1);
  const query = targets[0]!.expr.replaceAll('$cluster', cluster).replaceAll('time()', `(time() + ${later})`);
  const result: { metric: Record<string, string>; value: [number, string] }[] = (await ask('query', { query })).result;
  return Object.fromEntries(
    result.map(({ metric: { __name__, ...labels }, value }) => [Object.values(labels).join(' '), Number(value[1])]),
  );
}

let good: string;
let drifted: string;

beforeAll(async () => {
  const backup = { to: join(folder, 'backups') };
  const labs = await Promise.all([lab({ running: true, spec: { backup } }), lab({ running: true })].map(adopted));
  [good, drifted] = labs.map(({ name }) => name) as [string, string];
  await service.run('backupCluster', labs[0]!.spec);
  labs[1]!.machine('cp1').editConfig(editByHand);
  for (const it of labs) await verify(it);

  const config = readFileSync('deploy/compose/prometheus.yml', 'utf8');
  writeFileSync(join(folder, 'prometheus.yml'), config.replace('worker:9464', workerAddress).replaceAll('30s', '1s'));
  copyFileSync('deploy/alerts.yml', join(folder, 'alerts.yml'));
  address = `127.0.0.1:${await freePort()}`;
  const flags = ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`];
  const prometheus = execa('prometheus', flags, { cwd: folder, reject: false });
  stop = () => (prometheus.kill(), prometheus);
  await until(async () => Object.keys(await shown('Alerts')).some((alert) => alert.includes(drifted)));
}, 400_000);
afterAll(() => stop());

test('every panel shows what the worker found', async () => {
  const number = expect.any(Number);
  const panels = await Promise.all(dashboard.panels.map(async ({ title }) => [title, await shown(title)] as const));
  const all = Object.fromEntries(panels);
  expect(all).toEqual({
    Healthy: { '': 1 },
    Degraded: { '': 1 },
    Unknown: { '': 0 },
    Changing: { '': 0 },
    Workers: { '': 1 },
    State: { [good]: 1, [drifted]: 3 },
    'Checks that did not pass': { [`config ${drifted} fail`]: 1 },
    Alerts: expect.objectContaining({ [`FirstbootClusterDegraded pending ${drifted} critical`]: 1 }),
    'Since the last verify': { [good]: number, [drifted]: number },
    'Since the last backup': { [good]: number },
    'Until a certificate expires': expect.objectContaining({ [`${good} kubeconfig`]: number }),
    'Size of the newest backup': { [good]: number },
    'Undelivered alerts': { [good]: 0, [drifted]: 0 },
  });
  expect(all['Since the last backup']![good]).toBeLessThan(600);
  expect(all['Size of the newest backup']![good]).toBeGreaterThan(0);
  expect(all['Until a certificate expires']![`${good} kubeconfig`]! / 86_400).toBeCloseTo(99, 0);
});

test('a cluster whose verify is over an hour old is unknown, and not healthy', async () => {
  expect(await shown('Healthy', '.*', 3600)).toEqual({ '': 0 });
  expect(await shown('Unknown', '.*', 3600)).toEqual({ '': 2 });
  expect(await shown('State', '.*', 3600)).toEqual({ [good]: 0, [drifted]: 0 });
});

test('the variable lists the clusters, and narrows every panel to one', async () => {
  const { query } = dashboard.templating.list.find(({ name }) => name === 'cluster')!;
  const [, metric, label] = /^label_values\((\w+), (\w+)\)$/.exec(query)!;
  expect(await ask(`label/${label}/values`, { 'match[]': metric! })).toEqual([good, drifted].sort());
  for (const { title } of dashboard.panels) expect(Object.keys(await shown(title, good)).join()).not.toContain(drifted);
  expect(await shown('Degraded', good)).toEqual({ '': 0 });
});
