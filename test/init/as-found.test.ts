import { afterAll, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { parseClusterFile } from '../../src/cluster-file/read.js';
import { specInputOf } from '../../src/cluster-file/to-spec.js';
import { type MachineOptions, type Simulator, startSimulator } from '../../src/simulator/simulator.js';
import { freshAddresses } from '../support/addresses.js';
import { clis } from '../support/cli.js';
import { nodesListedBy } from '../support/kubectl.js';

const SCHEMATIC = 'ab'.repeat(32);
const image = `factory.talos.dev/metal-installer/${SCHEMATIC}:v1.12.6`;
const USED = { name: 'sda', size: 50e9, holds: { filesystem: 'extfs', label: 'photos' } };

const newCli = clis();
const started: Simulator[] = [];
afterAll(() => Promise.all(started.map((sim) => sim.stop())));

async function initWith(...each: Partial<MachineOptions>[]) {
  const addresses = freshAddresses(each.length);
  const sim = await startSimulator({ machines: each.map((it, index) => ({ ...it, address: addresses[index]! })) });
  started.push(sim);
  sim.registry.addSchematic(SCHEMATIC, ['iscsi-tools'], { kernelArgs: ['net.ifnames=0'] });
  const cli = newCli();
  const run = await cli.run(['init', '--cluster', 'lab', ...addresses]);
  const text = cli.read('cluster.yaml');
  return { sim, cli, run, text, content: parseClusterFile(text, 'cluster.yaml').content };
}

test('init, up and kubeconfig give a cluster with the booted schematic, and spare a used disk', async () => {
  const machine = { image, disks: [USED, { name: 'sdb', size: 900e9, rotational: true }] };
  const { sim, cli, run, content } = await initWith(machine, machine);
  expect(run.code).toBe(0);
  expect(content.schematic).toBe(SCHEMATIC);

  expect(await cli.run(['up', '--yes'])).toMatchObject({ code: 0 });
  expect(await cli.run(['kubeconfig', '--output', 'kubeconfig'])).toMatchObject({ code: 0 });
  expect(await nodesListedBy(cli.read('kubeconfig'))).toEqual(['cp1', 'w1']);
  for (const it of sim.machines) {
    expect([it.systemDisk, it.labelsOn('/dev/sda')]).toEqual(['/dev/sdb', ['extfs']]);
    expect(it.config).toContain(image);
  }
}, 300_000);

test('machines that have booted different images each get their own schematic', async () => {
  const { content } = await initWith({ image }, {});
  expect([content.schematic, ...content.nodes.map((node) => node.schematic)]).toEqual([
    undefined,
    SCHEMATIC,
    undefined,
  ]);
});

test("a disk with data is left to the user to allow, and the cluster's allowDisk holds for nodes without their own", async () => {
  const { run, text, content } = await initWith(
    { disks: [USED] },
    { disks: [{ name: 'sda', holds: { talos: 'used' } }] },
  );
  expect(run.code).toBe(2);
  expect(run.stdout).toMatch(/To do: cp1 .* would erase \/dev\/sda .*photos extfs.*allowDisk: \[data\]/);
  expect(run.stdout).toMatch(/To do: w1 .*EPHEMERAL/);
  expect(text).not.toContain('allowDisk');

  const allowedBy = (file: typeof content) =>
    specInputOf(file, { node: () => ({ configDigest: '' }), cni: {} }).nodes.map((node) => node.allowDisk);
  expect(allowedBy(content)).toEqual([undefined, undefined]);
  const edited = `allowDisk: [data]\n${text.replace('name: w1', 'name: w1\n    allowDisk: []')}`;
  expect(allowedBy(parseClusterFile(edited, 'cluster.yaml').content)).toEqual([['data'], []]);
});

test("the time servers of DHCP are kept, for all or for each machine, and Talos's default is not", async () => {
  const [one, other] = [{ timeServers: ['192.0.2.1'] }, { timeServers: ['192.0.2.2'] }];
  const patches = (server: string) => [{ apiVersion: 'v1alpha1', kind: 'TimeSyncConfig', ntp: { servers: [server] } }];
  const shared = await initWith(one, one);
  expect(parse(shared.text).patches).toEqual({ all: patches('192.0.2.1') });
  expect(await shared.cli.run(['prepare'])).toMatchObject({ code: 0 });
  const { nodes } = parse((await initWith(one, other, {})).text);
  expect(nodes.map((node) => node.patches)).toEqual([patches('192.0.2.1'), patches('192.0.2.2'), undefined]);
});
