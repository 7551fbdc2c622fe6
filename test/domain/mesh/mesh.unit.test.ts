import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parse } from 'yaml';
import { canonicalEndpoint } from '../../../src/domain/mesh/endpoint.js';
import { peerChanges, plannedPeers, wireguardDocument } from '../../../src/domain/mesh/peers.js';
import { formatRange, hostAddresses, rangeOf } from '../../../src/domain/mesh/range.js';
import { allocate, type MeshMember } from '../../../src/domain/mesh/record.js';
import { meshIssues } from '../../../src/domain/mesh/rules.js';
import { kubeSpanDifferences, linkDifferences } from '../../../src/domain/mesh/verify.js';
import { meshNodeSchema, type MeshPlan, meshSchema, type WireguardMesh } from '../../../src/domain/spec/mesh.js';

const key = (index: number): string => `${String(index).padStart(42, 'k')}A=`;
const PRESHARED = key(999_999);
const mesh = meshSchema.parse({ type: 'wireguard' }) as WireguardMesh;

function nodeAt(index: number): MeshPlan['nodes'][number] {
  const host = `${index >> 8}.${index & 255}`;
  const endpoint = index === 3 ? undefined : `198.18.${host}:51820`;
  return {
    name: `n${index}`,
    address: `198.18.${host}`,
    mesh: { address: `10.210.${host}`, publicKey: key(index), endpoint },
  };
}

const planOf = (count: number): MeshPlan => ({
  mesh,
  nodes: Array.from({ length: count }, (_, index) => nodeAt(index + 1)),
});

function livePeer(index: number, fields: object = {}): object {
  const { address, publicKey, endpoint = '203.0.113.9:4711' } = nodeAt(index).mesh ?? {};
  const presharedKey = `${'A'.repeat(43)}=`;
  return {
    publicKey,
    presharedKey,
    endpoint,
    persistentKeepaliveInterval: '25s',
    allowedIPs: [`${address}/32`],
    ...fields,
  };
}

const liveLink = (peers: object[], fields: object = {}): object => ({
  wireguard: { publicKey: key(1), listenPort: 51_820, peers, ...fields },
});

describe('ranges and endpoints', () => {
  test('host addresses leave out the network and the broadcast address', () => {
    expect([...hostAddresses(rangeOf('10.0.0.5/30'))]).toEqual(['10.0.0.5', '10.0.0.6']);
    expect([...hostAddresses(rangeOf('FD00:0::/126'))]).toEqual(['fd00::1', 'fd00::2', 'fd00::3']);
    expect(formatRange(rangeOf('10.210.3.4/16'))).toBe('10.210.0.0/16');
  });

  test.each([
    ['198.51.100.1', '198.51.100.1:51820'],
    [' 198.51.100.1:7 ', '198.51.100.1:7'],
    ['2001:DB8:0::1', '[2001:db8::1]:51820'],
    ['[2001:db8::1]', '[2001:db8::1]:51820'],
    ['[2001:db8::1]:7', '[2001:db8::1]:7'],
    ['[::ffff:198.51.100.1]:7', '198.51.100.1:7'],
    ['vpn.example.com:7', undefined],
    ['198.51.100.1:0', undefined],
    ['198.51.100.1:65536', undefined],
  ])('the endpoint %j is %s', (text, endpoint) => {
    expect(canonicalEndpoint(text, 51_820)).toBe(endpoint);
  });
});

test('no sequence of additions, removals and reorderings changes a staying node or gives an address twice', () => {
  const names = fc.shuffledSubarray(['a', 'b', 'c', 'd', 'e', 'f']);
  fc.assert(
    fc.property(fc.array(names, { maxLength: 8 }), (steps) => {
      let stored: MeshMember[] = [];
      let keys = 0;
      for (const step of steps) {
        const members = allocate(
          stored,
          step.map((name) => ({ name })),
          '10.0.0.0/29',
          () => key(keys++),
        );
        const staying = stored.filter(({ name }) => step.includes(name));
        const unused = [1, 2, 3, 4, 5, 6]
          .map((host) => `10.0.0.${host}`)
          .filter((it) => !stored.some(({ address }) => address === it));
        const free = [...unused, ...stored.filter((it) => !staying.includes(it)).map(({ address }) => address)];
        const added = step.filter((name) => !staying.some((member) => member.name === name));
        expect(members).toEqual(expect.arrayContaining(staying));
        expect(added.map((name) => members.find((member) => member.name === name)?.address)).toEqual(
          free.slice(0, added.length),
        );
        stored = members;
      }
    }),
    { seed: 7 },
  );
});

describe("a spec's mesh", () => {
  test('takes a new name for its link, and not that of a network card', () => {
    const names = ['wg0', 'enclave0', 'eth0', 'enp3s0f1', 'enxaabbccddeeff', 'lo', 'kubespan'];
    const taken = names.filter((name) => meshSchema.safeParse({ type: 'wireguard', interface: name }).success);
    expect(taken).toEqual(['wg0', 'enclave0']);
  });

  test('is refused for a malformed key, a key used twice, or a node that is left out', () => {
    expect(meshNodeSchema.safeParse({ address: '10.210.0.1', publicKey: `${'k'.repeat(42)}=` }).success).toBe(false);
    const twin = { ...nodeAt(2), mesh: { address: '10.210.0.2', publicKey: key(1), endpoint: '198.18.0.2:1' } };
    expect(meshIssues({ mesh, nodes: [nodeAt(1), twin, { name: 'n4', address: '198.18.0.4' }] })).toMatchObject([
      { path: ['nodes', 2, 'mesh'] },
      { path: ['nodes', 1, 'mesh', 'publicKey'], message: expect.stringContaining('n1 and n2') },
    ]);
    expect(meshIssues(planOf(1000))).toEqual([]);
  });
});

describe('peerChanges', () => {
  const documentsOf = (plan: MeshPlan): unknown[] => [
    parse(wireguardDocument(mesh, { address: '10.210.0.1', privateKey: key(0) }, plannedPeers(plan, { name: 'n1' }))),
  ];

  test('adds every peer to a node that has no mesh yet, and none to one at its pin', () => {
    const plan = planOf(3);
    expect(peerChanges([], documentsOf(plan), plan).add.map(({ name }) => name)).toEqual(['n2', 'n3']);
    expect(peerChanges(documentsOf(plan), documentsOf(plan))).toEqual({ add: [], remove: [], update: [] });
  });

  test('names the fields that change, and never a preshared key', () => {
    const peers = [livePeer(2, { endpoint: '198.18.9.9:1', presharedKey: PRESHARED })];
    const changes = peerChanges([{ kind: 'WireguardConfig', name: 'wg0', peers }], documentsOf(planOf(2)), planOf(2));
    expect(changes.update).toEqual([
      { name: 'n2', address: '10.210.0.2', publicKey: key(2), fields: ['endpoint', 'presharedKey'] },
    ]);
    expect(JSON.stringify(changes)).not.toContain(PRESHARED);
  });
});

describe('linkDifferences', () => {
  const differences = (link: unknown, count = 3): string[] => linkDifferences(planOf(count), nodeAt(1), link);

  test('finds none in a link as planned, where the peer without an endpoint has roamed', () => {
    expect(differences(liveLink([livePeer(3), livePeer(2, { persistentKeepaliveInterval: 25e9 })]))).toEqual([]);
  });

  test('names a missing link, another key or port, and each peer that was edited by hand', () => {
    expect(differences(undefined)).toEqual(['there is no WireGuard link wg0']);
    const edited = livePeer(2, { endpoint: '198.18.9.9:1', allowedIPs: ['0.0.0.0/0'], presharedKey: PRESHARED });
    expect(differences(liveLink([edited, livePeer(7)], { publicKey: key(8), listenPort: 1 }))).toEqual([
      `wg0 has the public key ${key(8)}, not ${key(1)}`,
      'wg0 listens on port 1, not 51820',
      'peer n2 has the endpoint 198.18.9.9:1, not 198.18.0.2:51820',
      'peer n2 is allowed 0.0.0.0/0, not 10.210.0.2/32',
      'peer n2 has a preshared key, and the plan has none',
      `peer n3 (${key(3)}) is missing`,
      `peer ${key(7)}, allowed 10.210.0.7/32, is not in the plan`,
    ]);
  });

  test('stays short for a thousand nodes', () => {
    expect(differences(liveLink([]), 1000).slice(10)).toEqual(['and 989 more differences']);
  });
});

test('KubeSpan differs where a peer is down or unknown', () => {
  const plan = { ...planOf(3), mesh: meshSchema.parse({ type: 'kubespan' }) };
  const up = (label: string): object => ({ label, state: 'up' });
  expect(kubeSpanDifferences(plan, nodeAt(1), [up('n2'), up('other-hostname')])).toEqual([]);
  expect(kubeSpanDifferences(plan, nodeAt(1), [{ label: 'n2', state: 'down' }])).toEqual([
    'KubeSpan knows 1 of 2 peers; none is named n3',
    'KubeSpan peer n2 is down',
  ]);
});
