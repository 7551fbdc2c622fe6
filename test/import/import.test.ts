import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { prepare } from '../../src/prepare/prepare.js';
import { clis } from '../support/cli.js';
import { Workplace } from '../prepare/support.js';
import { ageKey, configs, encrypt, fixture, link, Project, scratch, worker } from './support.js';

const newCli = clis();

describe('topf', () => {
  const alias = {
    apiVersion: 'v1alpha1',
    kind: 'LinkAliasConfig',
    name: 'net0',
    selector: { match: 'mac(link.permanent_addr) == "52:54:00:aa:00:11"' },
  };
  const address = {
    apiVersion: 'v1alpha1',
    kind: 'LinkConfig',
    name: 'net0',
    addresses: [{ address: '192.0.2.11/24' }],
  };
  const apple = configs.config({ role: 'controlplane', hostname: 'apple', documents: [alias, address] });

  test('an encrypted topf.yaml goes through prepare, with the address and MAC that its network documents give', async () => {
    const project = new Project({
      'output/apple.yaml': apple,
      'output/plum.orchard.example.yaml': worker,
      'keys/all.yaml': configs.secrets,
    });
    encrypt(
      project.write(
        'topf.yaml',
        `${fixture('topf.yaml').replace('    ip: 192.0.2.11\n', '')}secretsPath: keys/all.yaml\n`,
      ),
    );
    process.env['SOPS_AGE_KEY'] = ageKey;
    expect(await project.import()).toMatchObject({ from: 'topf', toDo: [] });
    const { spec, secrets } = await project.prepared();
    expect(secrets).toBe('supplied');
    expect(spec.nodes).toMatchObject([
      {
        name: 'apple',
        role: 'controlplane',
        address: '192.0.2.11',
        identity: { mac: '52:54:00:aa:00:11' },
        configDigest: digestOf(apple),
      },
      { name: 'plum.orchard.example', role: 'worker', address: '192.0.2.21', configDigest: digestOf(worker) },
    ]);
  });

  test('encrypted template data is not mistaken for the fields that it happens to occur in', async () => {
    const project = new Project({});
    const path = project.write('topf.yaml', fixture('topf.yaml').replace('region: north', 'count: 1'));
    execFileSync('sops', ['-e', '-i', '--encrypted-regex', '^data$', '--age', /age1\w+/.exec(ageKey)![0], path], {
      env: process.env,
    });
    process.env['SOPS_AGE_KEY'] = ageKey;
    expect((await project.import()).notes.join()).not.toContain('encrypted');
    expect((await project.content()).talosVersion).toBe('v1.12.6');
  });

  test('providers are named and never run', async () => {
    const project = new Project({
      'topf.yaml': `${fixture('topf.yaml')}nodesProvider: ./nodes\nsecretsProvider: ./keys\n`,
      'output/extra.yaml': worker,
    });
    const { toDo, notes } = await project.import();
    expect(toDo).toEqual([
      expect.stringMatching(/nodesProvider.*extra.yaml/),
      expect.stringMatching(/Not rendered yet.*topf render$/),
    ]);
    expect(notes).toEqual([expect.stringContaining('secretsProvider')]);
  });

  test('from the top of a repository, the refusal gives the command for the inventory below', async () => {
    const project = new Project({ 'kubernetes/talos/topf.yaml': '', '.git/topf.yaml': '' });
    expect(await project.refusal()).toMatch(/Run: firstboot import \S+\/kubernetes\/talos\/topf\.yaml$/);
  });

  test('a folder with the files of both tools is refused, as is an option of another tool', async () => {
    const project = new Project({ 'topf.yaml': fixture('topf.yaml'), 'talconfig.yaml': fixture('talconfig.yaml') });
    expect(await project.refusal()).toMatch(/Both .* exist.*Name the one/);
    expect(await project.refusal('topf.yaml', { workers: ['192.0.2.30'] })).toContain(
      '--worker is for the files of talosctl',
    );
  });
});

describe('talosctl gen config', () => {
  test('a folder that the real talosctl wrote goes through prepare with the machines that are named', async () => {
    const cli = newCli();
    const secrets = cli.write('_out/secrets.yaml', configs.secrets);
    cli.write('_out/time.yaml', 'machine:\n  time:\n    servers: [192.0.2.1]\n');
    execFileSync(
      'talosctl',
      ['gen', 'config', 'orchard', 'https://192.0.2.10:6443', '--with-secrets', secrets, '-o', '_out'],
      { cwd: cli.folder, stdio: 'pipe', env: process.env },
    );

    const run = await cli.run([
      'import',
      '_out',
      '--controlplane',
      '192.0.2.11',
      '--worker',
      'plum=192.0.2.21,192.0.2.22',
      '--json',
    ]);
    expect(run.code).toBe(0);
    expect(run.json()).toMatchObject({
      from: 'talosctl',
      secrets: '_out/secrets.yaml',
      notes: [expect.stringContaining('time.yaml is not applied')],
    });
    const { spec } = await prepare({
      file: await readClusterFile(join(cli.folder, 'cluster.yaml')),
      store: new Workplace(scratch()).store,
    });
    expect(spec.nodes.map((node) => [node.name, node.address, node.configDigest])).toEqual([
      ['cp1', '192.0.2.11', digestOf(cli.read('_out/controlplane.yaml'))],
      ['plum', '192.0.2.21', digestOf(cli.read('_out/worker.yaml'))],
      ['w2', '192.0.2.22', digestOf(cli.read('_out/worker.yaml'))],
    ]);
  });

  test('configs with static addresses are the inventory', async () => {
    const project = new Project({
      'controlplane.yaml': configs.config({ role: 'controlplane' }),
      'a.yaml': configs.config({ role: 'controlplane', hostname: 'apple', patch: link('192.0.2.11') }),
      'plum.yaml': configs.config({ role: 'worker', patch: link('192.0.2.21') }),
    });
    const { nodes, notes, toDo } = await project.import('a.yaml');
    expect(nodes).toMatchObject([
      { name: 'apple', address: '192.0.2.11' },
      { name: 'plum', address: '192.0.2.21' },
    ]);
    expect([toDo, notes[0]]).toEqual([[], expect.stringContaining('No node uses controlplane.yaml')]);
  });

  test("one machine's config that no node uses is left to do", async () => {
    const project = new Project({
      'controlplane.yaml': configs.config({ role: 'controlplane' }),
      'a.yaml': configs.config({ role: 'worker', hostname: 'apple' }),
    });
    const { toDo } = await project.import('.', { controlPlanes: ['192.0.2.11'] });
    expect(toDo).toEqual([expect.stringContaining('No node uses a.yaml')]);
  });

  test("the talosconfig's endpoints are taken as a guess, and a VIP never is", async () => {
    const controlPlane = configs.config({
      role: 'controlplane',
      patch: { machine: { network: { interfaces: [{ interface: 'eth0', vip: { ip: '192.0.2.10' } }] } } },
    });
    const project = new Project({ 'controlplane.yaml': controlPlane });
    expect(await project.refusal()).toMatch(/hold no machine's address.*--controlplane/);

    project.write(
      'talosconfig',
      'context: o\ncontexts:\n  o:\n    endpoints: [192.0.2.10, "192.0.2.11:50000"]\n    nodes: [192.0.2.11, 192.0.2.21]\n',
    );
    const { nodes, toDo } = await project.import();
    expect(nodes).toMatchObject([{ name: 'cp1', address: '192.0.2.11' }]);
    expect(toDo).toEqual([
      expect.stringContaining('are a guess'),
      expect.stringContaining('lists 192.0.2.21, with no role'),
    ]);
  });
});
