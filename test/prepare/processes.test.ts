// How often talosctl runs, and that running it less changes no byte and skips no check.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { checkConfigs } from '../../src/activities/pins.js';
import { secretAt } from '../../src/adapters/store/catalog.js';
import { readPassed, recordPrepared } from '../../src/adapters/store/prepared.js';
import { denied } from '../../src/adapters/store/problems.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import { ConfigGenerator, type ConfigRequest } from '../../src/adapters/talos/generate.js';
import { createTalos, type Talos } from '../../src/adapters/talos/talos.js';
import type { Spec } from '../../src/domain/spec/schema.js';
import { formOf } from '../../src/prepare/config-form.js';
import { readWithoutSecrets } from '../../src/prepare/node-inputs.js';
import { prepare } from '../../src/prepare/prepare.js';
import { SharedRendering, varyingTexts } from '../../src/prepare/shared-rendering.js';
import { directStep } from '../activities/direct-step.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, documentsIn, node, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const generator = new ConfigGenerator('talosctl');
const document = (kind: string, fields: object): string => JSON.stringify({ apiVersion: 'v1alpha1', kind, ...fields });

async function requestFor(patches: string[]): Promise<ConfigRequest> {
  return {
    secrets: await sharedBundle(),
    cluster: 'lab',
    endpoint: 'https://192.0.2.1:6443',
    contract: 'v1.12',
    kubernetesVersion: 'v1.34.3',
    role: 'worker',
    patches,
  };
}

/** Renders each node both ways, and returns how many processes sharing took. */
async function sharedRuns(nodes: [hostname: string, address: string][], written: string[] = []): Promise<number> {
  let runs = 0;
  const shared = new SharedRendering({ config: (request) => ((runs += 1), generator.config(request)) });
  for (const [hostname, address] of nodes) {
    const request = await requestFor([
      JSON.stringify({ machine: { kubelet: { nodeIP: { validSubnets: [`${address}/32`] } } } }),
      document('HostnameConfig', { hostname, auto: 'off' }),
      document('LinkConfig', { name: 'eth0', addresses: [{ address: `${address}/24` }] }),
      ...written,
    ]);
    const own = { hostname, addresses: [address], written: written.map((text) => ({ text })) };
    const [ours, theirs] = await Promise.all([shared.config(request, own), generator.config(request)]);
    expect(ours).toEqual(theirs);
  }
  return runs;
}

test('nodes that differ in name and address take two processes, and get the bytes that talosctl gives each', async () => {
  const names = ['w1', 'eth0', 'e1.example.com', 'nan', `${'long-'.repeat(12)}one`];
  expect(await sharedRuns(names.map((name, index) => [name, `192.0.2.${10 ** (index % 3) + index}`]))).toBe(2);
});

test('a name that YAML reads as something else is rendered by talosctl', async () => {
  expect(await sharedRuns(['w1', 'no', '1e3', 'y'].map((name, index) => [name, `192.0.2.${index + 1}`]))).toBe(4);
});

test('a patch that matches one address, or holds a stand-in, changes no other node', async () => {
  const nodes: [string, string][] = [1, 2, 3].map((n) => [`w${n}`, `192.0.2.${n}`]);
  const deleting = document('LinkConfig', { name: 'eth0', addresses: [{ address: '192.0.2.2/24', $patch: 'delete' }] });
  // Each node is rendered by itself, after one template that is not used.
  expect(await sharedRuns(nodes, [deleting])).toBe(4);
  expect(await sharedRuns(nodes, ['machine: {nodeLabels: {a: firstboot-stand-in-hostname}}'])).toBe(4);
});

test.each<[string, object, object[], number]>([
  [
    'addresses, MACs and words',
    {
      machine: {
        certSANs: '${{ vars.a }}',
        network: {
          interfaces: [{ deviceSelector: { hardwareAddr: '${{ vars.mac }}' }, addresses: ['${{ node.address }}/24'] }],
        },
      },
    },
    [1, 2, 3, 4].map((n) => ({
      a: [`s${n}.example.com`, `198.51.100.${n}`, `2001:db8::${n}`],
      mac: `02:00:00:00:0a:0${n}`,
    })),
    2,
  ],
  [
    'values that Talos merges, quotes or respells',
    {
      machine: {
        network: { interfaces: [{ interface: '${{ vars.a }}', mtu: 9000 }] },
        time: { bootTimeout: '${{ vars.time }}' },
      },
    },
    ['eth1', 'eth2', 'eth0', 'yes'].map((a) => ({ a, time: '90s' })),
    4,
  ],
])('nodes with %s of their own get the bytes that talosctl gives each', async (_, patch, values, expected) => {
  const place = await Workplace.withBundle(scratch());
  const nodes = [node('cp1'), ...values.map((vars, index) => node(`w${index + 1}`, { vars }))];
  const first = { machine: { network: { interfaces: [{ interface: 'eth0', dhcp: true }] } } };
  const file = await place.file(cluster({ patches: { worker: [first, patch] }, nodes }));
  const inputs = (await readWithoutSecrets(file)).nodes.slice(1);
  const varies = varyingTexts(inputs.map((it) => ({ role: 'worker', patches: it.sharedPatches })))('worker');
  let runs = 0;
  const shared = new SharedRendering({ config: (request) => ((runs += 1), generator.config(request)) });
  for (const { node: own, sharedPatches: written } of inputs) {
    const request = await requestFor(written.map(({ text }) => text));
    const ours = shared.config(request, { hostname: own.name, addresses: [own.address.address], written, varies });
    expect(await ours).toEqual(await generator.config(request));
  }
  expect(runs).toBe(expected);
});

test('configs have one form only where talosctl gives them one verdict', async () => {
  const request = { ...(await requestFor([])), role: 'controlplane' };
  const base = { hostname: 'w1', san: 'w1.example.com', address: '10.0.0.1/24', mac: '02:00:00:00:00:0a', label: 'a' };
  const judged = async (changes: Partial<typeof base>) => {
    const { hostname, san, address, mac, label } = { ...base, ...changes };
    const interfaces = [{ deviceSelector: { hardwareAddr: mac }, addresses: [address] }];
    const machine = {
      install: { disk: '/dev/sda' },
      certSANs: [san],
      nodeLabels: { rack: label },
      network: { interfaces },
      kubelet: { nodeIP: { validSubnets: [address] } },
    };
    const own = [
      { apiVersion: 'v1alpha1', kind: 'HostnameConfig', hostname, auto: 'off' },
      { apiVersion: 'v1alpha1', kind: 'LinkConfig', name: 'eth7', addresses: [{ address }] },
    ];
    const { text } = await generator.config({
      ...request,
      patches: [{ machine, cluster: { etcd: { advertisedSubnets: [address] } } }, ...own].map((it) =>
        JSON.stringify(it),
      ),
    });
    const { verdict } = await createTalos().validate(text, { lane: 'test' });
    return { form: formOf(documentsIn(text)), verdict };
  };
  const first = await judged({});
  const longest = ['a', 'b', 'c', 'd'].map((it) => it.repeat(62)).join('.');
  const alike = [
    { hostname: longest, san: longest, address: '255.255.255.255/32', mac: 'ff:ff:ff:ff:ff:ff', label: 'Z'.repeat(63) },
    { hostname: 'a-', san: '0.0.0.0', address: '1.0.0.0/8', mac: '00:00:00:00:00:00', label: '0._-9' },
  ];
  expect([first, ...(await Promise.all(alike.map(judged)))]).toEqual(
    Array(3).fill({ form: first.form, verdict: 'valid' }),
  );
  const refused = [{ hostname: 'a'.repeat(64) }, { address: '0.0.0.0/8' }, { label: 'a-' }, { label: 'a'.repeat(64) }];
  for (const { form, verdict } of await Promise.all(refused.map(judged)))
    expect([form === first.form, verdict]).toEqual([false, 'invalid']);
});

test('prepare validates each form of config once, and preflight only what that has not covered', async () => {
  const place = await Workplace.withBundle(scratch());
  const talosctl = join(scratch(), 'talosctl');
  writeFileSync(talosctl, '#!/bin/sh\necho "$1" >> "$0.calls"\nexec talosctl "$@"\n', { mode: 0o755 });
  const file = await place.file(cluster({ nodes: ['cp1', 'w1', 'w2', 'w3', 'w4'].map((name) => node(name)) }));
  const counted = (): Record<string, number> => {
    const calls = readFileSync(`${talosctl}.calls`, 'utf8').split('\n');
    rmSync(`${talosctl}.calls`);
    return Object.fromEntries(['gen', 'validate'].map((it) => [it, calls.filter((call) => call === it).length]));
  };
  const { spec } = await prepare({ file, store: place.store, talosctl });
  expect(counted()).toEqual({ gen: 3, validate: 2 });
  expect(await prepare({ file, store: place.store, talosctl })).toMatchObject({ stored: [], lockChanged: false });
  expect(counted()).toEqual({ gen: 3, validate: 0 });

  const version = await createTalos().checkTool();
  const validated = async (of: Spec, tool = version, store = place.store): Promise<number> => {
    let calls = 0;
    const talos: Partial<Talos> = {
      checkTool: () => Promise.resolve(tool),
      validate: () => ((calls += 1), Promise.resolve({ verdict: 'valid' })),
    };
    expect((await checkConfigs(directStep(store, { talos: talos as Talos }), of)).nodes).toHaveLength(5);
    return calls;
  };
  // A saved plan records its spec again, without having validated anything.
  await recordPrepared(place.store, spec);
  expect(await validated(spec)).toBe(0);
  expect(await validated(spec, 'v1.99.0')).toBe(5);
  const handWritten = { ...spec, nodes: spec.nodes.map((it) => ({ ...it, configVersion: undefined })) };
  expect(await validated(handWritten)).toBe(5);
  const narrow: SecretStore = Object.assign(Object.create(null), {
    read: (...[path, at]: Parameters<SecretStore['read']>) =>
      path.key.includes('.prepared') ? Promise.reject(denied('No.', 'Ask.')) : place.store.read(path, at),
  });
  expect(await validated(spec, version, narrow)).toBe(5);

  const text = String((await secretAt(place.store, spec, 'nodes/w1').read()).value!['config']);
  const passed = await readPassed(place.store, spec, version);
  expect([passed(text, 'metal'), passed(text, 'container'), passed(`${text}\f`, 'metal')]).toEqual([
    true,
    false,
    false,
  ]);
});
