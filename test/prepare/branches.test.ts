// A branch shares the store with the checkout that is applied, and has a lock file of its own.
import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import type { Spec } from '../../src/domain/spec/schema.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const meshOf = (names: string[], mesh: object = {}): object =>
  cluster({ mesh: { type: 'wireguard', ...mesh }, nodes: names.map((name) => node(name)) });
const partOf = (spec: Spec, name: string) => spec.nodes.find((it) => it.name === name)?.mesh;
const digestsOf = (spec: Spec): string[] => spec.nodes.map(({ configDigest }) => configDigest);
const dropLock = (place: Workplace): void => rmSync(join(place.folder, 'cluster.lock.json'));

function branchOf(main: Workplace): Workplace {
  const branch = new Workplace(scratch(), main.store);
  cpSync(main.folder, branch.folder, { recursive: true });
  return branch;
}

function markApplied(place: Workplace, spec: Spec, fields: object = {}): Promise<void> {
  const members = spec.nodes.map(({ name, address, role }) => ({ name, address, role }));
  const reached = { spec, at: '2026-01-01T00:00:00Z', runId: 'run' };
  const record = { formatVersion: 1, cluster: 'lab', idHash: 'id', generation: 1, reached, members };
  return place.put('state/applied', { ...record, ...fields });
}

test("a branch that drops a node and moves the range leaves the mesh's keys and addresses", async () => {
  const main = await Workplace.withBundle(scratch());
  const { spec } = await main.prepare(meshOf(['cp1', 'w1']));
  const branch = branchOf(main);
  const added = partOf((await branch.prepare(meshOf(['cp1', 'w2']))).spec, 'w2');
  expect(added?.address).toBe('10.210.0.3');
  await branch.prepare(meshOf(['cp1'], { cidr: '10.211.0.0/24' }));
  expect(await main.prepare(meshOf(['cp1', 'w1']))).toMatchObject({ spec, lockChanged: false, warnings: [] });
});

test("a node's mesh key ends with its removal from the cluster", async () => {
  const main = await Workplace.withBundle(scratch());
  const { spec: both } = await main.prepare(meshOf(['cp1', 'w1']));
  const { spec: one } = await main.prepare(meshOf(['cp1']));
  await markApplied(main, one, { departed: [{ name: 'w1', address: '192.0.2.21', role: 'worker', erased: false }] });
  const branch = branchOf(main);

  const { spec } = await main.prepare(meshOf(['cp1', 'w1']));
  expect(partOf(spec, 'w1')?.publicKey).not.toBe(partOf(both, 'w1')?.publicKey);
  await branch.prepare(meshOf(['cp1']));
  expect((await main.prepare(meshOf(['cp1', 'w1']))).lockChanged).toBe(false);
});

test('without a lock file, the applied spec gives the addresses and the rendering', async () => {
  const main = await Workplace.withBundle(scratch());
  const { spec } = await main.prepare({ ...meshOf(['cp1']), rendering: 1 });
  await markApplied(main, spec);
  await branchOf(main).prepare({
    ...meshOf(['cp1']),
    rendering: 2,
    nodes: [node('cp1', { mesh: { address: '10.210.0.9' } })],
  });
  dropLock(main);
  expect(digestsOf((await main.prepare(meshOf(['cp1']))).spec)).toEqual(digestsOf(spec));
});

test('a talosconfig that a branch replaces names the control planes that run', async () => {
  const main = await Workplace.withBundle(scratch());
  await markApplied(main, (await main.prepare(cluster())).spec);
  await main.put('talosconfig', {});
  await branchOf(main).prepare(cluster({ endpoint: 'https://192.0.2.12:6443', nodes: [node('cp2')] }));
  expect(parse(await main.text('talosconfig')).contexts.lab.endpoints).toEqual(['192.0.2.11']);
});

test("a branch's values leave the keys that the CNI's chart generated", async () => {
  const main = await Workplace.withBundle(scratch());
  cpSync('test/prepare/chart', join(main.folder, 'chart'), { recursive: true });
  const configs = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle(), cni: 'none' });
  main.write('cp1.yaml', configs.config({ role: 'controlplane' }));
  const file = (cni: object): object => ({ cluster: 'lab', nodes: [node('cp1', { config: 'cp1.yaml' })], cni });
  const { spec } = await main.prepare(file({ chart: 'chart' }));
  const branch = branchOf(main);
  for (const turn of [1, 2]) await branch.prepare(file({ chart: 'chart', values: { turn } }));

  const { manifestDigest } = spec.cni;
  expect((await branchOf(main).prepare(file({ manifestDigest }))).spec.cni).toMatchObject({ manifestDigest });
  expect((await main.prepare(file({ chart: 'chart' }))).spec.cni).toEqual(spec.cni);
});
