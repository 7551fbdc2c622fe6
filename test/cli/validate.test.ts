import { existsSync, readdirSync } from 'node:fs';
import { expect, jest, test } from '@jest/globals';
import { stringify } from 'yaml';
import { cluster, node, sharedBundle } from '../prepare/support.js';
import { clis } from '../support/cli.js';
import { clusterConfigs } from '../support/configs.js';
import { gates } from './gate.js';

jest.setTimeout(300_000);
const newCli = clis();
const newGate = gates();

test('validate runs the config rules with no store, server, network or secret, and says what it left out', async () => {
  const gate = await newGate();
  const url = `http://${gate.address}`;
  const cli = newCli({ VAULT_ADDR: url, TEMPORAL_ADDRESS: gate.address, https_proxy: url });
  const file = cluster({
    secrets: 'not-checked-out.yaml',
    mesh: { type: 'wireguard' },
    cni: { chart: 'toynet', repo: url, version: '1.0.0' },
    nodes: [node('cp1'), node('w1', { configDigest: 'a'.repeat(64) })],
  });
  cli.write('cluster.yaml', stringify({ ...file, mesh: undefined }));
  const valid = await cli.run(['validate', '--json']);
  expect([valid.code, valid.json()]).toMatchObject([
    0,
    {
      nodes: ['cp1'],
      unchecked: ['config of w1', 'CNI manifest', 'secrets bundle'].map((it) => expect.stringContaining(it)),
    },
  ]);

  const patches = [{ machine: { files: [{ path: '/etc/a', op: 'create', content: 'hunter2', permissions: 420 }] } }];
  cli.write('cluster.yaml', stringify({ ...file, patches, nodes: [node('cp1')] }));
  const refused = await cli.run(['validate']);
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/InvalidConfig: The config of cp1 .*patches\[0\]/),
  });
  expect([gate.connections, existsSync(cli.env.FIRSTBOOT_HOME!), readdirSync(cli.folder)]).toEqual([
    0,
    false,
    ['cluster.yaml'],
  ]);
});

test('prepare --check exits 2 while the lock file is missing or behind, and writes nothing', async () => {
  const cli = newCli();
  const secrets = await sharedBundle();
  const config = clusterConfigs({ endpoint: '192.0.2.11', secrets }).config({ role: 'controlplane' });
  cli.write('secrets.yaml', secrets);
  cli.write('cp1.yaml', config);
  cli.write(
    'cluster.yaml',
    stringify({ cluster: 'lab', secrets: 'secrets.yaml', nodes: [node('cp1', { config: 'cp1.yaml' })] }),
  );
  expect(await cli.run(['prepare', '--check'])).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('does not exist'),
  });
  await cli.run(['prepare']);
  expect((await cli.run(['prepare', '--check'])).code).toBe(0);

  const written = () => [cli.read('cluster.lock.json'), readdirSync(cli.env.FIRSTBOOT_HOME!, { recursive: true })];
  const before = written();
  cli.write('cp1.yaml', `${config}# edited\n`);
  expect(await cli.run(['prepare', '--check'])).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('is out of date in: node cp1.'),
  });
  expect(written()).toEqual(before);
});
