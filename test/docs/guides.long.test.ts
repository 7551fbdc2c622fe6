// The guides' own commands, against simulated machines. The tests of a describe block follow one cluster, in order.
import { randomUUID } from 'node:crypto';
import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, jest, test } from '@jest/globals';
import { parse, parseAllDocuments } from 'yaml';
import { type Simulator, startSimulator } from '../../src/simulator/simulator.js';
import { freshRange } from '../support/addresses.js';
import { clis } from '../support/cli.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { startPrivateTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';
import { startVault } from '../support/vault.js';
import { webhooks } from '../workflows/verify/support.js';
import { blocksOf, Reader } from './reader.js';

jest.setTimeout(600_000);
const newCli = clis();
const newWebhook = webhooks();
const scratch = scratchFolders();
const endings: (() => Promise<unknown>)[] = [];
afterAll(async () => {
  for (const end of endings.toReversed()) await end();
});

const NOT_RUN = {
  'compose.md#First start': 'It needs Docker.',
  'maintenance.md#Add a gate': 'It needs VolSync.',
  'maintenance.md#Keep to a window': 'It would wait until Sunday.',
  'backup.md#Without firstboot': 'It has no command of firstboot.',
};

test('every section of a guide that has commands is followed here', () => {
  const source = readFileSync('test/docs/guides.long.test.ts', 'utf8');
  const sections = readdirSync('docs/guides')
    .flatMap(blocksOf)
    .map(({ section }) => section);
  const missed = sections.filter((section) => !new RegExp(`(follow\\(|\\[)\\s*'${section}'`).test(source));
  expect([...new Set(missed)].sort()).toEqual(Object.keys(NOT_RUN).sort());
});

function newPlace(cluster = 'lab') {
  const range = freshRange();
  const own = { '192.0.2.': range.at(1).replace(/1$/, '') };
  const newReader = (): Reader => {
    const reader = new Reader(newCli(), cluster, own);
    endings.push(() => reader.stop());
    return reader;
  };
  const simulate = async (options: Parameters<typeof startSimulator>[0]): Promise<Simulator> => {
    const sim = await startSimulator(options);
    endings.push(() => sim.stop());
    return sim;
  };
  return { at: range.at, newReader, simulate };
}

describe('one person', () => {
  const { at, newReader, simulate } = newPlace();
  const reader = newReader();
  let sim: Simulator;
  beforeAll(async () => {
    sim = await simulate({ machines: [11, 12, 13, 21, 22].map((n) => ({ address: at(n) })) });
  });

  test('boots a first cluster', async () => {
    await reader.follow('first-cluster.md#Write the file');
    expect(await reader.follow('first-cluster.md#Bring it up')).toContain('lab is healthy: 4 nodes');
    expect((await reader.follow('first-cluster.md#Use it')).match(/^\w+ +Ready /gm)).toHaveLength(4);
    await reader.follow('first-cluster.md#Keep the keys');
    expect(reader.cli.read('lab.age')).toMatch(/^age-encryption/);
    expect(sim.clustersFormed).toBe(1);
  });

  test('keeps it checked', async () => {
    const webhook = await newWebhook();
    expect(await reader.follow('monitor.md#Schedule the checks')).toMatch(/verify\/lab +15m +created/);
    await reader.follow('monitor.md#Get alerts', webhook.url);
    expect(await reader.follow('monitor.md#See the fleet')).toMatch(/^lab +healthy +4 +v1\.12\.\d+ +v1\.34\.3 /m);
  });

  test('changes a config, and adds a node', async () => {
    const changed = (): number => [11, 12, 13, 21].filter((n) => sim.machine(at(n)).config?.includes('262144')).length;
    expect(await reader.follow('change-config.md#Try it on one node')).toMatch(/max_map_count.*262144/);
    expect(changed()).toBe(1);
    await reader.follow('change-config.md#Roll it out');
    expect(changed()).toBe(4);
    expect(await reader.follow('change-config.md#Add a node')).toMatch(/^w2 +Ready /m);
  });

  test('reboots every node', async () => {
    expect(await reader.follow('maintenance.md#Reboot')).toContain('Rebooted cp1, cp2, cp3, w1, w2.');
  });

  test('powers one machine off and on, and then the whole cluster', async () => {
    const machines = [11, 12, 13, 21, 22].map((n) => sim.machine(at(n)));
    const wereOff: number[] = [];
    const powerOn = (): void => {
      const off = machines.filter(({ stage }) => stage === 'off');
      wereOff.push(off.length);
      for (const machine of off) machine.powerOn();
    };
    reader.before.set('firstboot release', powerOn).set('firstboot start', powerOn);
    await reader.follow('maintenance.md#Work on one machine');
    await reader.follow('maintenance.md#Power the cluster off');
    expect(wereOff).toEqual([1, 5]);
    expect(await reader.run('firstboot verify')).toContain('lab is healthy');
  });

  test('finds nothing to change with the commands for a newer firstboot', async () => {
    sim.journal.clear();
    await reader.follow('../../CHANGELOG.md#Upgrade from 0.2.0');
    expect(sim.journal.changing).toEqual([]);
  });

  test('upgrades Talos and Kubernetes', async () => {
    // The pinned talosctl renders no config for the next minor version.
    reader.own.set('v1.13.9', 'v1.12.7');
    reader.edit((file) => void (file.roll = { ...file.roll, soak: '1s' }));
    await reader.follow('upgrade.md#The edit');
    expect(await reader.follow('upgrade.md#The plan, as a comment')).toContain('Upgrade kube-apiserver');
    await reader.follow('upgrade.md#The approval');
    expect(await reader.run('firstboot clusters')).toMatch(/^lab +healthy +5 +v1\.12\.7 +v1\.35\.2 /m);
  });

  test('replaces a dead control plane', async () => {
    sim.machine(at(13)).powerOff();
    await sim.addMachine({ address: at(14) });
    reader.edit((file) => void (file.nodes[2].identity = undefined));
    await reader.follow('replace-node.md#Replace a dead control plane');
    await reader.run('firstboot replace cp3');
    expect(await reader.run('firstboot verify')).toContain('healthy');
    expect(sim.machine(at(14)).nodeReady).toBe(true);
  });

  test('backs it up, and gets it back without the laptop or a control plane', async () => {
    reader.own.set('s3://backups/talos', scratch());
    rmSync(join(reader.cli.folder, 'key.txt'));
    reader.own.set('[age1...]', () => `[${/age1\w+/.exec(reader.cli.read('key.txt'))![0]}]`);
    await reader.follow('backup.md#Before the day');
    const { uid } = sim.kubernetes();
    await reader.stop();
    for (const n of [11, 12, 14]) sim.machine(at(n)).wipe();

    const heir = newReader();
    for (const name of ['cluster.yaml', 'cluster.lock.json', 'keys.age', 'key.txt'])
      cpSync(join(reader.cli.folder, name), join(heir.cli.folder, name));
    await heir.follow('backup.md#On the day');
    expect(sim.kubernetes().uid).toBe(uid);
  });
});

describe('coming from another tool', () => {
  test.each([
    ['migrate.md#From talhelper', 'clusterconfig/orchard-', 'talsecret.yaml'],
    ['migrate.md#From topf', 'output/', 'secrets.yaml'],
    ['migrate.md#From talm', 'nodes/', 'secrets.yaml'],
    ['migrate.md#From talosctl or Terraform', '_out/', '_out/secrets.yaml'],
  ])('%s converts a running cluster', async (section, rendered, secrets) => {
    const { at, newReader, simulate } = newPlace('orchard');
    const reader = newReader();
    const configs = clusterConfigs({ endpoint: at(11), name: 'orchard' });
    const machines = [
      { name: 'cp1', address: at(11), config: configs.config({ role: 'controlplane', hostname: 'cp1' }) },
      { name: 'w1', address: at(21), config: configs.config({ role: 'worker', hostname: 'w1' }) },
    ];
    const isTalm = section.endsWith('talm');
    // A node file of talm need hold no more than this, since the guide compares with the nodes.
    const modeline = (name: string, address: string): string =>
      `# talm: nodes=["${address}"], templates=["templates/${name === 'w1' ? 'worker' : 'controlplane'}.yaml"]\n`;
    for (const { name, address, config } of machines)
      reader.cli.write(`${rendered}${name}.yaml`, isTalm ? modeline(name, address) : config);
    reader.cli.write(secrets, configs.secrets);
    const talhelperNodes = `[{ hostname: cp1, ipAddress: ${at(11)}, controlPlane: true }, { hostname: w1, ipAddress: ${at(21)} }]`;
    const topfNodes = `[{ host: cp1, ip: ${at(11)}, role: control-plane }, { host: w1, ip: ${at(21)}, role: worker }]`;
    const sources = isTalm
      ? { 'Chart.yaml': 'name: orchard\n', 'values.yaml': '{}\n' }
      : {
          'talconfig.yaml': `clusterName: orchard\nnodes: ${talhelperNodes}\n`,
          'topf.yaml': `clusterName: orchard\nnodes: ${topfNodes}\n`,
        };
    for (const [name, text] of Object.entries(sources)) reader.cli.write(name, text);
    const sim = await simulate({
      running: true,
      machines: machines.map(({ address, config }) => ({ address, config })),
    });
    sim.journal.clear();

    expect(await reader.follow(section)).toMatch(/cp1 .* none\nw1 .* none\n/);
    expect(sim.journal.changing).toEqual([]);
    if (!isTalm) return;
    await reader.run('firstboot serve &');
    expect(await reader.follow('migrate.md#Adopt the cluster')).toContain('orchard is healthy: 2 nodes');
    expect(sim.journal.changing).toMatchObject([{ mode: 'no-reboot' }, { mode: 'no-reboot' }]);
    await reader.run('rm -r Chart.yaml values.yaml nodes');
    expect(await reader.follow('migrate.md#Remove the old tool')).toMatch(/nothing to do|no changes/i);
    await reader.follow('migrate.md#Leave firstboot');
    expect(parse(reader.cli.read('keys.yaml'))).toEqual(parse(configs.secrets));
    await reader.stop();
  });
});

test('a team approves one change in a pull request, and one that waits in Temporal, and rotates its keys', async () => {
  const { at, newReader, simulate } = newPlace();
  const [vault, temporal] = await Promise.all([startVault(), startPrivateTemporal()]);
  endings.push(() => Promise.all([vault.stop(), temporal.stop()]));
  const sim = await simulate({ machines: [{ address: at(11) }] });
  const reader = newReader();
  reader.own.set('https://bao.example.com:8200', vault.address).set('temporal.example.com:7233', temporal.address);
  reader.program('bao', `VAULT_ADDR=$BAO_ADDR VAULT_TOKEN=${vault.rootToken} exec vault "$@"`);

  await reader.run(`firstboot init ${at(11)}`);
  await reader.follow('team.md#Set up the store');
  reader.cli.write('../home/.vault-token', await vault.createToken(['lab-operator']));
  await reader.follow('team.md#Start the service');
  await reader.follow('team.md#Approve in a pull request');
  expect(reader.cli.read('plan.md')).toContain('/dev/sda');
  expect(sim.machine(at(11)).nodeReady).toBe(true);

  const mark = randomUUID();
  reader.edit((file) => void (file.nodes[0].labels = { mark }));
  expect(await reader.follow('team.md#Approve in the web UI')).toMatch(/approval: approved/);
  expect(sim.machine(at(11)).config).toContain(mark);

  const [filter] = /^TalosCluster.*/m.exec(readFileSync('docs/guides/team.md', 'utf8'))!;
  const list = `temporal workflow list --query "${filter.replace('approval', 'done')}"`;
  expect(await until(async () => /.*cluster\/lab.*/.exec(await reader.run(list))?.[0])).toContain('applyCluster');

  reader.edit((file) => void (file.roll = { allowDowntime: true }));
  expect(await reader.run('firstboot config cp1')).toContain('has another roll block than');
  await reader.run('firstboot up');
  await reader.run('firstboot store policy rotation | bao policy write lab-rotation -');
  reader.cli.write('../home/.vault-token', await vault.createToken(['lab-operator', 'lab-rotation']));
  const talosCa = (): string => parseAllDocuments(sim.machine(at(11)).config!)[0]!.toJS().machine.ca.crt;
  const before = talosCa();
  await reader.follow('rotate.md#Rotate');
  expect(talosCa()).not.toBe(before);
  await reader.follow('rotate.md#Afterwards');
  expect(await reader.run('kubectl --kubeconfig admin.kubeconfig get nodes')).toMatch(/^cp1 +Ready /m);
});
