// Groups, values and expressions, up to the patches that talosctl would get.
import { afterEach, describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { InputReader, type NodeInputs } from '../../src/prepare/inputs.js';
import { readNodeInputs } from '../../src/prepare/node-inputs.js';
import { PatchReader } from '../../src/prepare/patch-reader.js';
import { throwIfAny } from '../../src/domain/problems.js';
import { cluster, node, refusalOf, Workplace } from '../prepare/support.js';
import { scratchFolders } from '../support/folders.js';

const newFolder = scratchFolders();
afterEach(() => delete process.env['TEST_TOKEN']);

async function inputsOf(fields: object | string, files: Record<string, string | Buffer> = {}): Promise<NodeInputs[]> {
  const place = new Workplace(newFolder());
  for (const [name, text] of Object.entries(files)) place.write(name, text);
  const file = await place.file(typeof fields === 'string' ? stringify(cluster()) + fields : cluster(fields));
  const reader = new InputReader(file, undefined);
  const patches = await PatchReader.open({ file, warnings: new Set() }, reader);
  const inputs = await readNodeInputs({ file, store: place.store }, patches);
  throwIfAny(reader.problems);
  return inputs;
}

async function patchesOf(...given: Parameters<typeof inputsOf>): Promise<unknown[][]> {
  const inputs = await inputsOf(...given);
  return inputs.map((it) => [...it.sharedPatches, ...it.ownPatches].flatMap(({ documents }) => documents));
}

async function errorsOf(...given: Parameters<typeof inputsOf>): Promise<string[]> {
  const { problems } = await refusalOf(inputsOf(...given));
  return problems.map(({ message }) => message.replace(/^\/\S*\/work\//, ''));
}

async function valueOf(value: string, vars: object = {}): Promise<unknown> {
  const [[patch] = []] = await patchesOf({ vars, patches: [{ value }] });
  return (patch as { value: unknown }).value;
}

describe('groups', () => {
  test('apply after the cluster and the role, in the order listed, and before the node', async () => {
    const level = (name: string): object => ({ patches: [{ from: name }], labels: { last: name, [name]: 'yes' } });
    const fields = {
      patches: { all: [{ from: 'all' }], worker: [{ from: 'workers' }] },
      roles: { worker: level('role') },
      groups: {
        a: { ...level('a'), installDisk: '/dev/sdb' },
        b: { ...level('b'), installDiskSelector: { type: 'nvme' } },
      },
      nodes: [node('cp1'), node('w1', { groups: ['b', 'a'], patches: [{ from: 'node' }] })],
    };
    const [cp1, w1] = await patchesOf(fields);
    expect(cp1).toEqual([{ from: 'all' }]);
    expect(w1).toEqual(['all', 'workers', 'role', 'b', 'a', 'node'].map((from) => ({ from })));
    const merged = (await inputsOf(fields))[1]?.node;
    expect(merged).toMatchObject({ labels: { last: 'a', role: 'yes', a: 'yes', b: 'yes' }, installDisk: '/dev/sdb' });
    expect(merged).not.toHaveProperty('installDiskSelector');
  });

  test("give each node a default that is worked out from the node's own values", async () => {
    const inputs = await inputsOf({
      installDisk: '${{ vars.disk }}',
      vars: { disk: '/dev/sda', zone: 'a' },
      groups: { rack: { labels: { zone: '${{ vars.zone }}-${{ node.name }}' } } },
      nodes: [node('cp1', { groups: 'rack' }), node('w1', { groups: ['rack'], vars: { disk: '/dev/vdb', zone: 'b' } })],
    });
    expect(inputs.map((it) => [it.node.installDisk, it.node.labels])).toEqual([
      ['/dev/sda', { zone: 'a-cp1' }],
      ['/dev/vdb', { zone: 'b-w1' }],
    ]);
  });

  test.each<[object, RegExp]>([
    [
      { groups: { gpu: {} }, nodes: [node('cp1', { groups: ['gpus'] })] },
      /nodes\[0\].groups\[0\] is not a group of this file. Did you mean "gpu"\?/,
    ],
    [{ groups: { gpu: { installDisk: null } } }, /groups.gpu.installDisk is empty/],
    [{ groups: { gpu: { address: '192.0.2.1' } } }, /"address" is not a key of groups.gpu/],
    [
      { groups: { gpu: { patches: [{ a: 1 }] } }, nodes: [node('cp1', { config: 'a.yaml', groups: ['gpu'] })] },
      /groups.gpu.patches has no effect beside the config of cp1/,
    ],
    [
      { installDisk: undefined, patches: [{ machine: { install: { wipe: true } } }] },
      /nodes\[0\].installDisk is required/,
    ],
  ])('refuse %j', async (fields, message) => {
    expect(await errorsOf(fields)).toEqual([expect.stringMatching(message)]);
  });
});

describe('an expression', () => {
  const vars = {
    n: 3,
    list: ['a', 'b'],
    map: { k: true },
    name: '${{ node.name }}.${{ vars.net.domain }}',
    net: { domain: 'example.com', gw: 'gw.${{ vars.net.domain }}' },
    hosts: { cp1: { ip: 'x' } },
  };

  test.each<[string, unknown]>([
    ['${{ vars.n }}', 3],
    ['${{vars.n+1}}', 4],
    ['n=${{ vars.n }}', 'n=3'],
    ['${{ string(vars.n) }}', '3'],
    ['${{ vars.list }}', ['a', 'b']],
    ['${{ vars.list[1] }}', 'b'],
    ['${{ vars.map }}', { k: true }],
    ['${{ vars.name }}', 'cp1.example.com'],
    ['${{ vars.net.gw }}', 'gw.example.com'],
    ['${{ vars.hosts[node.name].ip }}', 'x'],
    ['${{ has(vars.none) ? vars.none : "}}" }}', '}}'],
    ['${{ has(vars.map) && has(vars.map.k) && vars.map.k }}', true],
    ['${{ vars.?none.orValue(1) }}', 1],
    ['${{ vars.list.map(it, {"name": {"is": it}}) }}', [{ name: { is: 'a' } }, { name: { is: 'b' } }]],
    ['${{ cluster.nodes.filter(node, node.role == "controlplane").map(n, n.address) }}', ['192.0.2.11']],
    ['${{ cluster.name }} ${{ cluster.talosVersion }} ${{ node.address }}', 'lab v1.12.6 192.0.2.11'],
    ['$${{ vars.n }} ${{ vars.n }}', '${{ vars.n }} 3'],
    [
      '${VAR} ${{ github.sha }} $${{ secrets.A }} ${{ toJSON(env) }} ${{ nodes }}',
      '${VAR} ${{ github.sha }} $${{ secrets.A }} ${{ toJSON(env) }} ${{ nodes }}',
    ],
  ])('%s gives %j', async (text, expected) => {
    expect(await valueOf(text, vars)).toEqual(expected);
  });

  test('passes on any text as it is', async () => {
    const hard = fc.constantFrom(
      '"',
      "'",
      '\n',
      '\r\n',
      '\\',
      ': ',
      ' #',
      '${{ vars.n }}',
      '\u0085',
      '\u2028',
      '{',
      '- ',
      'null',
      '\t',
    );
    const text = fc
      .array(fc.oneof(hard, fc.string({ unit: 'grapheme' })), { minLength: 1 })
      .map((it) => `${it.join('')} `);
    await fc.assert(
      fc.asyncProperty(text, async (value) => {
        process.env['TEST_TOKEN'] = value.replaceAll('\0', '');
        expect(await valueOf('${{ env.TEST_TOKEN }}')).toBe(process.env['TEST_TOKEN']);
      }),
      { numRuns: 40 },
    );
  });

  test('keeps the spelling of a number, merges maps, and lets a later value win', async () => {
    const files = {
      'a.yaml': 'version: 1.30\nnet: { a: 1, b: 1 }\nlist: [1]\n',
      'b.json': '{"net": {"b": 2}, "list": [2]}',
    };
    const text =
      'varsFiles: [a.yaml, b.json]\nvars: { mode: 0644, net: { c: 3 } }\npatches:\n  - mode: ${{ vars.mode }}\n    ${{ vars.version }}: ${{ vars.net }}\n    list: ${{ vars.list }}\n';
    const [inputs] = await inputsOf(text, files);
    expect(inputs?.sharedPatches[0]?.text).toBe('{"mode": 0644, "1.30": {"a": 1, "b": 2, "c": 3}, "list": [2]}');
  });

  test('marks the fields that hold a secret, also through a variable or a key', async () => {
    process.env['TEST_TOKEN'] = 'hunter2';
    const patch = {
      machine: {
        a: 'x${{ vars.login.token }}',
        b: '${{ vars.login }}',
        c: { '${{ env.TEST_TOKEN }}': 1 },
        d: '${{ vars.login.user }}',
      },
    };
    const [inputs] = await inputsOf({
      vars: { login: { user: 'u', token: '${{ env.TEST_TOKEN.upperAscii() }}' } },
      patches: [patch],
    });
    expect(inputs?.sharedPatches[0]?.decrypted?.map((it) => it.join('.'))).toEqual([
      '.machine.a',
      '.machine.b.token',
      '.machine.c',
    ]);
  });

  const doubling = Object.fromEntries(
    Array.from({ length: 30 }, (_, n) => [`v${n}`, n ? `\${{ vars.v${n - 1} }}\${{ vars.v${n - 1} }}` : 'x']),
  );
  test.each<[string, object, string]>([
    ['${{ vars.domian }}', { domain: 'a' }, 'p.yaml:2:6: vars has no "domian". Did you mean "domain"?'],
    ['${{ vars.net.mtuu + 1 }}', { net: { mtu: 1 } }, 'vars.net has no "mtuu". Did you mean "mtu"?'],
    ['${{ node.adress }}', {}, 'node has no "adress". Did you mean "address"?'],
    ['${{ var.a }}', { a: 1 }, 'starts with var, which is not known. Did you mean "vars"?'],
    ['${{ ENV.A }}', {}, 'Did you mean "env"?'],
    ['${{ vars.a }}', { a: null }, 'vars.a has no value'],
    ['${{ env.TEST_TOKEN }}', {}, 'env.TEST_TOKEN is not set'],
    ['${{ env }}', {}, 'env must be followed by a name'],
    ['${{ vars.a', {}, 'has no closing }}'],
    ['${{ vars.a + }}', {}, 'is not valid CEL'],
    ['x${{ vars.a }}', { a: [1] }, 'must give text, a number or a boolean'],
    ['${{ vars.a }}', { a: '${{ vars.b }}', b: '${{ vars.a }}' }, 'depends on itself'],
    ['${{ vars.v29 }}', doubling, 'past the limit of 4 MiB'],
    [`\${{ vars.a${'.map(x, x)'.repeat(7)} }}`, { a: [1] }, 'has more than 6 loops'],
    ['${{ vars.a.matches("^(a+)+$") }}', { a: `${'a'.repeat(60)}b` }, 'takes more than 2 seconds'],
  ])('%s is refused at its line', async (value, values, message) => {
    const errors = await errorsOf({ vars: values, patches: ['p.yaml'] }, { 'p.yaml': `machine:\n  a: ${value}\n` });
    expect(errors).toEqual([expect.stringContaining(message)]);
    expect(errors[0]).toMatch(/^(p|cluster)\.yaml:\d+:\d+: /);
  });

  test.each<[object, string]>([
    [{ nodes: [node('cp1', { name: '${{ env.TEST_TOKEN }}' })] }, 'cannot hold a secret'],
    [
      {
        vars: { a: '${{ env.TEST_TOKEN }}' },
        groups: { g: { labels: { a: '${{ vars.a }}' } } },
        nodes: [node('cp1', { groups: ['g'] })],
      },
      'cannot hold a secret',
    ],
    [{ patches: [{ when: 'env.TEST_TOKEN == "a"', a: 1 }] }, 'when must not depend on a secret'],
    [{ patches: ['${{ env.TEST_TOKEN }}.yaml'] }, 'a path cannot hold a secret'],
    [{ patches: [{ a: '${{ int(env.TEST_TOKEN) }}' }] }, 'the reason is not shown'],
  ])('keeps a secret out of %j', async (fields, message) => {
    process.env['TEST_TOKEN'] = 'hunter2';
    const errors = await errorsOf(fields);
    expect(errors).toEqual([expect.stringContaining(message)]);
    expect(errors.join()).not.toContain('hunter2');
  });

  test('takes an empty variable of the environment for a missing one', async () => {
    process.env['TEST_TOKEN'] = '';
    expect(await errorsOf({ patches: [{ a: '${{ env.TEST_TOKEN }}' }] })).toEqual([
      expect.stringContaining('env.TEST_TOKEN is empty'),
    ]);
  });

  test('is left in an inline manifest until the file has variables', async () => {
    const patches = [
      { cluster: { inlineManifests: [{ name: '${{ node.name }}', contents: '${{ cluster.name }} ${{ env.PATH }}' }] } },
    ];
    const manifest = (contents: string): unknown => [[{ cluster: { inlineManifests: [{ name: 'cp1', contents }] } }]];
    expect(await patchesOf({ patches })).toEqual(manifest('${{ cluster.name }} ${{ env.PATH }}'));
    expect(await patchesOf({ patches, vars: {} })).toEqual(manifest(`lab ${process.env['PATH']}`));
  });

  test('is left wherever 0.2.0 took it as text', async () => {
    const text = '${{ env.PATH }} ${{ vars.A }} $${{ vars.B }} ${{ node.x';
    const free = [
      { machine: { files: [{ content: text }], nodeAnnotations: { [text]: text }, pods: [{ spec: { a: [text] } }] } },
      { kind: 'ExtensionServiceConfig', configFiles: [{ content: text }] },
      { kind: 'KubeInlineManifestConfig', manifest: text },
    ];
    expect(await patchesOf({ patches: free })).toEqual([free]);
    const place = new Workplace(newFolder());
    const file = await place.file(cluster({ cni: { chart: 'chart.tgz', daemonSet: 'a/b', values: { a: text } } }));
    const reader = await PatchReader.open({ file, warnings: new Set() }, new InputReader(file, undefined));
    expect(await reader.chartValues(false)).toMatchObject([{ documents: [{ a: text }] }]);
    const other = [{ machine: { env: { A: text } } }];
    expect(await patchesOf({ patches: other, acknowledge: ['patch-template'] })).toEqual([other]);
  });
});

describe('a list of patches', () => {
  const nodes = [node('cp1'), node('w1')];

  test('takes when beside a patch, and in each document of one', async () => {
    const patches = [
      { when: 'node.role == "worker"', patch: 'nodes/${{ node.name }}.yaml' },
      { when: '${{ node.name == "cp1" }}', inline: true },
      'when: false\na: 1\n---\nb: ${{ node.name }}\n',
    ];
    expect(await patchesOf({ nodes, patches }, { 'nodes/w1.yaml': 'own: 1' })).toEqual([
      [{ inline: true }, { b: 'cp1' }],
      [{ own: 1 }, { b: 'w1' }],
    ]);
  });

  test('takes a file that was pasted from a page, and leaves a block of text as it is', async () => {
    const files = {
      'a.yaml': '```yaml\na:\n\u00a0\u00a0b:\u00a0${{ node.name }}\n```\n',
      'b.yaml': 'a: |\n  b:\u00a0c\n',
    };
    expect(await patchesOf({ patches: Object.keys(files) }, files)).toEqual([
      [{ a: { b: 'cp1' } }, { a: 'b:\u00a0c\n' }],
    ]);
  });

  test("takes a folder for its files in name order, and another folder's too", async () => {
    const files = {
      '../shared/20.yml': 'n: 2',
      '../shared/10.yaml': 'n: 1',
      '../shared/README.md': '# no',
      '../shared/.10.yaml': 'n: 0',
      '../shared/sub/30.yaml': 'n: 3',
    };
    expect(await patchesOf({ patches: ['../shared/'] }, files)).toEqual([[{ n: 1 }, { n: 2 }]]);
    expect(await errorsOf({ patches: ['notes'] }, { 'notes/a.txt': '' })).toEqual([
      expect.stringContaining('names a folder with no .yaml'),
    ]);
  });

  test('names the nodes that lack a value', async () => {
    const fields = {
      nodes: [node('cp1', { vars: { rack: 1 } }), node('w1'), node('w2')],
      patches: [{ a: '${{ vars.rack }}' }],
    };
    expect(await errorsOf(fields)).toEqual([expect.stringMatching(/vars has no "rack"\. This is for w1, w2\.$/)]);
  });
});

describe('a file of values', () => {
  const clean = '# values\ndomain: example.com\nservers:\n  - a\nmotd: |\n  one\n  two\n';

  test.each<[string, string | Buffer]>([
    ['a byte order mark and CRLF', `\uFEFF${clean.replaceAll('\n', '\r\n')}`],
    ['UTF-16', Buffer.from(`\uFEFF${clean}`, 'utf16le')],
    ['document marks', `---\n${clean}...\n`],
    ['no-break spaces', clean.replace('domain: ', 'domain:\u00a0').replace('  - a', '\u00a0\u00a0- a')],
    ['spaces at the ends of lines', clean.replace('.com', '.com  ')],
  ])('with %s is the clean one', async (_, text) => {
    const values = { domain: 'example.com', servers: ['a'], motd: 'one\ntwo\n' };
    expect(await patchesOf({ varsFiles: 'v.yaml', patches: [{ all: '${{ vars }}' }] }, { 'v.yaml': text })).toEqual([
      [{ all: values }],
    ]);
  });

  test.each([
    ['a: 1\na: 2\n', 'v.yaml:2:1: "a" is repeated'],
    ['A=1\n', 'v.yaml:1:1: the file must be a map'],
  ])('that holds %j is refused at its own line', async (text, message) => {
    expect(await errorsOf({ varsFiles: ['v.yaml'] }, { 'v.yaml': text })).toEqual([expect.stringContaining(message)]);
  });
});
