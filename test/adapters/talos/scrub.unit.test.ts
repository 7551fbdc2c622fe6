import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { scrubReasons } from '../../../src/adapters/talos/scrub.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { clusterConfigs } from '../../support/configs.js';
import { RUNS } from './support.js';

/** Words of letters that never stand together in the messages around them, so that any piece of one that shows is a leak. */
const word = fc.string({ unit: fc.constantFrom('z', 'Z', 'j', 'J', 'q', 'Q'), minLength: 2, maxLength: 12 });
const separator = fc.constantFrom(' ', '\n', '-', '.', '"', '`', "'", '/', '7', ': ', '\\', '+', 'é');
const secrets = fc
  .array(fc.tuple(word, separator), { minLength: 1, maxLength: 4 })
  .map((parts) => parts.flat().join('').slice(0, -1));
const PIECE = /[zjq]{2}/i;
const LONG_PIECE = /[zjq]{6}/i;

const ECHOES: ((secret: string) => string)[] = [
  (secret) => `1 error occurred:\n\t* invalid token ${JSON.stringify(secret)}\n`,
  (secret) => `1 error occurred:\n\t* invalid token: ${secret} is not allowed\n`,
  (secret) => `rpc error: code = InvalidArgument desc = bad value '${secret}' (${secret.toLowerCase()})`,
  (secret) => `yaml: unmarshal errors:\n  line 3: cannot unmarshal !!str \`${secret.slice(0, 7)}...\` into bool\n`,
  (secret) =>
    `unknown keys found during decoding:\n${stringify({ machine: { tokn: secret, list: [{ inner: secret }, secret] } })}`,
  (secret) => `this config change can't be applied\ndiff:\n--- a\n+++ b\n+  token: ${secret}\n`,
];

test('no word of a value survives however talosctl quotes it, and at most five letters of one that is cut in two', () => {
  const property = fc.property(
    secrets,
    fc.constantFrom(...ECHOES),
    fc.nat(30),
    fc.boolean(),
    (secret, echo, cut, broken) => {
      const config = stringify({ machine: { token: secret } }) + (broken ? '\t: [' : '');
      const stderr = echo(secret);
      expect(scrubReasons(stderr, config).join()).not.toMatch(PIECE);
      for (const text of [stderr.slice(0, -1 - cut), `error near ${secret.slice(cut)}`])
        expect(scrubReasons(text, config).join()).not.toMatch(LONG_PIECE);
    },
  );
  fc.assert(property, { ...RUNS, numRuns: 3000 });
});

test('any text gives a few short reasons', () => {
  const property = fc.property(
    fc.array(fc.string({ unit: 'binary', size: 'medium' }), { size: 'medium' }),
    fc.string(),
    (lines, config) => {
      const reasons = scrubReasons(lines.join('\n'), config);
      expect([reasons.length <= 10, reasons.every(({ length }) => length <= 240)]).toEqual([true, true]);
    },
  );
  fc.assert(property, { ...RUNS, numRuns: 50 });
});

const configs = clusterConfigs({ endpoint: '192.0.2.1' });

test.each<[string, Record<string, unknown>, RegExp]>([
  ['a mistyped field', { machine: { tokn: 'zzjjqqzzjj' } }, /unknown fields: machine\.tokn/],
  [
    'a secret that became a key under a mistyped field',
    { machine: { envv: { zzjjqqzzjj: null } } },
    /unknown fields: machine\.envv/,
  ],
  ['text in place of a flag', { machine: { install: { wipe: 'zzjjqqzzjj' } } }, /line \d+: cannot/],
  ['text in place of a role', { machine: { type: 'zzjjqqzzjj' } }, /machine type/],
  ['text in place of a subnet', { cluster: { etcd: { advertisedSubnets: ['zzjjqq zzjj'] } } }, /subnet is not valid/],
])('the real talosctl refuses %s with a reason that helps and holds no value', async (_what, patch, helps) => {
  const result = await createTalos().validate(configs.config({ role: 'controlplane', patch }), { lane: 'test' });
  expect(result).toMatchObject({ verdict: 'invalid', reasons: expect.arrayContaining([expect.stringMatching(helps)]) });
  expect(JSON.stringify(result)).not.toMatch(PIECE);
});
