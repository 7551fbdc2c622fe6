import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { MASK } from '../../src/domain/diff/decrypted.js';
import { groupChanges, valueChanges } from '../../src/domain/diff/values.js';

const SECRET = 'hunter2hunter2';
const main = (machine: object = {}, cluster: object = {}): object => ({ version: 'v1alpha1', machine, cluster });
const document = (kind: string, fields: object): object => ({ apiVersion: 'v1alpha1', kind, ...fields });

test('public fields show their old and new values', () => {
  const live = main({ sysctls: { 'vm.swappiness': '17', gone: '1' }, time: { servers: ['a'] } });
  const pinned = main(
    { sysctls: { 'vm.swappiness': '18' }, time: { servers: ['a', 'b'] } },
    { proxy: { disabled: true } },
  );
  expect(valueChanges([live], [pinned, document('HostnameConfig', { hostname: 'w1' })])).toEqual([
    { path: 'machine.sysctls.vm.swappiness', old: '17', new: '18' },
    { path: 'machine.sysctls.gone', old: '1' },
    { path: 'machine.time.servers', old: '[a]', new: '[a, b]' },
    { path: 'cluster.proxy.disabled', new: 'true' },
    { path: 'HostnameConfig.hostname', new: 'w1' },
  ]);
});

test('a new item of a list is one change, under its name, and a new order is a change too', () => {
  const [a, b] = [
    { path: '/var/a', content: SECRET },
    { path: '/var/b', content: SECRET },
  ];
  expect(valueChanges([main({ files: [b] })], [main({ files: [a, b] })])).toEqual([
    { path: 'machine.files[/var/a].path', new: '/var/a' },
    { path: 'machine.files[/var/a].content', new: MASK },
  ]);
  expect(valueChanges([main({ files: [a, b] })], [main({ files: [b, a] })])).toMatchObject([{ path: 'machine.files' }]);
});

const mirror = (url: string): object => main({ registries: { mirrors: { 'docker.io': { endpoints: [url] } } } });

test.each<[string, (secret: string) => object]>([
  ['a token', (token) => main({ token })],
  ['a CA key', (key) => main({}, { etcd: { ca: { key } } })],
  ['an inline manifest', (contents) => main({}, { inlineManifests: [{ name: 'a', contents }] })],
  ['an inline manifest document', (manifest) => document('KubeInlineManifestConfig', { name: 'a', manifest })],
  ['a file', (content) => main({ files: [{ path: '/var/a', content }] })],
  ["a variable's value", (TOKEN) => main({ env: { TOKEN } })],
  ["a variable's name", (name) => main({ env: { [name]: '1' } })],
  ["an API server's variable", (TOKEN) => main({}, { apiServer: { env: { TOKEN } } })],
  ["a service's variable", (it) => document('ExtensionServiceConfig', { name: 'a', environment: [`KEY=${it}`] })],
  ['a registry login', (username) => main({ registries: { config: { 'r.example.com': { auth: { username } } } } })],
  ['a registry login document', (password) => document('RegistryAuthConfig', { name: 'r.example.com', password })],
  ['a login in a URL', (it) => mirror(`https://me:${it}@r.example.com`)],
  ['a login with a slash in a URL', (it) => mirror(`https://${it}/x@r.example.com`)],
  ['a path with an @', (it) => mirror(`https://r.example.com/a@${it}`)],
  ['a query', (it) => mirror(`https://r.example.com?token=${it}`)],
  ['a login in an image', (it) => main({ install: { image: `me:${it}@r.example.com/installer` } })],
  ['a flag', (it) => main({}, { apiServer: { extraArgs: { 'oidc-client-secret': it } } })],
  ['a kernel argument', (it) => main({ install: { extraKernelArgs: [`join=${it}`, it, `console=tty0 key=${it}`] } })],
  ['an annotation', (note) => main({ nodeAnnotations: { note } })],
  [
    'a WireGuard key',
    (it) => document('WireguardConfig', { name: 'wg0', privateKey: it, peers: [{ presharedKey: it }] }),
  ],
  ['a field of a later Talos', (novelty) => main({ install: { novelty } })],
  ['a kind of a later Talos', (it) => document('NovelConfig', { name: it, image: it, [it]: 1 })],
  ['a map where a public value belongs', (it) => main({ install: { disk: { [it]: it } } })],
])('%s is listed as changed, and masked', (_, holding) => {
  for (const live of [[], [holding(`old${SECRET}`)]]) {
    const text = JSON.stringify(valueChanges(live, [holding(SECRET)]));
    expect(text).toContain(MASK);
    expect(text).not.toContain(SECRET);
  }
});

test('a URL keeps its host, and a kernel argument that is known keeps its value', () => {
  expect(
    valueChanges([mirror('https://a.example.com/')], [mirror('https://me:pw@b.example.com:5000/v2')]),
  ).toMatchObject([{ old: '[https://a.example.com/]', new: `[https://${MASK}@b.example.com:5000/${MASK}]` }]);
  expect(valueChanges([main()], [main({ install: { extraKernelArgs: ['console=tty0', 'x=1'] } })])).toMatchObject([
    { new: `[console=tty0, ${MASK}]` },
  ]);
});

test('configs of any shape that differ have a change', () => {
  fc.assert(
    fc.property(fc.jsonValue(), fc.jsonValue(), fc.constantFrom('files', 'sysctls', 'network'), (a, b, field) => {
      fc.pre(JSON.stringify(a)?.length !== JSON.stringify(b)?.length);
      return valueChanges([main({ [field]: a })], [main({ [field]: b })]).length > 0;
    }),
    { seed: 1, numRuns: 200 },
  );
});

test('nodes with the same changes share an entry, an unread node is named, and a thousand stay under 1 MB', () => {
  const changes = [{ path: 'debug', new: 'true' }];
  const nodes = [
    { name: 'a', changes },
    { name: 'b', changes: [] },
    { name: 'c', changes: undefined },
    { name: 'd', changes },
  ];
  expect(groupChanges(nodes)).toEqual({ groups: [{ nodes: ['a', 'd'], changes, more: 0 }], unread: ['c'] });

  const many = Array.from({ length: 1000 }, (_, n) => ({
    name: `w${n}`,
    changes: Array.from({ length: 20 }, () => ({ path: `p${n}`, new: 'x'.repeat(200) })),
  }));
  const diff = groupChanges(many);
  expect(JSON.stringify(diff).length).toBeLessThan(1e6);
  expect(diff.groups.every(({ changes: shown, more }) => shown.length > 0 && shown.length + more === 20)).toBe(true);
});
