import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, jest, test } from '@jest/globals';
import { clis } from '../support/cli.js';
import { harness } from '../support/harness.js';
import { startVault, type TestVault } from '../support/vault.js';
import { type Site, sites } from './site.js';

jest.setTimeout(400_000);
const newCli = clis();
const newSite = sites();
let vault: TestVault;
const { service, lab } = harness(async () => ({ env: (vault = await startVault()).env() }));
afterAll(() => vault.stop());

function expectOneFirstBoot({ sim, nodes }: Site): void {
  expect(sim.journal.acceptedApplies.map(({ machine }) => machine).sort()).toEqual(
    nodes.map(({ address }) => address).sort(),
  );
  expect([sim.journal.acceptedBootstraps.length, sim.clustersFormed]).toEqual([1, 1]);
}

test('five nodes in a file as Windows saves it become a healthy cluster, with nothing else running', async () => {
  const site = await newSite({ controlPlanes: 3, workers: 2 });
  const { cli } = site;
  await cli.run(['prepare']);
  const cleanLock = cli.read('cluster.lock.json');
  cli.write('cluster.yaml', Buffer.from(`\ufeff${site.yaml.replaceAll('\n', '\r\n')}`, 'utf16le'));

  const { code, stdout, stderr } = await cli.run(['up', 'cluster.yaml', '--yes']);
  expect({ code, stderr }).toMatchObject({ code: 0 });
  expectOneFirstBoot(site);
  expect(cli.read('cluster.lock.json')).toBe(cleanLock);
  expect(stdout).toContain(`${site.name} is healthy: 5 nodes`);
  expect(stdout).toContain('firstboot kubeconfig cluster.yaml');
  expect(stderr).toMatch(/Temporal web UI: http:\/\/127\.0\.0\.1:\d+/);
  expect(stdout).toContain('Configured cp1, cp2, cp3, w1, w2.');
  expect(stderr).toMatch(new RegExp(`^\\[\\w+\\] ${site.name}: done$`, 'm'));
  expect(stderr).not.toMatch(/"level"/);
  expect(stderr).not.toContain('\u001b');
  expect(cli.services()).toEqual([]);
  const log = join(cli.env.FIRSTBOOT_HOME!, 'temporal', 'worker.log');
  expect(readFileSync(log, 'utf8')).toContain('Worker ready');
  expect(statSync(log).mode & 0o777).toBe(0o600);
});

test('on an outside Temporal and Vault, plan, up, status and history agree, and nothing is kept locally', async () => {
  const site = await newSite({ controlPlanes: 3, workers: 2, env: service.env });
  const { cli } = site;
  const before = await cli.run(['plan']);
  expect(before.code).toBe(2);
  expect(before.stdout).toMatch(
    new RegExp(
      `^w1 +${site.address('w1')} +worker +${site.sim.machine(site.address('w1')).mac} +install +/dev/sda`,
      'm',
    ),
  );
  expect(site.sim.journal.changing).toEqual([]);

  expect(await site.up('cluster.lock.json')).toMatchObject({ healthy: true, bootstrap: 'performed' });
  expectOneFirstBoot(site);
  const [after, status, history] = await Promise.all(
    [
      ['plan', 'cluster.lock.json'],
      ['status', site.name],
      ['history', '--output', 'audit.json'],
    ].map((args) => cli.run([...args, '--json'])),
  );
  expect([after!.code, after!.json().bootstrap.action]).toEqual([0, 'none']);
  expect(status!.json()).toMatchObject({ state: 'succeeded', workflow: 'applyCluster', result: { healthy: true } });
  expect(history!.json().records).toMatchObject([
    {
      runId: status!.json().runId,
      startedBy: `${userInfo().username}@${hostname()}`,
      outcome: 'succeeded',
      notes: { bootstrap: 'performed' },
    },
  ]);
  expect(JSON.parse(cli.read('audit.json'))).toEqual(history!.json());
  expect(['store', 'temporal'].filter((name) => existsSync(join(service.home, name)))).toEqual([]);
});

test('on a terminal up asks, takes no for an answer, and installs only the machine that was approved', async () => {
  const site = await newSite({ env: service.env });
  const { cli, sim } = site;
  const answer = async (text: string, meanwhile?: () => unknown) => {
    const up = cli.startOnTerminal(['up']);
    await up.shows(/erase 1 disk[^]*Go ahead\? \[y\/N\]/);
    await meanwhile?.();
    up.type(text);
    return up.ended;
  };
  expect(await answer('\n')).toMatchObject({ code: 1, stdout: expect.stringContaining('not approved') });

  const swapped = await answer('y\n', () => {
    sim.machine(site.address('cp1')).powerOff();
    return sim.addMachine({ address: site.address('cp1'), uuid: randomUUID(), disks: [{ name: 'sda' }] });
  });
  expect(swapped).toMatchObject({ code: 1, stdout: expect.stringContaining('WrongMachine') });
  expect(sim.journal.changing).toEqual([]);

  const { code, stdout } = await answer('Yes\n');
  expect(code).toBe(0);
  expect(stdout).toMatch(/ {2}cp1 .*controlplane[^]+applyCluster .*done[^]+Configured cp1\./);
  expect(sim.clustersFormed).toBe(1);
});

test('a plan with a problem is exit code 2, and up stops at it', async () => {
  const { cli, sim } = await newSite({ env: service.env, file: { installDisk: '/dev/vda' } });
  const plan = await cli.run(['plan']);
  expect(plan).toMatchObject({ code: 2, stdout: expect.stringMatching(/InstallDiskProblem: cp1 .*\/dev\/vda/) });
  const up = await cli.run(['up', 'cluster.lock.json', '--yes', '--json']);
  expect([up.code, up.json().error.type]).toEqual([1, 'InstallDiskProblem']);
  expect(sim.journal.changing).toEqual([]);
});

test("a user who has set the worker's Temporal and not its store is told so", async () => {
  const { cli, name } = await newSite({ env: { ...service.env, VAULT_ADDR: undefined } });
  const nodes = [{ name: 'cp1', role: 'controlplane', address: '127.0.0.9', configDigest: '0'.repeat(64) }];
  cli.write('cluster.lock.json', JSON.stringify({ cluster: name, nodes }));
  expect(await cli.run(['plan', 'cluster.lock.json'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/local files.*VAULT_ADDR.*SpecNotPrepared/s),
  });
});

test('with no worker polling, a command says so, and waits until it is stopped or its patience ends', async () => {
  const { cli } = await newSite({ env: { ...service.env, FIRSTBOOT_TASK_QUEUE: `nobody-${randomUUID()}` } });
  const plan = cli.start(['plan', '--json'], { env: { FIRSTBOOT_WORKER_WAIT: '1h' } });
  await plan.shows(/No worker is polling the task queue nobody-.*firstboot worker/);
  const stopped = await plan.signal('SIGINT');
  expect([stopped.code, stopped.json().error.type]).toEqual([130, 'Interrupted']);
  expect(await cli.run(['verify'], { env: { FIRSTBOOT_WORKER_WAIT: '1s' } })).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/TemporalUnavailable: No worker .* has answered for 1s.*firstboot doctor/),
  });
});

test('a lost cluster is rebuilt only after retire, which needs its name', async () => {
  const site = await newSite({ env: service.env });
  const { cli, sim } = site;
  await site.up();
  const machine = sim.machine(site.address('cp1'));
  machine.wipe();
  await sim.until(() => machine.stage === 'maintenance');
  const [lost, unasked, misnamed] = await Promise.all(
    [['up', '--yes'], ['retire'], ['retire', '--reason', 'x', '--confirm', 'other']].map((args) => cli.run(args)),
  );
  expect(lost).toMatchObject({ code: 1, stderr: expect.stringContaining('ClusterLost') });
  expect(unasked).toMatchObject({ code: 1, stderr: expect.stringContaining(`--confirm ${site.name}`) });
  expect(misnamed).toMatchObject({ code: 1, stderr: expect.stringContaining("not the cluster's name") });

  const retire = cli.startOnTerminal(['retire', '--reason', 'disks replaced']);
  await retire.shows(/at generation 1[^]*Type the cluster's name/);
  retire.type(`${site.name}\n`);
  expect(await retire.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('generation 2') });
  expect(await site.up()).toMatchObject({ bootstrap: 'performed' });
  expect((await cli.run(['history'])).stdout).toMatch(
    /applyCluster.*\n.*retireBootstrap +succeeded.*reason: disks replaced\n.*applyCluster/,
  );
});

test('config shows a stored config whose list is indented as only Talos takes it', async () => {
  const it = await lab();
  const document = 'apiVersion: v1alpha1\nkind: ExtensionServiceConfig\nname: ups\nenvironment: [\nA=1\n]\n';
  await it.pin('cp1', `${it.config('cp1')}---\n${document}`);
  const cli = newCli(service.env);
  cli.write('spec.json', JSON.stringify(it.spec));
  const { stdout } = await cli.run(['config', 'cp1', 'spec.json']);
  expect(stdout).toMatch(/^machine:$[^]+^kind: ExtensionServiceConfig$/m);
});
