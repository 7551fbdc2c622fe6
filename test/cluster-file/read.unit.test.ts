import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { kindOfFile, readSpecFile } from '../../src/cluster-file/lock.js';
import { parseClusterFile, readClusterFile } from '../../src/cluster-file/read.js';
import { type ClusterContent, clusterJsonSchema } from '../../src/cluster-file/schema.js';
import { ProblemError } from '../../src/domain/problems.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();
const MINIMAL = readFileSync('examples/minimal/cluster.yaml', 'utf8').replace(/^#.*\n/, '');
const FULL = readFileSync('examples/full/cluster.yaml', 'utf8');
const worker = (fields: string): string => `  - {role: worker, installDisk: /dev/sda, ${fields}}\n`;
const contentOf = (text: string): ClusterContent => parseClusterFile(text, 'c.yaml').content;

function saved(bytes: string | Uint8Array, name = 'cluster.yaml'): string {
  const path = join(scratch(), name);
  writeFileSync(path, bytes);
  return path;
}

function errorsOf(text: string): string[] {
  try {
    parseClusterFile(text, 'c.yaml');
    return [];
  } catch (error) {
    if (!(error instanceof ProblemError) || error.type !== 'InvalidSpec') throw error;
    return error.problems.map(({ message }) => message);
  }
}

const SAVES: [string, (text: string) => string | Buffer][] = [
  ['a byte order mark and CRLF', (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`],
  ['UTF-16 with a mark', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['big-endian UTF-16 with a mark', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le').swap16()],
  ['CR alone', (text) => text.replaceAll('\n', '\r')],
  ['trailing spaces', (text) => text.replaceAll('\n', ' \t\n')],
];

test('the published JSON Schema is current; node scripts/schema.js rewrites it', () => {
  expect(JSON.parse(readFileSync('schema/cluster.schema.json', 'utf8'))).toEqual(
    JSON.parse(JSON.stringify(clusterJsonSchema())),
  );
});

const examples = readdirSync('examples', { recursive: true, encoding: 'utf8' }).filter((name) =>
  name.endsWith('cluster.yaml'),
);

test.each(examples)('the example %s is valid', async (name) => {
  expect((await readClusterFile(join('examples', name))).content.nodes.length).toBeGreaterThan(0);
});

describe('cluster.yaml as people save it', () => {
  test.each([
    ...SAVES,
    ['no-break spaces', (text) => text.replace(/^ +(- )?|: /gm, (spaces) => spaces.replaceAll(' ', '\u00a0'))],
    ['a code fence around it', (text) => `\`\`\`yaml\n${text}\`\`\`\n`],
    ['document markers', (text) => `---\n${text}---\n`],
    [
      'other spellings of a role',
      (text) =>
        text.replace('role: controlplane', 'role: Control-Plane').replace('  controlplane:', '  control-plane:'),
    ],
    ['versions without v', (text) => text.replaceAll('Version: v', 'Version: ')],
    ['spaces inside quotes', (text) => text.replace(/(name|address|cluster|mode): (\S+)$/gm, '$1: " $2 "')],
    ['a quoted number and an empty key', (text) => `${text.replace('workerBatch: 2', 'workerBatch: "2"')}alerts:\n`],
  ] as typeof SAVES)('with %s reads as the clean file', async (_, save) => {
    expect((await readClusterFile(saved(save(FULL)))).content).toEqual(contentOf(FULL));
  });

  test('keeps the digits of what YAML takes for a number', () => {
    const { nodes } = contentOf(
      `${MINIMAL.replace('cp1', '01')}    identity: {serial: 0012345678901234567890, mac: 001122334455}\n`,
    );
    expect(nodes[0]).toMatchObject({
      name: '01',
      identity: { serial: '0012345678901234567890', mac: '00:11:22:33:44:55' },
    });
  });

  test("merges anchors, where a node's own key wins and then the first anchor", () => {
    const anchors = 'x-a: &a {role: worker, installDisk: /dev/a}\nx-b: &b {installDisk: /dev/b, mode: staged}\n';
    const { nodes } = contentOf(`${anchors}${MINIMAL}  - {name: w1, mode: try, <<: [*a, *b], address: 192.0.2.21}\n`);
    expect(nodes[1]).toMatchObject({ role: 'worker', installDisk: '/dev/a', mode: 'try' });
  });

  test.each([
    ['192.0.2.11', 'https://192.0.2.11:6443'],
    ['Kube.example.com', 'https://kube.example.com:6443'],
    ['https://kube.example.com:443/', 'https://kube.example.com:443'],
    ['2001:db8:0::1', 'https://[2001:db8::1]:6443'],
  ])('takes the endpoint %s as %s', (written, endpoint) => {
    expect(contentOf(MINIMAL.replace('https://192.0.2.11:6443', written)).endpoint).toBe(endpoint);
  });
});

describe('errors in cluster.yaml', () => {
  test('come all at once, each with its place and the nearest spelling', () => {
    const text = MINIMAL.replace('v1.34.3', '1.30')
      .replace('controlplane', 'contolplane')
      .replace('installDisk', 'instalDisk');
    expect(errorsOf(`${text}cluster: again\ntimeouts: {reach: 5}\ncni: {chrat: x}\nmesh: {type: wiregaurd}\n`)).toEqual(
      [
        'c.yaml:4:20: kubernetesVersion must be a version with all three numbers, such as v1.34.3.',
        'c.yaml:7:11: nodes[0].role must be one of: controlplane, worker. Did you mean "controlplane"?',
        'c.yaml:9:5: "instalDisk" is not a key of nodes[0]. Did you mean "installDisk"?',
        'c.yaml:10:1: "cluster" is repeated: it is also on line 1.',
        expect.stringMatching(/^c\.yaml:11:19: timeouts\.reach must be a duration/),
        'c.yaml:12:7: "chrat" is not a key of cni. Did you mean "chart"?',
        'c.yaml:13:14: mesh.type must be wireguard or kubespan. Did you mean "wireguard"?',
      ],
    );
  });

  test.each([
    [worker('name: cp1, address: 192.0.2.21'), ':10:49: nodes[1].name repeats "cp1"'],
    [worker('name: CP1, address: 192.0.2.21'), 'is the same hostname as "cp1"'],
    [worker('name: w_1, address: 192.0.2.21'), 'nodes[1].name becomes the hostname'],
    [worker('name: w1, address: 192.0.2.11'), ':10:62: nodes[1].address 192.0.2.11 is also an address of cp1'],
    [worker('name: w1, address: 192.0.2.21/24'), 'add gateway, or write "192.0.2.21"'],
    [worker('name: w1, address: 192.0.2.21, gateway: 192.0.2.1'), 'needs its prefix length'],
    [worker('name: w1, address: 192.0.2.21, config: w1.yaml'), 'nodes[1].installDisk has no effect beside config'],
    [worker('name: w1, address: 192.0.2.21, configKey: secrets'), 'names the store key of the secrets bundle'],
    [worker('name: w1, address: 192.0.2.21, configKey: nodes/cp1'), "names the store key of cp1's config"],
    [worker('name: w1, address: 192.0.2.21, approved: {erase: null}'), '"approved" is not a key'],
    [worker('name: w1'), ':10:5: nodes[1].address is required'],
    ['  - {name: w1, role: worker, address: 192.0.2.21}\n', 'nodes[1].installDisk is required'],
    ['bootstrapNode: cp9\n', ':10:16: bootstrapNode must name a control plane: cp1'],
    ['vip: 192.0.2.11\n', ':8:14: nodes[0].address is the VIP'],
    ['cni: nome\n', 'Did you mean "none"?'],
    ['cni: {chart: cilium, repo: "https://helm.example.com"}\n', 'cni.version is required'],
    ['cni: {chart: c, version: latest}\n', "cni.version must be the chart's exact version"],
    ['patches: {workers: []}\n', 'Did you mean "worker"?'],
    ['mesh: {type: kubespan, port: 1}\n', ':10:30: mesh.port is not a known field'],
    ['mesh: {type: wireguard, cidr: 192.0.0.0/16}\n', 'mesh.cidr 192.0.0.0/16 overlaps the addresses of cp1'],
    ['mesh: {type: wireguard, cidr: 10.0.0.0/31}\n', 'is full: it has 0 host addresses for 1 nodes'],
    ['    publicAddress:\nmesh: {type: wireguard}\n', 'is empty: write none for a node behind NAT'],
    [
      `    publicAddress: none\n${worker('name: w1, address: 192.0.2.21, publicAddress: none')}` +
        'mesh: {type: wireguard}\n',
      'nodes[1].publicAddress is none on cp1, w1, which could not reach each other',
    ],
    ['nameservers: 192.0.2.1, 192.0.2.2\n', 'nameservers[0] must be one IP address'],
    ['installDiskSelector:\n  size: >= 100GB\n', 'quote a value that starts with [, { or >'],
    ['secrets:\n', ":10:9: secrets is empty: name the cluster's secrets bundle"],
    [
      '  - {name: w1, role: worker, address: 192.0.2.21, installDisk: }\ninstallDisk: /dev/sda\n',
      'name the disk to erase',
    ],
    ['\tmode: auto\n', ':10:1: this is not valid YAML: a tab indents this line'],
    ['vip: !env VIP\n', 'for a variable, write ${{ vars.name }}'],
    ['vip: *gone\n', 'this alias has no anchor above it'],
    ['---\ncluster: b\n', 'a second document starts here'],
  ])('%j gives one error: %s', (addition, error) => {
    expect(errorsOf(MINIMAL + addition)).toEqual([expect.stringContaining(error)]);
  });

  test.each([
    ['https://192.0.2.11', 'has no port, which means 443: write https://192.0.2.11:6443'],
    ['https://192.0.2.10', 'has no port'],
    ['kube.example.com:50000', 'has the port of the Talos API'],
    ['192.0.2.201', 'is the maintenanceAddress of cp1'],
    ['192.0.2.21', 'is the address of the worker w1'],
  ])('refuse the endpoint %s, at which no API would answer', (endpoint, error) => {
    const more = `    maintenanceAddress: 192.0.2.201\n${worker('name: w1, address: 192.0.2.21')}vip: 192.0.2.10\n`;
    expect(errorsOf(MINIMAL.replace('https://192.0.2.11:6443', endpoint) + more)).toEqual([
      expect.stringContaining(`c.yaml:2:11: endpoint ${error}`),
    ]);
  });

  test('include missing fields and repeated addresses beside a bad value', () => {
    const text = MINIMAL.replace(/talosVersion.*\n/, '') + '  - {name: w1, role: boss, address: 192.0.2.11}\n';
    expect(errorsOf(text).map((error) => error.split(' ')[1])).toEqual([
      'talosVersion',
      'nodes[1].installDisk',
      'nodes[1].role',
      'nodes[1].address',
    ]);
  });

  test('say that nodes is a list where it is a map by name', () => {
    expect(errorsOf(MINIMAL.replace('- name: cp1', 'cp1:'))).toEqual(['c.yaml:5:1: nodes must be a list.']);
  });

  test('refuse a Kubernetes that this Talos does not run', () => {
    expect(errorsOf(MINIMAL.replace('v1.34.3', 'v1.29.0'))).toEqual([
      'c.yaml:4:20: kubernetesVersion must be 1.30 to 1.35 on Talos v1.12.6.',
    ]);
  });

  test('never quote a secret that was pasted as a value or a key', () => {
    const secret = 'q8spwQkQjzTjtcXm5OVx+uarrVz7OoaV1xo/DzSs0P8=';
    const texts = [
      `${MINIMAL}${secret}: 1\n${secret}: 2\n`,
      `${MINIMAL}vip: "${secret}\n`,
      `${MINIMAL}vip: *${secret}\n`,
      MINIMAL.replace(/(?<=: ).+/g, secret),
    ];
    for (const errors of texts.map(errorsOf)) {
      expect(errors).not.toEqual([]);
      expect(errors.join()).not.toContain(secret.slice(0, 8));
    }
  });

  test('refuse aliases that expand without bound, but not one anchor for a thousand nodes', () => {
    const levels = Array.from({ length: 30 }, (_, n) => `x-${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]\n`);
    for (const bomb of [`x-0: &a0 [1]\n${levels.join('')}`, 'x-a: &a [*a]\n']) {
      expect(errorsOf(bomb + MINIMAL)).toEqual([expect.stringContaining('the aliases expand without bound')]);
    }
    const nodes = Array.from(
      { length: 999 },
      (_, n) => `  - {<<: *w, name: w${n}, address: 198.18.${n >> 8}.${n & 255}}\n`,
    );
    const text = `mesh: {type: wireguard}\nx-w: &w {role: worker, installDisk: /dev/sda}\n${MINIMAL}${nodes.join('')}`;
    expect(contentOf(text).nodes).toHaveLength(1000);
  });

  test("point to import for another tool's file", async () => {
    const others = ['talconfig.yaml', 'topf.yaml'].map((name) => join('test/import/fixtures', name));
    for (const path of [...others, saved('version: v1alpha1\nmachine: {}\n')])
      await expect(readClusterFile(path)).rejects.toThrow('firstboot import');
  });

  test('name a file that is missing, empty, binary or past 1 MiB', async () => {
    await expect(readClusterFile(join(scratch(), 'gone.yaml'))).rejects.toThrow(/does not exist.*firstboot init/);
    await expect(readClusterFile(saved('# only this\n'))).rejects.toThrow('the file is empty');
    await expect(readClusterFile(saved(Buffer.alloc(64)))).rejects.toThrow('is not text');
    await expect(readClusterFile(saved(`${MINIMAL}#`.padEnd(1024 * 1024 + 1)))).rejects.toThrow(
      'is past the limit of 1 MiB',
    );
    await expect(readClusterFile(saved(`${MINIMAL}#`.padEnd(1024 * 1024)))).resolves.toBeDefined();
  });
});

describe('a lock file', () => {
  const nodes = [{ name: 'cp1', role: 'controlplane', address: '192.0.2.11', configDigest: 'a'.repeat(64) }];
  const lock = JSON.stringify({ cluster: 'lab', nodes }, undefined, 2);

  test.each(SAVES)('with %s reads as the clean file', async (_, save) => {
    expect(await readSpecFile(saved(save(lock)))).toEqual(await readSpecFile(saved(lock)));
  });

  test('has its errors at their places', async () => {
    const path = saved(lock.replace('"role"', '"rol"').replace('aaaa', 'x'), 'l.json');
    await expect(readSpecFile(path)).rejects.toThrow(
      /l\.json:6:7: "rol" .* Did you mean "role"\?[^]*l\.json:8:23: nodes\[0\]\.configDigest must be 64/,
    );
  });

  test('with a merge conflict or a comment is refused once, with the way out', async () => {
    const path = saved(lock.replace('\n', '\n<<<<<<< HEAD\n=======\n>>>>>>> main\n'));
    await expect(readSpecFile(path)).rejects.toThrow(/^.*:2:1: a merge conflict starts here.*firstboot prepare.*$/);
    await expect(readSpecFile(saved(`${lock}\n// note`))).rejects.toThrow(/not valid JSON.*firstboot prepare/);
  });

  test('is told from a cluster.yaml by its content, and else by its name', async () => {
    expect(await kindOfFile(saved(Buffer.from(`\uFEFF${lock}`, 'utf16le'), 'pinned'))).toBe('lock');
    expect(await kindOfFile(saved(MINIMAL))).toBe('cluster');
    expect(await kindOfFile(saved('{"talosVersion": "v1.12.6", "nodes": [{}]}', 'cluster.json'))).toBe('cluster');
    expect(await kindOfFile(saved('{ broken', 'cluster.lock.json'))).toBe('lock');
  });
});
