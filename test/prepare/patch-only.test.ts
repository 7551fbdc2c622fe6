import { expect, test } from '@jest/globals';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, Workplace } from './support.js';

const scratch = scratchFolders();

test('a disk and a bond that only patches name serve the install and the VIP', async () => {
  const place = await Workplace.withBundle(scratch());
  const bond = {
    apiVersion: 'v1alpha1',
    kind: 'BondConfig',
    name: 'bond0',
    links: ['eno1', 'eno2'],
    bondMode: 'active-backup',
  };
  const patches = [
    { machine: { install: { disk: '/dev/vdb' } } },
    { ...bond, addresses: [{ address: '${{ node.address }}/24' }], routes: [{ gateway: '192.0.2.1' }] },
  ];
  await place.prepare(
    cluster({ installDisk: undefined, vip: '192.0.2.10', nameservers: ['192.0.2.53'], patches, nodes: [node('cp1')] }),
  );
  const config = await place.config('cp1');
  expect(config[0]).toHaveProperty('machine.install.disk', '/dev/vdb');
  expect(config).toContainEqual(
    expect.objectContaining({ kind: 'Layer2VIPConfig', name: '192.0.2.10', link: 'bond0' }),
  );
});

test("a value reaches the node's config as it is, whatever it holds", async () => {
  const place = await Workplace.withBundle(scratch());
  const text = 'a: "b"\r\n  - \'c\' # \\d\n\u0085\u2028\u007f😀\t${{ env.HOME }} ';
  place.write('values.json', JSON.stringify({ text, number: '0644' }));
  const patches = [{ machine: { env: { A: '${{ vars.text }}', B: '${{ vars.number }}' } } }];
  await place.prepare(cluster({ varsFiles: ['values.json'], patches }));
  expect((await place.config('cp1'))[0]).toHaveProperty('machine.env', { A: text, B: '0644' });
});
