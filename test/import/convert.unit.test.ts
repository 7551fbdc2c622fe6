import { describe, expect, test } from '@jest/globals';
import { at } from '../../src/domain/config/tree.js';
import { Blanks, parseAll, readAsGo } from '../../src/import/convert/blanks.js';
import { differingFields, patchesBetween } from '../../src/import/convert/compare.js';
import { expandTemplate } from '../../src/import/convert/go-template.js';
import { layOut } from '../../src/import/convert/layout.js';
import type { Patch } from '../../src/import/convert/setup.js';
import { Values } from '../../src/import/convert/values.js';

const machine = (fields: object) => [{ machine: fields }];

describe('the comparison', () => {
  test.each([
    ['an empty map', { type: 'worker', network: {} }, { type: 'worker' }],
    ['a default of false', { install: { disk: 'a', wipe: false } }, { install: { disk: 'a' } }],
    [
      'a disk beside a selector',
      { install: { disk: 'a', diskSelector: { serial: 'x' } } },
      { install: { diskSelector: { serial: 'x' } } },
    ],
  ])('%s is no difference', (_, a, b) => {
    expect(differingFields(machine(a), machine(b))).toEqual([]);
  });

  test.each([
    ['the order of a list', { time: { servers: ['a', 'b'] } }, { time: { servers: ['b', 'a'] } }],
    ['a doubled item', { time: { servers: ['a'] } }, { time: { servers: ['a', 'a'] } }],
    ['a label with no value', { nodeLabels: { a: 'x', b: '' } }, { nodeLabels: { a: 'x' } }],
    [
      'a kind of key',
      { systemDiskEncryption: { state: { keys: [{ tpm: {} }] } } },
      { systemDiskEncryption: { state: { keys: [{ nodeID: {} }] } } },
    ],
    ['a false that is not the default', { features: { rbac: false } }, { features: {} }],
    [
      'a bond with no settings',
      { network: { interfaces: [{ dhcp: true, bond: {} }] } },
      { network: { interfaces: [{ dhcp: true }] } },
    ],
    ['a setting named wipe', { kubelet: { extraConfig: { wipe: false } } }, { kubelet: {} }],
  ])('%s is one', (_, a, b) => {
    expect(differingFields(machine(a), machine(b))).toHaveLength(1);
  });

  test('a list is added to where that is enough, and else deleted first', () => {
    const servers = (...names: string[]) => machine({ time: { servers: names } });
    expect(patchesBetween(servers('a'), servers('a', 'b'))).toEqual(servers('b'));
    expect(patchesBetween(servers('a'), servers('b'))).toEqual([
      ...machine({ time: { servers: { $patch: 'delete' } } }),
      ...servers('b'),
    ]);
  });
});

test.each([
  ['a: |\n  b', 'b'],
  ['a: |\n  b\n', 'b\n'],
  ['a: |\n  b\n  ', 'b\n'],
  ['a: |\n  b\n# c', 'b\n'],
  ['a: |\n  b\nc: d', 'b\n'],
])('the block in %j ends as it does for Go', (text, a) => {
  expect(parseAll(text)?.map(readAsGo)).toMatchObject([{ a }]);
});

describe('a Go template', () => {
  const data = { name: 'a "b": c', port: 80, on: true, off: false, list: ['x', 'y'], deep: { 'a-b': 'z' } };
  const translated = (template: string): unknown => {
    const blanks = new Blanks(new Values());
    const field = (path: string[]) => ({ value: at(data, path.join('.')), expression: () => `vars.${path.join('.')}` });
    return blanks.translate(expandTemplate(template, { field, env: (name) => field([name]) }, blanks)).map(readAsGo)[0];
  };

  test.each([
    ['k: {{ .port }}', '${{ vars.port }}'],
    ['k: {{ .name | quote }}', '${{ vars.name }}'],
    ['k: "host:{{ .port }}"', 'host:${{ vars.port }}'],
    ['k:\n  {{- toYaml .list | nindent 2 }}', '${{ vars.list }}'],
    ['k: {{ .lost | default "d" }}', 'd'],
    ['{{ $p := .port }}k: {{ $p }} {{/* }} */}}', '${{ vars.port }}'],
    ['k: {{ if .off }}1{{ else if and .on (eq .port 80) }}2{{ else }}3{{ end }}', 2],
    ['k: {{ if .off }}{{ if .on }}1{{ else }}2{{ end }}{{ else }}3{{ end }}', 3],
    ['k: {{ with .deep }}{{ index . "a-b" }}{{ end }}', '${{ vars.deep.a-b }}'],
    ['k: "{{ `{{` }} x }}"', '{{ x }}'],
  ])('%s', (template, value) => {
    expect(translated(template)).toEqual({ k: value });
  });

  test.each([
    ['{{ range .list }}{{ end }}', 'has a loop'],
    ['k: {{ upper .name }}', 'uses the function upper'],
    ['k: {{ .lost }}', 'uses a value that is not set'],
  ])('%s is left to a literal patch', (template, why) => {
    expect(() => translated(template)).toThrow(why);
  });
});

test('a secret is replaced wherever it stands in a literal, and what the user keeps in clear is not', () => {
  const values = new Values();
  values.hide('home.example', 'vars.DOMAIN');
  values.hide('from-a-patch');
  values.show('password: public-one');
  expect(
    values.protect({
      'a.home.example': ['https://b.home.example', 'x from-a-patch'],
      password: 'public-one',
      token: 'abc',
    }),
  ).toEqual({
    'a.${{ vars.DOMAIN }}': ['https://b.${{ vars.DOMAIN }}', '${{ vars.secret_value }}'],
    password: 'public-one',
    token: '${{ vars.secret_token }}',
  });
  expect(values.sealed).toEqual({ secret_value: 'x from-a-patch', secret_token: 'abc' });
});

test("a patch for all nodes that overrides a node's own stays after it, and the others stay shared", () => {
  const patch = (fields: object, scope?: 'all'): Patch => ({ origin: 'p', scope, documents: machine(fields) });
  const [own, last, other] = [
    patch({ env: { A: '1' } }),
    patch({ env: { A: '2' } }, 'all'),
    patch({ env: { B: '1' } }, 'all'),
  ];
  const layout = layOut([
    { name: 'a', role: 'controlplane', patches: [last, other] },
    { name: 'b', role: 'worker', patches: [own, last, other] },
  ]);
  expect([layout.shared.all, layout.own.get('a'), layout.own.get('b')]).toEqual([[other], [last], [own, last]]);
});

test('a word is revealed only if it has a secret in it and is not written in clear', () => {
  const values = new Values();
  for (const secret of ['netbird', '192.0.2.1']) values.hide(secret);
  values.show('endpoint: "https://a.netbird.example:6443"\nvip: 192.0.2.10\n');
  const words = ['https://a.netbird.example:6443', '192.0.2.1', 'other'];
  expect(words.filter((word) => values.wouldReveal(word))).toEqual(['192.0.2.1']);
});
