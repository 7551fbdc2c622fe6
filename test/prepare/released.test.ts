import { readFileSync, rmSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { at } from '../../src/domain/config/tree.js';
import { scratchFolders } from '../support/folders.js';
import { RELEASED_FILES } from './released/files.js';
import { node, Workplace } from './support.js';

type Name = keyof typeof RELEASED_FILES;

const scratch = scratchFolders();
const json = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
const RECORDED = json('test/prepare/released/configs.json');
const SECRETS = json('test/replay/records/0.1.0/store/secret/talos/lab/secrets/@1.json').fields;
const digests = ({ nodes }: { nodes: { configDigest: string }[] }) => nodes.map(({ configDigest }) => configDigest);

async function released(name: Name, edit = (config: string) => config): Promise<Workplace> {
  const place = new Workplace(scratch());
  await place.put('secrets', SECRETS);
  for (const [key, fields] of Object.entries<{ config?: string }>(RECORDED[name].keys))
    await place.put(key, fields.config ? { config: edit(fields.config) } : fields);
  return place;
}

test.each(Object.keys(RELEASED_FILES) as Name[])(
  'with %s, an unchanged file changes no config, though there is no lock file',
  async (name) => {
    const { spec, stored } = await (await released(name)).prepare(RELEASED_FILES[name]);
    expect(digests(spec)).toEqual(digests(RECORDED[name].lock));
    expect(stored.map(({ what }) => what)).toEqual(['talosconfig']);
  },
);

test('a config that another talosctl laid out differently is kept', async () => {
  const place = await released('KubeSpan', (config) => config.replace(/^(version: v1alpha1\n)(.*\n)/, '$2$1'));
  expect((await place.prepare(RELEASED_FILES.KubeSpan)).stored).toMatchObject([{ what: 'talosconfig' }]);
});

test.each<Name>(['IPv6', 'static addresses and an own CNI'])(
  'with %s and a new store, the lock file tells what the nodes have',
  async (name) => {
    const place = new Workplace(scratch());
    place.write('cluster.lock.json', JSON.stringify(RECORDED[name].lock));
    const { spec } = await place.prepare({
      ...RELEASED_FILES[name],
      secrets: place.write('secrets.yaml', SECRETS.secrets),
    });
    expect(digests(spec)).toEqual(digests(RECORDED[name].lock));
  },
);

test('it is told what it could gain, and asking for it can be reverted', async () => {
  const name = 'traffic on a mesh';
  const file = RELEASED_FILES[name];
  const place = await released(name);
  const before = await place.prepare(file);
  expect(before.warnings).toEqual([expect.stringMatching(/rendered cp1, w1.*DHCP.*Flannel.*"rendering: 2"/)]);
  expect(await place.prepare({ ...file, rendering: 1 })).toMatchObject({ warnings: [], stored: [] });

  const lock = readFileSync(before.lockPath);
  expect((await place.prepare({ ...file, rendering: 2 })).warnings).toEqual([]);
  expect(at((await place.config('cp1'))[0], 'cluster.network.cni.flannel.extraArgs')).toEqual(['--iface=wg0']);
  place.write('cluster.lock.json', lock);
  expect(digests((await place.prepare(file)).spec)).toEqual(digests(before.spec));
});

test('a new node gets the corrected rendering, but the ranges of the cluster that it joins', async () => {
  const place = await released('IPv6');
  const { nodes } = RELEASED_FILES.IPv6;
  const file = { ...RELEASED_FILES.IPv6, nodes: [...nodes, node('w1', { address: '2001:db8::21' })] };
  const { stored, lockPath } = await place.prepare(file);
  expect(stored.map(({ key }) => key)).toEqual(['nodes/w1', 'talosconfig']);
  expect((await place.config('w1'))[0]).toMatchObject({
    machine: { kubelet: { nodeIP: { validSubnets: ['0.0.0.0/0', '2001:db8::21/128'] } } },
    cluster: { network: { serviceSubnets: ['10.96.0.0/12'] } },
  });
  rmSync(lockPath);
  expect((await place.prepare(file)).stored).toEqual([]);
});
