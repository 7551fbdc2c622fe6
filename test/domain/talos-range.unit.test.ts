import { expect, test } from '@jest/globals';
import { parseSecretYaml } from '../../src/adapters/yaml.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { versionProblems } from '../../src/domain/preflight/machine.js';
import { parseSpec } from '../../src/domain/spec/parse.js';

const [node] = parseSpec({
  cluster: 'lab',
  nodes: [{ name: 'cp1', role: 'controlplane', address: '192.0.2.11', configDigest: '0'.repeat(64) }],
}).nodes;

test.each(['v1.12.0', 'v1.13.9', 'v1.14.0-rc.1'])('a machine that runs %s may get a config', (version) => {
  expect(versionProblems(node!, factsOf([]), version)).toEqual([]);
});

test.each(['v1.11.6', 'v2.12.0', undefined])('a machine that reports %s is refused, with the range', (version) => {
  expect(versionProblems(node!, factsOf([]), version)).toMatchObject([
    { type: 'InvalidConfig', message: expect.stringContaining('Talos 1.12 to 1.14') },
  ]);
});

test('a running node of a newer minor version gets another config only where the file acknowledges that', () => {
  expect(versionProblems(node!, factsOf([]), 'v1.15.0')).toMatchObject([
    { type: 'InvalidConfig', next: expect.stringContaining('acknowledge: [newer-talos]') },
  ]);
  expect(versionProblems(node!, factsOf([]), 'v1.15.0', ['newer-talos'])).toEqual([]);
  expect(versionProblems(node!, factsOf([]), 'v1.11.6', ['newer-talos'])).toHaveLength(1);
});

test('what Go cannot read as a number is text, and its numbers stay numbers', () => {
  expect(parseSecretYaml('[1234e567, 0x5000c500a1b2c3d4e5, 1e3, 0x10, .inf, 107374182400]')).toEqual({
    parsed: true,
    documents: [['1234e567', '0x5000c500a1b2c3d4e5', 1000, 16, Infinity, 107_374_182_400]],
  });
});
