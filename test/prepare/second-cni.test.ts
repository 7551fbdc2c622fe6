import { expect, test } from '@jest/globals';
import { settingsOf } from '../../src/domain/config/config-settings.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const manifestOf = (image: string): string =>
  `apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: agent, namespace: net}\nspec: {path: /etc/cni, image: ${image}}\n`;
const plain = { cluster: 'lab', nodes: [node('cp1', { config: 'cp1.yaml' })] };
const withManifest = { ...plain, cni: { manifest: 'cni.yaml' } };

async function workplace(cni: 'flannel' | 'none'): Promise<Workplace> {
  const place = await Workplace.withBundle(scratch());
  const configs = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle(), cni });
  place.write('cp1.yaml', configs.config({ role: 'controlplane' }));
  place.write('cni.yaml', manifestOf('cilium/cilium'));
  return place;
}

test('a manifest is held beside the Flannel of an unchanged config, and one that is stored already is not', async () => {
  const place = await workplace('flannel');
  await place.prepare(plain);
  expect((await refusalOf(place.prepare(withManifest))).message).toMatch(/cni.manifest.*beside Flannel/);
  await place.prepare({ ...withManifest, acknowledge: ['two-cnis'] });
  expect((await place.prepare(withManifest)).warnings).toContainEqual(expect.stringContaining('two-cnis'));
});

test('the manifest of another CNI is held once the cluster has had the first', async () => {
  const place = await workplace('none');
  await place.prepare(withManifest);
  place.write('cni.yaml', manifestOf('calico/node:1'));
  await place.prepare(withManifest);
  await place.put('state/cni', { formatVersion: 1, kubeSystemUid: 'a', state: 'applied' });
  place.write('cni.yaml', manifestOf('calico/node:2'));
  await place.prepare(withManifest);
  place.write('cni.yaml', manifestOf('cilium/cilium'));
  expect((await refusalOf(place.prepare(withManifest))).message).toMatch(/beside Calico/);
});

const handedOver = { cni: { daemonSet: 'kube-system/cilium' } };

test('handing the CNI over changes no config, and a new control plane gets no Flannel', async () => {
  const place = await workplace('none');
  const file = cluster({ nodes: [node('cp1'), node('w1')] });
  const { spec } = await place.prepare({ ...file, cni: { manifest: 'cni.yaml' } });
  const nodes = [node('cp1'), node('w1'), node('cp2'), node('cp3')];
  const after = await place.prepare({ ...file, ...handedOver, nodes });
  expect(after.spec.nodes.slice(0, 2)).toEqual(spec.nodes);
  expect(settingsOf(await place.config('cp2')).flannel.value).toBe(false);
});

test("a new cluster is held where Flannel stands beside another CNI's DaemonSet, and a patch for it stays as it is", async () => {
  const place = await workplace('none');
  const file = cluster({ ...handedOver, nodes: [node('cp1'), node('w1')] });
  expect((await refusalOf(place.prepare(file))).message).toContain('Flannel, beside another CNI');
  const patches = { controlplane: [{ cluster: { network: { cni: { name: 'none' } } } }] };
  await place.prepare({ ...file, patches });
  expect((await place.prepare({ ...file, patches })).stored).toEqual([]);
});
