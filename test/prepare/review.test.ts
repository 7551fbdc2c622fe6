import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { type Review, review } from '../../src/prepare/review/review.js';
import { scratchFolders } from '../support/folders.js';
import { sopsWithKey } from '../support/sops.js';
import { cluster, node, sharedBundle, Workplace } from './support.js';
import { ConfigGenerator } from '../../src/adapters/talos/generate.js';

const scratch = scratchFolders();
const sops = await sopsWithKey();
const nodes = [node('cp1'), node('w1')];

// talosctl takes seconds over a bundle's RSA key. test/cli/diff.test.ts lets it.
ConfigGenerator.prototype.newSecrets = async () => ({ made: true, text: await sharedBundle() });

async function reviewOf(before: object, after: object, place = new Workplace(scratch())): Promise<Review> {
  const base = await readClusterFile(place.write('base.yaml', stringify(cluster(before))));
  return review({ file: await place.file(cluster(after)) }, base);
}

test('moving a value into a variable is no change, also with a mesh', async () => {
  const shared = { nodes, mesh: { type: 'wireguard' } };
  const patch = (rack: string): object[] => [{ machine: { nodeLabels: { rack } } }];
  const found = await reviewOf(
    { ...shared, patches: patch('a') },
    { ...shared, vars: { rack: 'a' }, patches: patch('${{ vars.rack }}') },
  );
  expect(found).toEqual({
    cluster: 'lab',
    nodes: [],
    settings: [],
    problems: [],
    warnings: [],
    unread: [],
    complete: true,
  });
});

test('each node gets its own effect, and the settings of the cluster are compared too', async () => {
  const live = { patches: [{ machine: { sysctls: { 'vm.swappiness': '1' } } }] };
  const before = { nodes: [...nodes, node('w2', { extensions: ['i915'] }), node('w3')] };
  const after = {
    roll: { workerBatch: 2 },
    nodes: [
      node('cp1', live),
      node('w1', { patches: [{ machine: { env: { A: 'b' } } }] }),
      node('w2', { extensions: ['amdgpu'] }),
      node('w4'),
    ],
  };
  expect(await reviewOf(before, after)).toMatchObject({
    nodes: [
      { name: 'cp1', effect: 'live', changes: [{ path: 'machine.sysctls.vm.swappiness', new: '1' }] },
      { name: 'w1', effect: 'reboot', changes: [{ path: 'machine.env', new: '(masked)' }] },
      { name: 'w2', effect: 'reboot', talos: { extensions: { gained: ['amdgpu'], lost: ['i915'] } } },
      { name: 'w4', action: 'add' },
      { name: 'w3', action: 'leave' },
    ],
    settings: [{ path: 'roll.workerBatch', old: '1', new: '2' }],
    problems: [],
  });
});

test.each<[object, string]>([
  [{ kubernetesVersion: 'v1.33.0' }, 'would downgrade Kubernetes'],
  [{ nodes: [node('cp1', { mode: 'no-reboot' })], talosVersion: 'v1.12.7' }, 'needs a reboot'],
  [{ patches: [{ cluster: { network: { podSubnets: ['192.0.2.0/24'] } } }] }, 'cluster.network.podSubnets'],
  [{ patches: [{ machine: { sysctl: { a: '${{ env.UNSET }}' } } }] }, 'patches[0] is refused by talosctl'],
])('%j is a problem', async (after, message) => {
  expect((await reviewOf({}, after)).problems.map((it) => it.message)).toContainEqual(expect.stringContaining(message));
});

test("a lone control plane's reboot is warned of, until the file allows it", async () => {
  const bump = { talosVersion: 'v1.12.7' };
  expect((await reviewOf({}, bump)).warnings).toEqual([expect.stringContaining('roll.allowDowntime')]);
  expect((await reviewOf({}, { ...bump, roll: { allowDowntime: true } })).warnings).toEqual([]);
});

test('a version bump passes beside secrets that it cannot read, and an edit of one shows', async () => {
  const place = new Workplace(scratch());
  const values = sops.encrypt(place.write('a.sops.yaml', 'gateway: 198.51.100.1\n'));
  const service = { apiVersion: 'v1alpha1', kind: 'ExtensionServiceConfig', name: 'a', environment: ['A=b'] };
  sops.encrypt(place.write('service.sops.yaml', stringify(service)));
  const link = {
    apiVersion: 'v1alpha1',
    kind: 'LinkConfig',
    name: 'eth1',
    routes: [{ gateway: '${{ vars.gateway }}' }],
  };
  const file = {
    varsFiles: ['a.sops.yaml'],
    patches: ['service.sops.yaml', link, { machine: { env: { A: '${{ env.UNSET }}' } } }],
  };

  const bump = await reviewOf(file, { ...file, talosVersion: 'v1.12.7' }, place);
  expect(bump).toMatchObject({ problems: [], nodes: [{ talos: { from: 'v1.12.6', to: 'v1.12.7' }, unjudged: [] }] });
  expect(bump.unread.join('\n')).toMatch(
    /a.sops.yaml, service.sops.yaml, env.UNSET were not read.*\n.*did not see service.sops.yaml, patches\[1\]/,
  );

  const base = await readClusterFile(place.write('base.yaml', stringify(cluster(file))));
  sops.set(values, '["gateway"]', '198.51.100.2');
  const edit = await review({ file: await place.file(cluster(file)) }, base);
  expect(edit.nodes).toMatchObject([{ unjudged: ['patches[1]'], changes: [{ old: '(masked)', new: '(masked)' }] }]);
});
