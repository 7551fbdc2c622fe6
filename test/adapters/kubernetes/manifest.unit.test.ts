import { expect, test } from '@jest/globals';
import { type ManifestObject, parseManifest, toJson } from '../../../src/adapters/kubernetes/manifest.js';

const head = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n';
const objects = (text: string) => parseManifest(text) as ManifestObject[];

test.each([
  ['0644', '420'],
  ['0o644', '420'],
  ['-0x1F', '-31'],
  ['1_000', '1000'],
  ['089', '89'],
  ['1e3', '1000'],
  ['.5', '0.5'],
  ['9223372036854775807', '9223372036854775807'],
  ['[yes, No, on, OFF, y, yEs]', '[true,false,true,false,true,"yEs"]'],
  ['["0644", \'yes\', !!str 12, !!int "12"]', '["0644","yes","12",12]'],
  ['2001-12-14', '"2001-12-14"'],
  ['2001-12-14T21:59:43.10-05:00', '"2001-12-14T21:59:43.10-05:00"'],
  ['12:30:45', '"12:30:45"'],
  ['[1.2.3, 1e999, _1, ., =]', '["1.2.3","1e999","_1",".","="]'],
  ['', 'null'],
  ['|\n  yes', '"yes\\n"'],
  ['!!binary aGk=', '"hi"'],
  ['{80: a, on: b, c: 1, c: 2}', '{"80":"a","true":"b","c":2}'],
  ['[&a {b: 1, c: 1}, {<<: *a, c: 2}]', '[{"b":1,"c":1},{"b":1,"c":2}]'],
  ['{__proto__: 1}', '{"__proto__":1}'],
])('the YAML %j is sent as %s', (yaml, json) => {
  expect(toJson(objects(`${head}value: ${yaml}\n`)[0]?.body['value'])).toBe(json);
});

test('lists are opened and empty documents are passed over, also in a file from Windows', () => {
  const lists =
    'kind: List\napiVersion: v1\nitems:\n- {apiVersion: v1, kind: SecretList, items: [{metadata: {name: b, namespace: c}}]}\n';
  const text = `---\n# nothing\n---\n${head}data:\n  a: |\n    b\n---\n{}\n---\n${lists}---\nkind: List\nitems:\n...\n`;
  expect(objects(text).map(({ kind, namespace, name }) => [kind, namespace, name])).toEqual([
    ['ConfigMap', undefined, 'a'],
    ['Secret', 'c', 'b'],
  ]);
  expect(objects(`\ufeff${text.replaceAll('\n', '\r\n')}`)).toEqual(objects(text));
});

test.each([
  ['# nothing\n', 'holds no Kubernetes object'],
  [`${head}data: "hunter2\n`, 'is not YAML (line 5: missing char)'],
  [`${head}data: *hunter2\n`, 'has an alias that is unresolved, holds itself or expands too far'],
  [`${head}data: &a [*a]\n`, 'has an alias that is unresolved, holds itself or expands too far'],
  [`${head}data: .inf\n`, 'has a number that JSON cannot hold, on line 4'],
  [`${head}---\nhunter2\n`, 'has an object, number 2, without a valid apiVersion'],
  [head.replace('name: a', 'name: ..'), 'has an object, number 1, without a valid metadata.name'],
  [head.replace('name: a', 'name: a, namespace: b/c'), 'has an object, number 1, without a valid metadata.namespace'],
])('the manifest %j is refused without being quoted', (text, fault) => {
  expect(parseManifest(text)).toBe(fault);
});
