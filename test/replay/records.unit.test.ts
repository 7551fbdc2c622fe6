// Records as the first release stored them, which every later release must open.
import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { ledgerView } from '../../src/activities/ledger.js';
import { LEDGER } from '../../src/adapters/store/catalog.js';
import { parseRecord } from '../../src/adapters/store/record.js';
import { auditRecordSchema } from '../../src/domain/audit.js';
import { decideBootstrap } from '../../src/domain/bootstrap/decision.js';
import { type Attempt, withAttempt } from '../../src/domain/bootstrap/record.js';

const stored = (name: string) =>
  JSON.parse(readFileSync(new URL(`records/format-1/${name}.json`, import.meta.url), 'utf8'));
const { target } = stored('ledger-claimed');

test.each([
  ['claimed', { row: 12, action: 'wait' }],
  ['confirmed', { row: 8, type: 'ClusterLost' }],
  ['retired', { row: 11, action: 'call' }],
])(
  'a %s ledger record of format 1 opens whole, and still decides what an empty control plane gets',
  (state, decision) => {
    const record = stored(`ledger-${state}`);
    const ledger = ledgerView(parseRecord(LEDGER, { state: 'present', version: 1, fields: record }), record.cluster);
    expect(ledger).toEqual({ state: 'present', version: 1, record: { ...record, state } });
    const controlPlanes = [{ ...target, state: 'empty', discovered: [], gaveUpJoining: false }];
    expect(
      decideBootstrap({ ledger, controlPlanes, target, kubeconfigStored: false, now: Date.now(), resendMs: 1 }),
    ).toMatchObject(decision);
  },
);

test('a record that is full drops refusals, and keeps each call that may have landed', () => {
  const attempt = (outcome: Attempt['outcome']): Attempt => ({ ...stored('ledger-claimed').attempts[0], outcome });
  let attempts = [attempt('not-yet'), attempt('unknown')];
  for (let count = 0; count < 150; count += 1) attempts = withAttempt(attempts, attempt('not-yet'));
  expect([attempts.length, attempts[1]?.outcome]).toEqual([100, 'unknown']);
});

test('an audit record of format 1 opens whole', () => {
  expect(auditRecordSchema.parse(stored('audit'))).toEqual({
    ...stored('audit'),
    formatVersion: 1,
    outcome: 'succeeded',
  });
});
