import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { appliedRecord, preparedRecord } from '../../../src/adapters/store/catalog.js';
import { openStore } from '../../../src/adapters/store/open.js';
import { preparedDigest, recordPrepared, requirePrepared } from '../../../src/adapters/store/prepared.js';
import { approvedSpec, type Plan } from '../../../src/domain/plan/plan.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import type { Spec } from '../../../src/domain/spec/schema.js';

const home = mkdtempSync(join(tmpdir(), 'firstboot-prepared-'));
const store = openStore({ FIRSTBOOT_HOME: home });
afterAll(async () => {
  await store.close();
  rmSync(home, { recursive: true });
});

const node = { name: 'cp1', role: 'controlplane', address: '192.0.2.1', configDigest: 'a'.repeat(64) };
const specOf = (cluster: string, identity?: object): Spec => parseSpec({ cluster, nodes: [{ ...node, identity }] });
const verdictOn = (spec: Spec, planOnly = false): Promise<string> =>
  requirePrepared(store, spec, { planOnly }).then(
    () => 'accepted',
    (error) => error.message,
  );

test.each([
  ['none', undefined],
  ['serial', { serial: 'ab-1' }],
])('a prepared spec is accepted once its approval has narrowed an identity of %s', async (cluster, declared) => {
  const spec = specOf(cluster, declared);
  await recordPrepared(store, spec);
  const identity = { uuid: '11111111-2222-3333-4444-555555555555', serial: 'AB-1', macs: ['52:54:00:12:34:56'] };
  const plan = { nodes: [{ name: 'cp1', action: 'apply', identity, disk: { path: '/dev/sda' } }] } as Plan;
  const approved = approvedSpec(spec, plan);
  expect([approved.nodes[0]?.identity?.uuid, await verdictOn(approved)]).toEqual([identity.uuid, 'accepted']);
});

test('an identity that is dropped or changed is refused until it is prepared, and planning it is not enough', async () => {
  const [first, other] = [specOf('lab', { serial: 'one' }), specOf('lab', { serial: 'two' })];
  const refused = expect.stringContaining('gives cp1 an identity that was not prepared');
  await recordPrepared(store, first);
  await recordPrepared(store, other, { planOnly: true });
  expect([await verdictOn(specOf('lab')), await verdictOn(other)]).toEqual([refused, refused]);
  await recordPrepared(store, other);
  expect([await verdictOn(first), await verdictOn(other)]).toEqual([refused, 'accepted']);
});

const edition = (cluster: string, digit: string): Spec =>
  parseSpec({ cluster, nodes: [{ ...node, configDigest: digit.repeat(64) }] });

test('only the last prepared spec and the applied one run, and any that is recorded can be planned', async () => {
  const [applied, earlier, last, draft, unknown] = ['1', '2', '3', '4', '5'].map((digit) => edition('last', digit));
  const reached = { spec: applied, at: '', runId: '' };
  const record = { formatVersion: 1 as const, cluster: 'last', idHash: '', generation: 1, reached, members: [] };
  await appliedRecord(store, applied!).write(record, 0);
  await recordPrepared(store, earlier!);
  await recordPrepared(store, last!);
  await recordPrepared(store, draft!, { planOnly: true });

  const verdicts = (planOnly: boolean) =>
    Promise.all([applied, earlier, last, draft, unknown].map((spec) => verdictOn(spec!, planOnly)));
  const unrecorded = expect.stringContaining('is not recorded');
  expect(await verdicts(false)).toEqual([
    'accepted',
    expect.stringContaining('is neither the one that was last prepared nor the applied one'),
    'accepted',
    expect.stringContaining('has only been planned'),
    unrecorded,
  ]);
  expect(await verdicts(true)).toEqual(['accepted', 'accepted', 'accepted', 'accepted', unrecorded]);
});

test('what 0.2.0 prepared runs until another spec is prepared', async () => {
  const spec = edition('released', '1');
  const nodes = spec.nodes.map(({ name, address, configDigest }) => ({
    name,
    address,
    configDigest,
    identities: [{}],
  }));
  await preparedRecord(store, spec, preparedDigest(spec)).write({ formatVersion: 1, planOnly: false, nodes }, 0);
  expect(await verdictOn(spec)).toBe('accepted');
  await recordPrepared(store, edition('released', '2'));
  expect(await verdictOn(spec)).toContain('is neither the one');
});
