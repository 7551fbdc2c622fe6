import { describe, expect, test } from '@jest/globals';
import { parseTalosYaml } from '../../src/adapters/talos/yaml.js';
import { parseSecretYaml } from '../../src/adapters/yaml.js';

const doubling = Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join('\n');

describe.each([
  ["people's files", parseSecretYaml],
  ['configs and resources', parseTalosYaml],
])('the reader of %s', (_, parse) => {
  test.each<[string, unknown[]]>([
    ['\uFEFFa: 1\r\n---\r\n# nothing\r\n---\r\nb: [x, true]\r\n', [{ a: 1 }, { b: ['x', true] }]],
    ['a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}', [{ a: { x: 1, y: 1 }, b: { x: 1, y: 2 } }]],
    ['[1234e567, 0x1ffffffffffffffff, 0o17, 2020-01-01]', [['1234e567', '0x1ffffffffffffffff', 15, '2020-01-01']]],
    ['a: !x {b: !y [!z 1]}', [{ a: { b: ['1'] } }]],
    ['a: [\n  1,\n]\n', [{ a: [1] }]],
    ['', []],
  ])('reads %j as Talos does', (text, documents) => {
    expect(parse(text)).toEqual({ parsed: true, documents });
  });

  test.each(['a: *hunter2', 'a: "hunter2\n', 'hunter2: 1\nhunter2: 2', 'a: !hunter2!x b', 'a: !hunter2{ b'])(
    'refuses %j without quoting it',
    (text) => {
      expect(parse(text)).toEqual({ parsed: false, where: expect.not.stringContaining('hunter') });
    },
  );

  test.each(['a: &a [*a]', `a0: &a0 [x]\n${doubling}`])('refuses an alias that has no end (%#)', (text) => {
    expect(parse(text)).toEqual({ parsed: false, where: 'an alias that is unresolved or expands too far' });
  });
});
