import { expect, test } from '@jest/globals';
import { parseSecretYaml } from '../../../src/adapters/yaml.js';
import { diffConfigs } from '../../../src/domain/config/diff.js';

function diff(live: string, pinned: string) {
  const [a, b] = [live, pinned].map(parseSecretYaml).map((it) => (it.parsed ? it.documents : []));
  return diffConfigs(a!, b!);
}

const link = (name: string, port: number): string => `---\nkind: WireguardConfig\nname: ${name}\nlistenPort: ${port}\n`;

test('comments, line ends, and the order of keys and documents are cosmetic', () => {
  const live = `machine: {type: worker, token: a}\n${link('wg0', 1)}${link('wg1', 2)}`;
  const pinned = `# note\n${link('wg1', 2)}${link('wg0', 1)}---\nmachine:\n  token: "a"\n  type: worker\n`.replaceAll(
    '\n',
    '\r\n',
  );
  expect(diff(live, pinned)).toEqual({ kind: 'cosmetic', paths: [] });
});

test('documents are matched by kind and name, and a list in another order is a change', () => {
  const live = `machine: {certSANs: [a, b]}\n${link('wg0', 1)}${link('wg1', 2)}`;
  const pinned = `machine: {certSANs: [b, a]}\n${link('wg2', 2)}${link('wg0', 3)}`;
  expect(diff(live, pinned)).toEqual({
    kind: 'changed',
    paths: ['WireguardConfig/wg0.listenPort', 'WireguardConfig/wg1', 'WireguardConfig/wg2', 'machine.certSANs'],
  });
});

test('a path holds no value, and no key that a user chose', () => {
  const pinned = `
machine:
  env: {hunter2: hunter2}
  files: [{content: hunter2}]
  nodeLabels: {hunter2: x}
  registries: {config: {hunter2: {auth: {password: hunter2}}}}
  future: {"hunter2 !": 1}
cluster: {apiServer: {extraArgs: {hunter2: x}}, extraManifestHeaders: {hunter2: x}}
---
kind: EnvironmentConfig
variables: {hunter2: x}
---
kind: RegistryAuthConfig
name: "https://user:hunter2@registry"`;
  const { paths } = diff('machine: {}\n---\nkind: EnvironmentConfig', pinned);
  expect(paths).toHaveLength(9);
  expect(paths).toEqual(
    expect.arrayContaining([
      'machine.env',
      'machine.registries.config',
      'cluster.apiServer.extraArgs',
      'EnvironmentConfig.variables',
    ]),
  );
  expect(paths.join()).not.toContain('hunter2');
});

test('new image tags alone are Kubernetes versions, but not with another repository or another change', () => {
  const config = (image: string, more = ''): string =>
    `machine: {kubelet: {image: "${image}"}${more}}\n---\nkind: KubeProxyConfig\nimage: "${image}"`;
  const live = config('r:5000/k:v1.34.0');
  expect(diff(live, config('r:5000/k:v1.35.0@sha256:ab')).kind).toBe('kubernetes-versions');
  expect(diff(live, config('other/k:v1.35.0')).kind).toBe('changed');
  expect(diff(live, config('r:5000/k:v1.35.0', ', token: a')).kind).toBe('changed');
});

test('the paths are bounded, and say how many were left out', () => {
  const { paths } = diff('', Array.from({ length: 50 }, (_, index) => link(`wg${index}`, 1)).join(''));
  expect([paths.length, paths.at(-1)]).toEqual([20, 'and 31 more']);
});
