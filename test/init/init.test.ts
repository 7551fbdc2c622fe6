import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parse } from 'yaml';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { parseClusterFile, readClusterFile } from '../../src/cluster-file/read.js';
import { refusedKubernetes } from '../../src/domain/config/versions.js';
import { kubernetesFor } from '../../src/init/choices.js';
import { init, type InitRequest } from '../../src/init/init.js';
import { comment, scalar } from '../../src/init/new-file.js';
import { startSimulator } from '../../src/simulator/simulator.js';
import { freshAddresses } from '../support/addresses.js';
import { clis } from '../support/cli.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { refusalOf, Workplace } from '../prepare/support.js';

type Machines = Parameters<typeof startSimulator>[0]['machines'];

const scratch = scratchFolders();
const newCli = clis();
const started: Awaited<ReturnType<typeof startSimulator>>[] = [];
afterAll(() => Promise.all(started.map((sim) => sim.stop())));

async function machines(...each: Partial<Machines[number]>[]) {
  const addresses = freshAddresses(each.length);
  const sim = await startSimulator({ machines: each.map((it, index) => ({ ...it, address: addresses[index]! })) });
  started.push(sim);
  return { sim, addresses };
}

function request(addresses: string[], more: Partial<InitRequest> = {}): InitRequest {
  return {
    path: join(scratch(), 'cluster.yaml'),
    cluster: 'lab',
    addresses,
    talos: createTalos(),
    timeoutMs: 60_000,
    ...more,
  };
}

test('the file names the link that has the address, the present resolvers, SecureBoot and an address that is not leased', async () => {
  const resolvers = ['192.0.2.53', '2001:db8::53'];
  const otherLinks = [{ name: 'eno1', mac: '52:54:00:00:00:01', carrier: false }];
  const { addresses } = await machines(
    { link: 'eno2', mac: '52:54:00:00:00:02', otherLinks, resolvers, secureBoot: true },
    { resolvers, staticByPlatform: true },
  );
  const { path } = await init(request(addresses));
  expect(readFileSync(path, 'utf8')).toMatch(/# mac: "?52:54:00:00:00:01"? # eno1, not cabled/);
  const { content } = await readClusterFile(path);
  expect(content).toMatchObject({
    nameservers: resolvers,
    nodes: [{ identity: { mac: '52:54:00:00:00:02' }, secureBoot: true }, { dhcp: false }],
  });
});

test("Talos's own fallback resolvers are not written down", async () => {
  const { path } = await init(request((await machines({})).addresses));
  expect(readFileSync(path, 'utf8')).not.toContain('nameservers');
});

const GB = 1e9;
const STICK = { name: 'sda', transport: 'usb', size: 16 * GB };

test('the file holds the disks, identities and version that the machines report, and they get no changing call', async () => {
  const { sim, addresses } = await machines(
    {
      disks: [
        STICK,
        { name: 'sr0', cdrom: true },
        { name: 'loop0' },
        { name: 'sdb', size: 50 * GB, rotational: true },
        { name: 'nvme0n1', size: 500 * GB },
      ],
    },
    {
      disks: [
        { name: 'vdb', size: 900 * GB },
        { name: 'vda', size: 40 * GB, model: 'Odd\ninstallDisk: /dev/vdb\u001b[2J' },
      ],
      mac: '52:54:00:12:34:56',
    },
    { version: '1.13' },
    {},
  );
  const cli = newCli();
  const run = await cli.run(['init', '--cluster', 'prod', ...addresses]);
  expect(run.code).toBe(0);
  expect(run.stderr).toMatch(/more than one fit disk in cp1, cp2/);
  expect(run.stderr).toMatch(/talosVersion is the oldest/);

  const text = cli.read('cluster.yaml');
  const { content } = parseClusterFile(text, 'cluster.yaml');
  expect(content).toMatchObject({
    cluster: 'prod',
    endpoint: `https://${addresses[0]}:6443`,
    talosVersion: expect.stringMatching(/^v1\.12\./),
  });
  expect(content.nodes.map((node) => [node.name, node.role])).toEqual([
    ['cp1', 'controlplane'],
    ['cp2', 'controlplane'],
    ['cp3', 'controlplane'],
    ['w1', 'worker'],
  ]);
  expect(content.nodes.slice(0, 2).map((node) => node.installDisk)).toEqual(['/dev/nvme0n1', '/dev/vda']);
  expect(content.nodes.map((node) => node.identity)).toEqual(
    addresses.map((at) => ({ uuid: sim.machine(at).uuid, mac: sim.machine(at).mac })),
  );
  expect(text).toMatch(/# installDisk: \/dev\/sdb # 50 GB/);
  expect(text).toMatch(/# Passed over: \/dev\/sda \(16 GB, usb/);
  expect(text).not.toContain('\u001b');
  expect(sim.journal.changing).toEqual([]);

  const place = new Workplace(scratch(), undefined, 'talos/prod');
  await place.put('secrets', { secrets: clusterConfigs({ endpoint: addresses[0]! }).secrets });
  expect(await place.prepare(text)).toMatchObject({ warnings: [], spec: { bootstrapNode: 'cp1' } });
});

test('a machine with only its boot stick gets no disk, and a UUID that machines share is left out', async () => {
  const uuid = '03000200-0400-0500-0006-000700080009';
  const { addresses } = await machines({ uuid }, { uuid, disks: [STICK] });
  const asked = request([addresses.join(',')]);
  expect((await init(asked)).toDo).toEqual([expect.stringMatching(/^w1 .* not USB. Set its installDisk/)]);
  expect((await refusalOf(readClusterFile(asked.path))).problems).toMatchObject([
    { message: expect.stringContaining('nodes[1].installDisk is required') },
  ]);
  expect(readFileSync(asked.path, 'utf8')).not.toContain(uuid);
});

test('machines that are off or configured are each named, and nothing is written', async () => {
  const config = clusterConfigs({ endpoint: freshAddresses(1)[0]! }).config({ role: 'controlplane' });
  const { addresses } = await machines({}, { off: true }, { config });
  const asked = request(addresses);
  expect((await refusalOf(init(asked))).problems).toMatchObject([
    { type: 'NodeUnreachable', message: expect.stringContaining(addresses[1]!) },
    {
      type: 'ForeignNode',
      message: expect.stringContaining(addresses[2]!),
      next: expect.stringContaining('firstboot import'),
    },
  ]);
  expect(existsSync(asked.path)).toBe(false);
});

test('with no address it reads no machine and writes a valid example, and it writes over no file or link', async () => {
  const talos = { ...createTalos(), read: () => Promise.reject(new Error('A machine was read.')) };
  const asked = request([], { talos });
  await init(asked);
  const text = readFileSync(asked.path, 'utf8');
  expect(parseClusterFile(text, asked.path).content.nodes).toHaveLength(2);
  expect((await refusalOf(init({ ...asked, cluster: 'other' }))).message).toContain('exists, and was left as it is');
  expect(readFileSync(asked.path, 'utf8')).toBe(text);

  symlinkSync(`${asked.path}.nowhere`, `${asked.path}.link`);
  expect((await refusalOf(init({ ...asked, path: `${asked.path}.link` }))).message).toContain('exists');
});

test.each<[string[], Partial<InitRequest>, RegExp]>([
  [['node1.example'], {}, /"node1.example" must be the machine's own IP address/],
  [['127.0.0.9:50000'], {}, /write "127.0.0.9"/],
  [['prod.yaml'], {}, /--output PATH/],
  [['127.0.0.9', '127.0.0.9'], {}, /given twice/],
  [['127.0.0.9'], { controlPlanes: 3 }, /from 1 to 1/],
  [[], { controlPlanes: Number.NaN }, /--control-planes must be a whole number/],
  [[], { cluster: 'a/b' }, /--cluster must be/],
])('%j with %j is refused before any machine is read', async (addresses, more, cause) => {
  const talos = { ...createTalos(), read: () => Promise.reject(new Error('A machine was read.')) };
  expect((await refusalOf(init(request(addresses, { ...more, talos })))).message).toMatch(cause);
});

test.each(['v1.12.6', 'v1.13.9', 'v1.14.0-rc.1'])(
  'Talos %s accepts the Kubernetes version that is proposed for it',
  (talos) => {
    expect(refusedKubernetes(talos, kubernetesFor(talos))).toBeUndefined();
  },
);

test('any text reads back as itself from a value, and changes nothing from a comment', () => {
  const tricky = fc.constantFrom(
    'no',
    '1e3',
    '007',
    '0o17',
    '~',
    '.inf',
    '1:30',
    'a:',
    '2001:db8::',
    '2024-01-01',
    '\u0085',
    '\u2028a: b',
  );
  const property = fc.property(fc.oneof(tricky, fc.string({ unit: 'binary' }), fc.string()), (text) => {
    const yaml = [...comment(text), `key: ${scalar(text)}`].join('\n');
    expect([parse(yaml), parse(yaml, { version: '1.1' })]).toEqual([{ key: text }, { key: text }]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
