import { readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { at, documentsOfKind } from '../../src/domain/config/tree.js';
import { peerChanges } from '../../src/domain/mesh/peers.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { finishMeshRotation, isRotating } from '../../src/prepare/rotate.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, refusalOf, Workplace } from './support.js';

const scratch = scratchFolders();
const meshOf = (...names: string[]): object =>
  cluster({ mesh: { type: 'wireguard' }, nodes: names.map((name) => node(name)) });
const partOf = (spec: Spec, name: string): Spec['nodes'][number]['mesh'] =>
  spec.nodes.find((it) => it.name === name)?.mesh;
const rotate = async (place: Workplace, file: object, name: string): Promise<string> =>
  partOf((await place.prepare(file, name)).spec, name)?.publicKey ?? '';
const linkIn = (documents: unknown[]): unknown => documentsOfKind(documents, 'WireguardConfig')[0];

describe('a WireGuard mesh', () => {
  test('keeps keys and addresses when nodes are reordered, added and removed', async () => {
    const place = await Workplace.withBundle(scratch());
    const { spec: first } = await place.prepare(meshOf('cp1', 'w1', 'w2'));
    const before = await place.config('cp1');
    expect((await place.prepare(meshOf('w2', 'cp1', 'w1'))).stored).toEqual([]);

    const { spec } = await place.prepare(meshOf('w3', 'cp1', 'w2'));
    const after = await place.config('cp1');
    for (const name of ['cp1', 'w2']) expect(partOf(spec, name)).toEqual(partOf(first, name));
    expect(after.slice(0, -1)).toEqual(before.slice(0, -1));
    expect(peerChanges(before, after, spec)).toEqual({
      add: [{ name: 'w3', address: '10.210.0.4', publicKey: partOf(spec, 'w3')?.publicKey }],
      remove: [{ address: '10.210.0.2', publicKey: partOf(first, 'w1')?.publicKey }],
      update: [],
    });
  });

  test('in the first rendering, keeps DHCP, which a WireguardConfig turns off, unless the node has its address another way', async () => {
    const place = await Workplace.withBundle(scratch());
    const link = {
      apiVersion: 'v1alpha1',
      kind: 'LinkConfig',
      name: 'eth0',
      addresses: [{ address: '192.0.2.21/24' }],
    };
    await place.prepare(
      cluster({
        mesh: { type: 'wireguard' },
        rendering: 1,
        nodes: [node('cp1', { identity: { mac: '52:54:00:00:00:11' } }), node('w1', { patches: [link] })],
      }),
    );
    expect((await place.config('cp1'))[0]).toMatchObject({
      machine: {
        network: { interfaces: [{ deviceSelector: { physical: true }, dhcp: true }] },
        kubelet: { nodeIP: { validSubnets: ['192.0.2.11/32'] } },
      },
      cluster: { etcd: { advertisedSubnets: ['192.0.2.11/32'] } },
    });
    expect(JSON.stringify(await place.config('cp1'))).not.toContain('hardwareAddr');
    expect(at((await place.config('w1'))[0], 'machine.network.interfaces')).toBeUndefined();
  });

  test('takes in a config that another tool has rendered, with an IPv6 range', async () => {
    const place = await Workplace.withBundle(scratch());
    await place.prepare(cluster());
    const config = place.write('cp1.yaml', await place.text('nodes/cp1', 'config'));
    await place.prepare({
      cluster: 'lab',
      mesh: { type: 'wireguard', cidr: 'fd00:1::/64' },
      nodes: [node('cp1', { config })],
    });
    const documents = await place.config('cp1');
    expect(linkIn(documents)).toMatchObject({ addresses: [{ address: 'fd00:1::1/64' }] });
    expect(at(documents[0], 'cluster.etcd.advertisedSubnets')).toEqual(['192.0.2.11/32']);
  });

  test.each([
    [
      { mesh: { type: 'wireguard', cidr: '10.244.8.0/24' } },
      'mesh.cidr 10.244.8.0/24 overlaps the pod range 10.244.0.0/16',
    ],
    [
      { patches: [{ cluster: { network: { serviceSubnets: ['10.192.0.0/11'] } } }] },
      'overlaps the service range 10.192.0.0/11',
    ],
    [
      { patches: [{ machine: { kubelet: { nodeIP: { validSubnets: ['0.0.0.0/0'] } } } }] },
      "admits both of the node's addresses",
    ],
    [{ patches: [{ machine: { network: { interfaces: [{ interface: 'wg0' }] } } }] }, 'already has a link of the name'],
  ])('refuses %j and stores nothing', async (fields, reason) => {
    const place = await Workplace.withBundle(scratch());
    expect((await refusalOf(place.prepare({ ...meshOf('cp1'), ...fields }))).message).toContain(reason);
    expect(await place.keys()).toEqual(['secrets']);
  });

  test('refuses an address that another node has, and a malformed key until it is rotated', async () => {
    const place = await Workplace.withBundle(scratch());
    await place.put('mesh', {
      formatVersion: 1,
      members: [{ name: 'cp1', address: '10.210.0.1', privateKey: 'hunter2' }],
    });
    const error = await refusalOf(
      place.prepare({ ...meshOf(), nodes: [node('cp1'), node('w1', { mesh: { address: '10.210.0.1' } })] }),
    );
    expect(error.message).toMatch(/mesh address of both cp1 and w1[^]*The mesh key of cp1 .* is malformed/);
    expect(error.message).not.toContain('hunter2');

    const publicKey = await rotate(place, meshOf('cp1'), 'cp1');
    expect(partOf((await place.prepare(meshOf('cp1'))).spec, 'cp1')?.publicKey).toBe(publicKey);
  });

  test('does not replace keys that the lock file pins and the store has lost', async () => {
    const [place, lost] = [await Workplace.withBundle(scratch()), await Workplace.withBundle(scratch())];
    lost.write('cluster.lock.json', readFileSync((await place.prepare(meshOf('cp1'))).lockPath));
    expect((await refusalOf(lost.prepare(meshOf('cp1')))).message).toMatch(/^SecretMissing: .* pins mesh keys/);
  });
});

describe('rotating a mesh key', () => {
  test('resumes with the same key until it is finished, and changes only that key', async () => {
    const place = await Workplace.withBundle(scratch());
    const { spec: first } = await place.prepare(meshOf('cp1', 'w1'));
    const before = await place.config('cp1');
    const request = { file: await place.file(meshOf('cp1', 'w1')), store: place.store, node: 'w1' };

    const again = (): Promise<string> => rotate(place, meshOf('cp1', 'w1'), 'w1');
    expect(await isRotating(request)).toBe(false);
    const [publicKey, racing] = await Promise.all([again(), again()]);
    expect(racing).toBe(publicKey);
    const { spec, warnings } = await place.prepare(meshOf('cp1', 'w1'));
    expect(warnings).toEqual([expect.stringContaining('firstboot mesh rotate w1')]);
    expect(partOf(spec, 'cp1')).toEqual(partOf(first, 'cp1'));
    expect(peerChanges(before, await place.config('cp1'), spec)).toEqual({
      add: [],
      remove: [],
      update: [{ name: 'w1', address: '10.210.0.2', publicKey, fields: ['publicKey'] }],
    });
    expect((await refusalOf(rotate(place, meshOf('cp1', 'w1'), 'cp1'))).message).toContain(
      'Finish it first: firstboot mesh rotate w1',
    );

    await finishMeshRotation({ ...request, publicKey: partOf(first, 'w1')?.publicKey ?? '' });
    expect([await isRotating(request), await again()]).toEqual([true, publicKey]);
    await finishMeshRotation({ ...request, publicKey });
    expect(await place.prepare(meshOf('cp1', 'w1'))).toMatchObject({ stored: [], lockChanged: false, warnings: [] });
    expect(await again()).not.toBe(publicKey);
  });

  test('is refused for a node that the file or the store does not know', async () => {
    const place = await Workplace.withBundle(scratch());
    expect((await refusalOf(rotate(place, meshOf('cp1'), 'CP1'))).message).toContain('Run: firstboot mesh rotate cp1');
    expect((await refusalOf(rotate(place, meshOf('cp1'), 'cp1'))).message).toContain('cp1 has no mesh key yet');
  });
});

test('KubeSpan is turned on with the subnets pinned, and needs no keys', async () => {
  const place = await Workplace.withBundle(scratch());
  const { spec } = await place.prepare(cluster({ mesh: { type: 'KubeSpan' }, nodes: [node('cp1'), node('w1')] }));
  expect(spec.mesh).toEqual({ type: 'kubespan', clusterTraffic: false });
  expect((await place.config('w1'))[0]).toMatchObject({
    machine: { network: { kubespan: { enabled: true } }, kubelet: { nodeIP: { validSubnets: ['192.0.2.21/32'] } } },
  });
  expect(await place.keys()).not.toContain('mesh');
});
