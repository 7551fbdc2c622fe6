// The records of a cluster of 1,000 nodes, on Raft storage with the server's default limits.
import { randomBytes, randomUUID } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import * as catalog from '../../../src/adapters/store/catalog.js';
import { recordPrepared, requirePrepared } from '../../../src/adapters/store/prepared.js';
import type { StoredRecord } from '../../../src/adapters/store/record.js';
import { newSeed, privateKeyFrom, publicKeyOf } from '../../../src/adapters/wireguard.js';
import { blankRecord } from '../../../src/domain/bootstrap/record.js';
import { allocate } from '../../../src/domain/mesh/record.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { startVault, type TestVault } from '../../support/vault.js';
import { at, failureOf, storeOpener } from './support.js';

const open = storeOpener();
let vault: TestVault;
beforeAll(async () => {
  vault = await startVault('raft');
});
afterAll(() => vault.stop());

const hex = (bytes: number): string => randomBytes(bytes).toString('hex');
const TIME = '2030-01-01T00:00:00.000Z';
const names = Array.from({ length: 1000 }, (_, index) => ({ name: `node-${String(index).padStart(4, '0')}` }));
const meshMembers = allocate([], names, '10.250.0.0/16', (name) => privateKeyFrom(newSeed(), name));
const spec = parseSpec({
  cluster: 'large',
  mesh: { type: 'wireguard', cidr: '10.250.0.0/16' },
  nodes: meshMembers.map(({ name, address, privateKey }, index) => ({
    name,
    role: index < 5 ? 'controlplane' : 'worker',
    address: `2001:db8::${index + 1}`,
    configDigest: hex(32),
    identity: { uuid: randomUUID() },
    mesh: { address, publicKey: publicKeyOf(privateKey), endpoint: `[2001:db8::${index + 1}]:51820` },
  })),
});
const refs = spec.nodes.map(({ name, address }) => ({ name, address }));
const store = () => open(vault.env());

async function storedFields(name: string): Promise<Record<string, unknown>> {
  type Answer = { data: { data: Record<string, unknown> } };
  return (await vault.api<Answer>('GET', name.replace('/', '/data/'))).data.data;
}

async function expectKept<T extends Record<string, unknown>>(record: StoredRecord<T>, value: T): Promise<void> {
  await record.update(() => value);
  expect((await record.read()).value).toEqual(value);
  // Vault would take more strings, so the form is checked too. The first release leaves a format past 1 alone.
  const fields = await storedFields(record.name);
  expect(fields).toEqual({ formatVersion: 2, encoding: 'json+gzip+base64', packed: expect.any(String) });
  expect(JSON.parse(gunzipSync(Buffer.from(String(fields['packed']), 'base64')).toString())).toEqual(value);
  expect(String(fields['packed']).length).toBeLessThan(2 ** 19);
}

test('the audit record is kept', () =>
  expectKept(catalog.auditRecord(store(), spec, 'audit/run'), {
    formatVersion: 1,
    cluster: 'large',
    workflow: 'applyCluster',
    runId: randomUUID(),
    startedBy: 'user@host',
    startedAt: TIME,
    outcome: 'succeeded',
    notes: {},
    nodes: refs.map((node) => ({ ...node, before: hex(32), after: hex(32), action: 'reboot' })),
  }));

test('the mesh record is kept', () =>
  expectKept(catalog.meshRecord(store(), spec), { formatVersion: 1, members: meshMembers }));

test('the applied record is kept', () =>
  expectKept(catalog.appliedRecord(store(), spec), {
    formatVersion: 1,
    cluster: 'large',
    idHash: hex(32),
    generation: 1,
    reached: { spec, at: TIME, runId: randomUUID() },
    members: spec.nodes.map(({ name, address, role, identity }) => ({
      name,
      address,
      role,
      hardware: { uuid: identity?.uuid, serial: hex(8), macs: [1, 2, 3, 4].map(() => hex(6).replace(/..\B/g, '$&:')) },
      disk: { path: '/dev/nvme0n1', sizeBytes: 2 ** 40, serial: hex(10), wwid: `eui.${hex(16)}` },
    })),
  }));

test('a ledger record of ten generations, each with the most attempts, is kept', () => {
  const attempt = () => ({ at: TIME, runId: randomUUID(), outcome: 'not-yet' as const, reason: 'time sync' });
  const generation = () => ({
    generation: 1,
    controlPlanes: refs.slice(0, 5),
    attempts: names.slice(-100).map(attempt),
  });
  const retirements = names.slice(-9).map(() => ({
    at: TIME,
    runId: randomUUID(),
    reason: 'rebuild',
    gone: [],
    earlier: { ...generation(), state: 'claimed' as const },
  }));
  return expectKept(catalog.ledgerRecord(store(), at('talos/_ledger'), hex(32)), {
    ...blankRecord('large'),
    ...generation(),
    retirements,
  });
});

test('the record of a prepared spec is kept', async () => {
  await recordPrepared(store(), spec);
  expect(await failureOf(() => requirePrepared(store(), spec))).toBe('no failure');
});

test('a record is stored as plain fields for as long as OpenBao takes it so', async () => {
  const record = catalog.meshRecord(store(), { store: { mount: 'secret', prefix: 'talos/small' } });
  await record.write({ formatVersion: 1, members: meshMembers.slice(0, 149) }, 0);
  expect(await storedFields(record.name)).toEqual({ formatVersion: 1, members: meshMembers.slice(0, 149) });
});

test('a packed record that is damaged is neither absent nor written over', async () => {
  const data = { formatVersion: 2, encoding: 'json+gzip+base64', packed: 'aHVudGVyMg==' };
  await vault.api('POST', 'secret/data/talos/damaged/mesh', { data });
  const record = catalog.meshRecord(store(), { store: { mount: 'secret', prefix: 'talos/damaged' } });
  expect(await failureOf(() => record.update(() => ({ formatVersion: 1, members: [] })))).toMatch(
    /^StoreMisconfigured: .* damaged record at secret\/talos\/damaged\/mesh/,
  );
});
