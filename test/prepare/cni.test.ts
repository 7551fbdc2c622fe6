import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { type ManifestObject, parseManifest } from '../../src/adapters/kubernetes/manifest.js';
import { at, textAt } from '../../src/domain/config/tree.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const daemonSet = (name: string): string =>
  `apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: ${name}, namespace: net}\n`;

const configs = clusterConfigs({ endpoint: '192.0.2.11', secrets: await sharedBundle(), cni: 'none' });
/** A config that is already rendered spares a talosctl process at each prepare. */
const withCni = (fields: object): object => ({
  cluster: 'lab',
  nodes: [node('cp1', { config: 'cp1.yaml' })],
  ...fields,
});

async function workplace(): Promise<Workplace> {
  const place = await Workplace.withBundle(scratch());
  place.write('cp1.yaml', configs.config({ role: 'controlplane' }));
  return place;
}

async function withChart(): Promise<Workplace> {
  const place = await workplace();
  cpSync('test/prepare/chart', join(place.folder, 'chart'), { recursive: true });
  return place;
}

describe('the CNI', () => {
  test('none turns off Flannel and leaves no DaemonSet to wait for, as does a patch that says so', async () => {
    const place = await Workplace.withBundle(scratch());
    expect((await place.prepare(cluster({ cni: 'none' }))).spec.cni).toEqual({});
    expect(at((await place.config('cp1'))[0], 'cluster.network.cni.name')).toBe('none');
    expect(
      (await place.prepare(cluster({ patches: [{ cluster: { network: { cni: { name: 'none' } } } }] }))).spec.cni,
    ).toEqual({});
  });

  test('a manifest is pinned the same way with either line end, and its DaemonSet is found', async () => {
    const place = await workplace();
    const file = withCni({ cni: { manifest: 'cni.yaml' } });
    place.write('cni.yaml', daemonSet('agent'));
    expect((await place.prepare(file)).spec.cni).toEqual({
      daemonSet: 'net/agent',
      manifestKey: 'cni',
      manifestDigest: digestOf(daemonSet('agent')),
    });
    place.write('cni.yaml', `\uFEFF${daemonSet('agent').replaceAll('\n', '\r\n')}`);
    expect((await place.prepare(file)).stored).toEqual([]);
  });

  test('a manifest with two likely DaemonSets, or with something that is no object, is refused, unless one is named', async () => {
    const place = await workplace();
    place.write('two.yaml', `${daemonSet('a')}---\n${daemonSet('b')}`);
    place.write('values.yaml', 'ipam: {mode: kubernetes}\nipam: repeated, which kubectl takes\n');
    expect((await refusalOf(place.prepare(withCni({ cni: { manifest: 'two.yaml' } })))).message).toContain(
      'pick one of: net/a, net/b',
    );
    expect((await refusalOf(place.prepare(withCni({ cni: { manifest: 'values.yaml' } })))).message).toContain(
      'without a valid apiVersion',
    );
    expect(await place.prepare(withCni({ cni: { manifest: 'two.yaml', daemonSet: 'net/c' } }))).toMatchObject({
      spec: { cni: { daemonSet: 'net/c' } },
      warnings: ['The first boot waits for net/c, but the CNI manifest has net/a, net/b.'],
    });
  });

  test('a chart gives what an install would create: CRDs, objects in its namespace, install hooks', async () => {
    const place = await withChart();
    const { spec } = await place.prepare(
      cluster({ cni: { chart: './chart', namespace: 'net', values: { mode: 'native' } } }),
    );
    const manifest = await place.text('cni', 'manifest');
    const objects = (parseManifest(manifest) as ManifestObject[]).map(({ body }) => body);

    expect(spec.cni).toEqual({ daemonSet: 'net/toynet-agent', manifestKey: 'cni', manifestDigest: digestOf(manifest) });
    expect(
      objects
        .map((it) => ['kind', 'metadata.namespace', 'metadata.name'].map((path) => textAt(it, path) ?? '-').join(' '))
        .toSorted(),
    ).toEqual([
      'ConfigMap net settings',
      'CustomResourceDefinition - pools.toynet.example.com',
      'DaemonSet net toynet-agent',
      'DaemonSet net toynet-proxy',
      'Job net post-install',
      'Namespace - net',
      'Pool - default',
      'Secret net key',
      'ServiceAccount net listed',
      'ServiceAccount other placed',
    ]);
    expect(objects).toContainEqual(expect.objectContaining({ data: { mode: 'native', kubernetes: 'v1.34.3' } }));
    expect(manifest).toContain('defaultMode: 0400');
  });

  test("a chart finds the kinds of the cluster's Kubernetes, and the API versions that the file adds", async () => {
    const place = await withChart();
    const asked = { pdb: 'policy/v1/PodDisruptionBudget', monitors: 'monitoring.coreos.com/v1', other: 'other.io/v1' };
    const data = Object.entries(asked).map(
      ([name, api]) => `  ${name}: "{{ .Capabilities.APIVersions.Has "${api}" }}"`,
    );
    const header = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: found}\ndata:';
    place.write('chart/templates/found.yaml', [header, ...data].join('\n'));
    await place.prepare(withCni({ cni: { chart: 'chart', apiVersions: [asked.monitors] } }));
    const objects = parseManifest(await place.text('cni', 'manifest')) as ManifestObject[];
    expect(objects.map(({ body }) => at(body, 'data'))).toContainEqual({
      pdb: 'true',
      monitors: 'true',
      other: 'false',
    });
  });

  test('a manifest, a patch or a file of a chart that is a pipe with no writer is refused', async () => {
    const place = await withChart();
    execFileSync('mkfifo', ['pipe.yaml', 'chart/templates/pipe.yaml'], { cwd: place.folder });
    const refusal = async (file: object) => (await refusalOf(place.prepare(file))).message;
    expect(await refusal(withCni({ cni: { manifest: 'pipe.yaml' } }))).toContain('is a pipe with nothing to read');
    expect(await refusal(cluster({ patches: ['pipe.yaml'] }))).toContain('is a pipe with nothing to read');
    expect(await refusal(withCni({ cni: { chart: 'chart' } }))).toContain('a pipe or a device');
  });

  test("a chart's generated key stays until its values or its files change", async () => {
    const place = await withChart();
    const file = withCni({ cni: { chart: 'chart', values: ['values.yaml'] } });
    const pin = async (): Promise<string | undefined> => (await place.prepare(file)).spec.cni.manifestDigest;
    place.write('values.yaml', 'mode: native\nother: yes\n');
    const first = await pin();

    place.write('values.yaml', '# the same\r\nother: true\r\nmode: "native"\r\n');
    expect(await place.prepare(file)).toMatchObject({ stored: [], lockChanged: false });

    place.write('values.yaml', 'mode: native\nother: "yes"\n');
    const second = await pin();
    appendFileSync(join(place.folder, 'chart', 'values.yaml'), 'more: true\n');
    expect(new Set([first, second, await pin()]).size).toBe(3);
  });

  test("a Kubernetes upgrade keeps a chart's generated key, and another edit that would replace it is held", async () => {
    const place = await withChart();
    const file = (fields: object, mode = 'native'): object =>
      cluster({ cni: { chart: 'chart', values: { mode } }, ...fields });
    const key = async () => /^  key: (\w{32})$/m.exec(await place.text('cni', 'manifest'))![1];
    await place.prepare(file({}));
    await place.put('state/cni', { formatVersion: 1, kubeSystemUid: 'a', state: 'applied' });
    const first = await key();

    const newer = { kubernetesVersion: 'v1.35.0' };
    await place.prepare(file(newer));
    expect(await place.text('cni', 'manifest')).toContain('kubernetes: v1.35.0');
    expect(await key()).toBe(first);

    const { message } = await refusalOf(place.prepare(file(newer, 'tunnel')));
    expect(message).toContain('Secret kube-system/key');
    expect(await key()).toBe(first);
    await place.prepare(file({ ...newer, acknowledge: ['new-cni-keys'] }, 'tunnel'));
    expect(await key()).not.toBe(first);
  }, 120_000);

  test('a chart from a repository is downloaded once, and a repeat needs no network', async () => {
    const place = await withChart();
    const served = scratch();
    for (const name of ['CACHE', 'CONFIG', 'DATA']) process.env[`HELM_${name}_HOME`] = scratch();
    execFileSync('helm', ['package', join(place.folder, 'chart')], { cwd: served, env: process.env });
    execFileSync('helm', ['repo', 'index', '.'], { cwd: served, env: process.env });
    const server = createServer((request, response) => response.end(readFileSync(join(served, request.url ?? ''))));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const repo = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const file = withCni({ cni: { chart: 'toynet', repo, version: '1.0.0' } });

    const { spec } = await place.prepare(file).finally(() => server.close());
    expect(spec.cni.daemonSet).toBe('kube-system/toynet-agent');
    expect(await place.prepare(file)).toMatchObject({ spec, stored: [] });
  });

  test("helm's complaint is passed on without the value that it quotes, and nothing is stored", async () => {
    const place = await withChart();
    const error = await refusalOf(
      place.prepare(withCni({ cni: { chart: 'chart', values: { refuse: 'hunter2hunter2' } } })),
    );
    expect(error.message).toMatch(/cni\.chart cannot be rendered by helm: .*templates\/all\.yaml.*cannot use <value>/);
    expect(await place.keys()).toEqual(['secrets']);
  });
});
