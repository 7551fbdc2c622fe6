import { chmodSync, cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { parseTalosconfig } from '../../src/adapters/credentials/talosconfig.js';
import { digestOf } from '../../src/adapters/digest.js';
import { ConfigGenerator } from '../../src/adapters/talos/generate.js';
import { readSpecFile } from '../../src/cluster-file/lock.js';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { factsOf } from '../../src/domain/config/facts.js';
import { at } from '../../src/domain/config/tree.js';
import { prepare } from '../../src/prepare/prepare.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, documentsIn, node, refusalOf, sharedBundle, Workplace } from './support.js';

const scratch = scratchFolders();
const labels = (values: object): object => ({ machine: { nodeLabels: values } });

describe('prepare', () => {
  test('stores each config, pins it in the lock file, and changes nothing when it is repeated', async () => {
    const place = await Workplace.withBundle(scratch());
    const file = cluster({ nodes: [node('cp1'), node('w1')] });
    const first = await place.prepare(file);
    const lock = readFileSync(first.lockPath, 'utf8');

    expect(first.stored.map(({ key }) => key)).toEqual(['nodes/cp1', 'nodes/w1', 'talosconfig']);
    expect(first.warnings).toEqual([]);
    expect(await readSpecFile(first.lockPath)).toEqual(first.spec);
    expect(first.spec.cni.daemonSet).toBe('kube-system/kube-flannel');
    expect(first.spec.nodes[1]).toMatchObject({
      configVersion: 1,
      configDigest: digestOf(await place.text('nodes/w1', 'config')),
    });
    expect(factsOf(await place.config('w1'))).toMatchObject({
      type: 'worker',
      hostname: 'w1',
      install: { path: '/dev/sda' },
    });
    expect(parseTalosconfig(await place.text('talosconfig'))).toMatchObject({ context: 'lab', roles: ['os:admin'] });
    expect(readdirSync(place.folder)).toEqual(['cluster.lock.json', 'cluster.yaml']);

    expect(await place.prepare(file)).toMatchObject({ stored: [], lockChanged: false, secrets: 'stored' });
    expect(readFileSync(first.lockPath, 'utf8')).toBe(lock);

    const changed = await place.prepare(
      cluster({ nodes: [node('cp1'), node('w1', { patches: [labels({ a: 'b' })] })] }),
    );
    expect(changed.stored).toEqual([{ what: 'config', key: 'nodes/w1', version: 2 }]);
    expect(changed.spec.nodes[0]).toEqual(first.spec.nodes[0]);
  });

  test('renders the full example with its static addresses, VIP, selector and schematic', async () => {
    const place = new Workplace(scratch(), undefined, 'talos/prod');
    await place.put('secrets', { secrets: await sharedBundle() });
    cpSync('examples/full', place.folder, { recursive: true });
    const { warnings } = await prepare({
      file: await readClusterFile(join(place.folder, 'cluster.yaml')),
      store: place.store,
    });
    const [cp1] = await place.config('cp1');

    expect(warnings).toEqual([expect.stringContaining('FIRSTBOOT_IMAGE_FACTORY is none')]);
    expect(at(cp1, 'machine.network.interfaces')).toEqual([
      {
        deviceSelector: { hardwareAddr: '52:54:00:00:00:11', physical: true },
        addresses: ['192.0.2.11/24'],
        routes: [{ network: '0.0.0.0/0', gateway: '192.0.2.1' }],
        vip: { ip: '192.0.2.10' },
      },
    ]);
    expect(at(cp1, 'machine.install.image')).toMatch(/^factory\.talos\.dev\/metal-installer\/\w{64}:v1\.12\.6$/);
    const [w2] = await place.config('w2');
    expect(at(w2, 'machine.install.image')).not.toBe(at(cp1, 'machine.install.image'));
    expect(at(w2, 'machine.sysctls')).toEqual({ 'vm.nr_hugepages': '1024' });
    expect(at(cp1, 'machine.time.servers')).toEqual(['192.0.2.1']);
    expect(factsOf(await place.config('w1'))).toMatchObject({
      vips: [],
      install: { selector: { type: 'ssd', size: '>= 100GB' } },
    });
  });

  test('applies patches for all, the role and the node in that order, however their files were saved', async () => {
    const place = await Workplace.withBundle(scratch());
    const windows = '\uFEFFmachine:\r\n  nodeLabels:\r\n    b: role\r\n    c: role\r\n';
    place.write('patches/role.yaml', Buffer.from(windows, 'utf16le'));
    place.write('empty.yaml', '# nothing yet\n');
    await place.prepare(
      cluster({
        patches: {
          controlplane: ['@patches\\role.yaml', { cluster: { apiServer: { admissionControl: { $patch: 'delete' } } } }],
          all: [labels({ a: 'all', b: 'all', c: 'all' }), 'empty.yaml'],
          worker: [labels({ a: 'no' })],
        },
        nodes: [node('cp1', { patches: ['machine:\n  nodeLabels:\n    c: node\n'] })],
      }),
    );
    const [config] = await place.config('cp1');
    expect(at(config, 'machine.nodeLabels')).toMatchObject({ a: 'all', b: 'role', c: 'node' });
    expect(at(config, 'cluster.apiServer')).not.toHaveProperty('admissionControl');
  });

  test('passes an inline patch on with its numbers as they were spelled', async () => {
    const place = await Workplace.withBundle(scratch());
    const patch =
      'patches:\n  - machine:\n      nodeLabels: {v: 1.30}\n' +
      '      files: [{content: "a\\n$(b)", permissions: 0644, path: /var/a, op: create}]\n';
    await place.prepare(readFileSync('examples/minimal/cluster.yaml', 'utf8') + patch);
    const [config] = await place.config('cp1');
    expect(at(config, 'machine.nodeLabels.v')).toBe('1.30');
    expect(at(config, 'machine.files')).toMatchObject([{ content: 'a\n$(b)', permissions: 0o644 }]);
  });

  test("pins the installer to the declared Talos version, and sets the hostname in that version's way", async () => {
    const place = await Workplace.withBundle(scratch());
    expect((await refusalOf(place.prepare(cluster({ talosVersion: '1.11.3' })))).message).toContain(
      'Talos 1.12 to 1.14',
    );
    // Only a cluster that has been prepared may be older than that.
    for (const name of ['cp1', 'w1']) await place.put(`nodes/${name}`, { config: 'version: v1alpha1\n' });
    await place.prepare(
      cluster({
        talosVersion: '1.11.3',
        nodes: [node('cp1'), node('w1', { installImage: 'registry.example.com:5000/installer' })],
      }),
    );
    const documents = await place.config('cp1');
    expect(documents).toMatchObject([
      { machine: { network: { hostname: 'cp1' }, install: { image: 'ghcr.io/siderolabs/installer:v1.11.3' } } },
    ]);
    expect(at((await place.config('w1'))[0], 'machine.install.image')).toBe(
      'registry.example.com:5000/installer:v1.11.3',
    );
  });

  test('in the first rendering, keeps DHCP on the link that holds the VIP, and warns that no link was named', async () => {
    const place = await Workplace.withBundle(scratch());
    const { warnings } = await place.prepare(cluster({ vip: '192.0.2.10', rendering: 1 }));
    expect(at((await place.config('cp1'))[0], 'machine.network.interfaces')).toMatchObject([
      { dhcp: true, vip: { ip: '192.0.2.10' } },
    ]);
    expect(warnings).toEqual([expect.stringContaining('every physical link')]);
  });

  test('gives a gateway outside the subnet a route, and warns of it and of an endpoint on another port', async () => {
    const place = await Workplace.withBundle(scratch());
    const nodes = [node('cp1', { address: '192.0.2.11/32', gateway: '198.51.100.1', interface: 'eth0' })];
    const { warnings } = await place.prepare(
      cluster({ endpoint: '192.0.2.11:6433', nameservers: ['192.0.2.1'], nodes }),
    );
    expect(at((await place.config('cp1'))[0], 'machine.network.interfaces')).toMatchObject([
      { routes: [{ network: '198.51.100.1/32' }, { network: '0.0.0.0/0', gateway: '198.51.100.1' }] },
    ]);
    expect(warnings).toEqual([
      expect.stringContaining("has a gateway outside the node's subnet"),
      expect.stringContaining("on port 6443, which is not the endpoint's"),
    ]);
  });

  test('refuses a Talos version that is newer than talosctl', async () => {
    const error = await refusalOf(new Workplace(scratch()).prepare(cluster({ talosVersion: 'v1.99.0' })));
    expect(error.message).toMatch(
      /^ToolMissing: talosctl is v1\.\d+\.\d+(-[\w.]+)?, and cannot render for Talos v1\.99\.0/,
    );
  });

  test('stores nothing when only the last config is invalid, and quotes none of its values', async () => {
    const place = await Workplace.withBundle(scratch());
    const bad = { machine: { network: { interfaces: [{ interface: 'eth1', addresses: ['hunter2hunter2'] }] } } };
    const error = await refusalOf(place.prepare(cluster({ nodes: [node('cp1'), node('w1', { patches: [bad] })] })));
    expect(error.problems).toMatchObject([
      { type: 'InvalidConfig', node: 'w1', message: expect.stringContaining('talosctl validate') },
    ]);
    expect(error.message).not.toContain('hunter');
    expect(await place.keys()).toEqual(['secrets']);
    expect(existsSync(join(place.folder, 'cluster.lock.json'))).toBe(false);
  });

  test('names the patch that talosctl refuses, once for all nodes, without its values', async () => {
    const place = await Workplace.withBundle(scratch());
    const patches = [labels({ a: 'b' }), { machine: { tokn: 'hunter2hunter2' } }];
    const error = await refusalOf(place.prepare(cluster({ patches, nodes: [node('cp1'), node('w1')] })));
    expect(error.problems).toHaveLength(1);
    expect(error.message).toMatch(
      /cluster\.yaml:\d+:\d+: patches\[1\] is refused by talosctl: unknown fields: machine\.tokn/,
    );
    expect(error.message).not.toContain('hunter');
  });

  test.each([
    ['a value of the wrong type', { machine: { install: 'hunter2hunter2' } }, 'cannot unmarshal'],
    [
      'a value that does not parse',
      { machine: { install: { diskSelector: { size: 'hunterhunter' } } } },
      'failed to parse disk size',
    ],
    [
      'JSON patch operations',
      [{ op: 'add', path: '/machine/token', value: 'hunter2hunter2' }],
      'write it as a merge patch',
    ],
  ])('gives the reason for a patch that has %s, without its values', async (_, patch, reason) => {
    const result = await new ConfigGenerator('talosctl').config({
      secrets: await sharedBundle(),
      cluster: 'lab',
      endpoint: 'https://192.0.2.11:6443',
      contract: 'v1.12',
      kubernetesVersion: 'v1.34.3',
      role: 'controlplane',
      patches: [JSON.stringify(patch)],
    });
    expect(result).toEqual({ made: false, reason: expect.stringContaining(reason) });
    expect(JSON.stringify(result)).not.toContain('hunter');
  });

  test('refuses a patch that would erase another disk than the declared one, or that sets the hostname', async () => {
    const place = await Workplace.withBundle(scratch());
    const error = await refusalOf(
      place.prepare(
        cluster({ patches: [{ machine: { install: { diskSelector: { type: 'ssd' } }, network: { hostname: 'a' } } }] }),
      ),
    );
    expect(error.message).toContain('The config of cp1 would erase another disk than the declared one');
    expect(error.message).toContain("the node's name is its hostname");
  });

  test('reports every missing or broken file at once, and shows no value that is not a file name', async () => {
    const place = new Workplace(scratch());
    place.write('broken.yaml', 'machine:\n  token: "hunter2\n');
    place.write('locked.yaml', '\0GITCRYPT\0abc');
    const patches = ['gone.yaml', 'broken.yaml', 'gone.yaml', 'locked.yaml'];
    const cni = { manifest: 'https://user:hunter2@example.com/cni.yaml' };
    const error = await refusalOf(place.prepare(cluster({ secrets: 'hunter2', patches, cni })));
    expect(error.problems.map(({ message }) => message.replace(/^.*?:\d+:\d+: /, ''))).toEqual([
      'secrets names a file, which does not exist.',
      'patches[0] names gone.yaml, which does not exist.',
      'patches[1] names broken.yaml, which is not valid YAML (line 3: missing char).',
      'patches[3] names locked.yaml, which is encrypted, and needs git-crypt unlock.',
      'cni.manifest is a URL: download it, and name the file.',
    ]);
  });

  test('does not overwrite the lock file of another cluster, but replaces one that does not parse', async () => {
    const place = await Workplace.withBundle(scratch());
    place.write('cluster.lock.json', '<<<<<<< HEAD\n{');
    const { lockPath } = await place.prepare(cluster());
    expect((await refusalOf(place.prepare(cluster({ cluster: 'other' })))).message).toContain('is of the cluster lab');
    expect((await readSpecFile(lockPath)).cluster).toBe('lab');
  });

  test('gives talosctl no secret as an argument, and starts two processes for each node', async () => {
    const place = await Workplace.withBundle(scratch());
    const log = join(scratch(), 'arguments');
    const talosctl = place.write('talosctl', `#!/bin/sh\necho "$@" >> '${log}'\nexec talosctl "$@"\n`);
    chmodSync(talosctl, 0o755);
    const nodes = [node('cp1'), node('w1')];
    const file = await place.file(
      cluster({ nodes, mesh: { type: 'wireguard' }, patches: [{ machine: { env: { TOKEN: 'hunter2' } } }] }),
    );
    await prepare({ file, store: place.store, talosctl });

    const calls = readFileSync(log, 'utf8');
    const token = String(at(documentsIn(await sharedBundle())[0], 'trustdinfo.token'));
    for (const secret of ['hunter2', token]) expect(calls).not.toContain(secret);
    expect(calls).not.toMatch(/[A-Za-z0-9+/]{40}/);
    expect(
      calls.split('\n').filter((call) => /--output-types=(controlplane|worker)|^validate/.test(call)),
    ).toHaveLength(4);
    expect(calls.trimEnd().split('\n')).toHaveLength(5);
  });
});
