import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { documentsOfKind, listAt, textAt } from '../../src/domain/config/tree.js';
import { scratchFolders } from '../support/folders.js';
import { sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const linkIn = (documents: unknown[]): unknown => documentsOfKind(documents, 'WireguardConfig')[0];

test("gives each node a key that wg agrees with, kept only in the store and the node's own config", async () => {
  const place = new Workplace(scratch(), undefined, 'talos/sites');
  await place.put('secrets', { secrets: await sharedBundle() });
  const prepared = await place.prepare(readFileSync('examples/mesh/cluster.yaml', 'utf8'));
  const { nodes } = prepared.spec;
  const configs = await Promise.all(nodes.map(({ name }) => place.config(name)));

  expect(nodes.map(({ mesh }) => [mesh?.address, mesh?.endpoint])).toEqual([
    ['10.210.0.1', '192.0.2.11:51820'],
    ['10.210.0.2', '198.51.100.12:51820'],
    ['10.210.0.3', '203.0.113.1:51821'],
    ['10.210.0.4', '[2001:db8::21]:51820'],
    ['10.210.0.5', undefined],
  ]);
  for (const [index, config] of configs.entries()) {
    const privateKey = textAt(linkIn(config), 'privateKey') ?? '';
    expect(execFileSync('wg', ['pubkey'], { input: privateKey, encoding: 'utf8' }).trim()).toBe(
      nodes[index]?.mesh?.publicKey,
    );
    expect(
      JSON.stringify([prepared, readFileSync(prepared.lockPath, 'utf8'), configs.toSpliced(index, 1)]),
    ).not.toContain(privateKey);
  }
  expect(linkIn(configs[0] ?? [])).toMatchObject({
    name: 'wg0',
    listenPort: 51_820,
    up: true,
    addresses: [{ address: '10.210.0.1/16' }],
  });
  expect(listAt(linkIn(configs[0] ?? []), 'peers')).toEqual(
    nodes.slice(1).map(({ mesh }) => ({
      publicKey: mesh?.publicKey,
      endpoint: mesh?.endpoint,
      persistentKeepaliveInterval: '25s',
      allowedIPs: [`${mesh?.address}/32`],
    })),
  );
  expect(configs[0]?.[0]).toMatchObject({
    machine: { kubelet: { nodeIP: { validSubnets: ['10.210.0.1/32'] } } },
    cluster: { etcd: { advertisedSubnets: ['10.210.0.1/32'] } },
  });
});
