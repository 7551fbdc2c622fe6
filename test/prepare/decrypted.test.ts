import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { generateIdentity, identityToRecipient } from 'age-encryption';
import { stringify } from 'yaml';
import { readDecrypted, readSides } from '../../src/activities/diff/decrypted.js';
import { preparedDigest } from '../../src/adapters/store/prepared.js';
import { valueChanges } from '../../src/domain/diff/values.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, node, refusalOf, Workplace } from './support.js';

const scratch = scratchFolders();
const key = await generateIdentity();
const recipient = await identityToRecipient(key);
process.env['SOPS_AGE_KEY'] = key;
afterAll(() => {
  delete process.env['SOPS_AGE_KEY'];
});

function encrypted(place: Workplace, name: string, documents: object[], ...flags: string[]): string {
  const path = place.write(name, documents.map((it) => stringify(it)).join('---\n'));
  execFileSync('sops', ['encrypt', '--in-place', '--age', recipient, ...flags, path], { env: process.env });
  return name;
}

const secrets = [
  { machine: { nodeLabels: { tenant: 'hunter2' }, time: { bootTimeout: '4242s' }, certSANs: ['hunter2.example.com'] } },
  { apiVersion: 'v1alpha1', kind: 'RegistryAuthConfig', name: 'hunter2.example.com', username: 'a', password: 'b' },
];

test.each(['patch.yaml', 'wrapped.patch'])(
  'a diff masks the values and names of %s, however talosctl spells them',
  async (name) => {
    const place = await Workplace.withBundle(scratch());
    await place.prepare(cluster());
    const before = await place.config('cp1');
    const open = { machine: { sysctls: { 'vm.swappiness': '17' } } };
    const { spec } = await place.prepare(cluster({ patches: [encrypted(place, name, secrets), open] }));
    const { fields } = await readDecrypted(place.store, spec);
    const after = await place.config('cp1');

    const added = valueChanges(before, after, { live: [], pinned: fields });
    expect(added).toContainEqual({ path: 'machine.sysctls.vm.swappiness', new: '17' });
    expect(added).toContainEqual({ path: expect.stringMatching(/^machine.time/), new: '(masked)' });
    const removed = [fields, 'unknown' as const].map((live) => valueChanges(after, before, { live, pinned: [] }));
    expect(JSON.stringify([added, removed, fields])).not.toMatch(/hunter2|42s/);
  },
);

test('encrypting a patch changes no pin, and masks only what sops encrypted', async () => {
  const place = await Workplace.withBundle(scratch());
  const patch = { machine: { nodeLabels: { tenant: 'hunter2', rack: 'a' } } };
  await place.prepare(cluster({ patches: [patch] }));
  const file = cluster({ patches: [encrypted(place, 'patch.yaml', [patch], '--encrypted-regex=^tenant$')] });
  const { spec, ...prepared } = await place.prepare(file);
  expect(prepared).toMatchObject({ stored: [], lockChanged: false });
  expect((await readDecrypted(place.store, spec)).fields).toEqual([['', 'machine', 'nodeLabels', 'tenant']]);
  expect(readFileSync(prepared.lockPath, 'utf8')).not.toContain('tenant');
});

test('nothing is taken for public in a config of 0.2.0, or in one that no spec pins', async () => {
  const place = await Workplace.withBundle(scratch());
  const { spec } = await place.prepare(cluster());
  expect((await readSides(place.store, spec))('another digest')).toEqual({ live: 'unknown', pinned: [] });
  const record = `nodes/.prepared/${preparedDigest(spec)}`;
  await place.put(record, { ...(await place.fields(record)), validated: { talosctl: 'v1.12.6', configs: [] } });
  expect(await readDecrypted(place.store, spec)).toEqual({ fields: 'unknown', cniNames: true });
});

test("a rule's message quotes no decrypted value", async () => {
  const place = await Workplace.withBundle(scratch());
  const patch = {
    machine: { files: [{ op: 'create', path: '/etc/hunter2', content: 'x' }] },
    cluster: { network: { serviceSubnets: ['192.0.2.77/24'] } },
  };
  const { message } = await refusalOf(place.prepare(cluster({ patches: [encrypted(place, 'patch.yaml', [patch])] })));
  expect(message).toContain('outside /var');
  expect(message).toContain('the service range (masked)');
  expect(message).not.toMatch(/hunter2|\/24/);
});

test("helm's complaint quotes no decrypted value, however short", async () => {
  const place = await Workplace.withBundle(scratch());
  cpSync('test/prepare/chart', join(place.folder, 'chart'), { recursive: true });
  place.write('chart/templates/pin.yaml', '{{ fail (printf "bad pin %s" .Values.pin) }}');
  const cni = { chart: 'chart', values: encrypted(place, 'values.yaml', [{ pin: 'q7z9' }]) };
  expect((await refusalOf(place.prepare(cluster({ cni })))).message).toContain('bad pin (masked)');
});

test.each<[object, RegExp]>([
  [
    { apiVersion: 'v1alpha1', kind: 'HostnameConfig', hostname: 'hunter2' },
    /p.yaml:3:11: hostname has a secret as the hostname/,
  ],
  [
    { cluster: { controlPlane: { endpoint: 'https://hunter2.example.com' } } },
    /p.yaml:3:19: cluster.controlPlane.endpoint has a secret/,
  ],
  [
    { machine: { install: { diskSelector: { serial: 'hunter2' } } } },
    /p.yaml:4:21: machine.install.diskSelector.serial has a secret/,
  ],
  [
    { machine: { kubelet: { image: 'hunter2.example.com/kubelet:v1.34.3' } } },
    /p.yaml:3:16: machine.kubelet.image has a secret/,
  ],
])('%j is refused at its line, since a plan would show it', async (patch, message) => {
  const place = await Workplace.withBundle(scratch());
  const refusal = await refusalOf(place.prepare(cluster({ patches: [encrypted(place, 'p.yaml', [patch])] })));
  expect(refusal.problems.map((it) => it.message)).toEqual([expect.stringMatching(message)]);
  expect(JSON.stringify(refusal.problems)).not.toContain('hunter2');
});

test('a whole config may be encrypted where the file says who the node is, or lets that be shown', async () => {
  const place = await Workplace.withBundle(scratch());
  await place.prepare(cluster());
  const config = encrypted(place, 'cp1.yaml', (await place.config('cp1')) as object[]);
  const file = (name: string, more = {}): object => ({ cluster: 'lab', nodes: [node(name, { config })], ...more });
  expect((await place.draft(file('cp1'))).spec.nodes).toHaveLength(1);
  expect((await refusalOf(place.draft(file('other1')))).message).toContain('has a secret as the hostname');
  expect((await place.draft(file('other1', { acknowledge: ['secret-in-plan'] }))).spec.nodes).toHaveLength(1);
});
