import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import { digestOf } from '../../../src/adapters/digest.js';
import { readClusterFile } from '../../../src/cluster-file/read.js';
import { importCluster, type ImportRequest } from '../../../src/operations/import/import.js';
import { Variables } from '../../../src/operations/import/variables.js';
import { prepare } from '../../../src/operations/prepare/prepare.js';
import { clis } from '../../support/cli.js';
import { clusterConfigs } from '../../support/configs.js';
import { scratchFolders } from '../../support/folders.js';
import { refusalOf, Workplace } from '../prepare/support.js';

const scratch = scratchFolders();
const newCli = clis();
const fixture = (name: string): string => readFileSync(new URL(`fixtures/${name}`, import.meta.url), 'utf8');
const configs = clusterConfigs({ endpoint: '192.0.2.10', name: 'orchard' });
const link = (address: string, more: object = {}) => ({ machine: { network: { interfaces: [{ interface: 'eth0', addresses: [`${address}/24`], ...more }] } } });
const worker = configs.config({ role: 'worker' });

const ageKey = execFileSync('age-keygen', { encoding: 'utf8', stdio: 'pipe', env: process.env });
const encrypt = (path: string): unknown => execFileSync('sops', ['-e', '-i', '--age', /age1\w+/.exec(ageKey)![0], path], { env: process.env });
afterEach(() => void delete process.env['SOPS_AGE_KEY']);

class Project extends Workplace {
  readonly path = join(this.folder, 'cluster.yaml');

  constructor(files: Record<string, string | Uint8Array>) {
    super(scratch(), undefined, 'talos/orchard');
    for (const [name, text] of Object.entries(files)) this.write(name, text);
  }

  import(source = '.', request: Partial<ImportRequest> = {}) {
    return importCluster({ source: join(this.folder, source), path: this.path, env: {}, ...request });
  }

  async content() {
    return (await readClusterFile(this.path)).content;
  }

  async prepared() {
    return prepare({ file: await readClusterFile(this.path), store: this.store });
  }

  async refusal(source?: string, request?: Partial<ImportRequest>): Promise<string> {
    const { message } = await refusalOf(this.import(source, request));
    expect(existsSync(this.path)).toBe(false);
    return message;
  }
}

const talconfig = (nodes: string, top = ''): string => `clusterName: orchard\n${top}\nnodes: [${nodes}]\n`;
const APPLE = '{ hostname: apple, ipAddress: 192.0.2.11, controlPlane: true }';

describe('talhelper', () => {
  const rendered = {
    'talos/clusterconfig/controlplane-apple.yaml': configs.config({ role: 'controlplane', hostname: 'apple', patch: link('192.0.2.11', { vip: { ip: '192.0.2.10' } }) }),
    'talos/clusterconfig/pear.yaml': configs.config({ role: 'controlplane', hostname: 'pear', patch: link('192.0.2.12') }),
    'talos/clusterconfig/orchard-plum.yaml': worker,
  };

  test('an import goes through prepare with the rendered configs unchanged, and leaves no plaintext of the secrets', async () => {
    const project = new Project({ 'talos/talconfig.yaml': fixture('talconfig.yaml'), 'talos/clusterconfig/talosconfig': configs.talosconfig, ...rendered });
    encrypt(project.write('talos/talsecret.sops.yaml', configs.secrets));
    process.env['SOPS_AGE_KEY'] = ageKey;
    const files = () => readdirSync(project.folder, { recursive: true }).map(String).sort();
    const before = files();

    const { toDo, notes } = await project.import('talos');
    expect(toDo).toEqual([]);
    expect(notes).toContainEqual(expect.stringContaining('"inlinePatch" in nodes[2]'));
    expect(notes).toContainEqual(expect.stringMatching(/apple, pear is static.*maintenanceAddress/));
    expect(files()).toEqual([...before, 'cluster.yaml'].sort());
    expect(readFileSync(project.path, 'utf8')).not.toContain(configs.clusterId);
    expect(await project.content()).toMatchObject({ secrets: 'talos/talsecret.sops.yaml', talosconfig: 'talos/clusterconfig/talosconfig', vip: '192.0.2.10' });

    const { spec, secrets } = await project.prepared();
    const [apple, pear, plum] = Object.values(rendered).map(digestOf);
    expect(secrets).toBe('supplied');
    expect(spec.nodes.map((node) => [node.name, node.role, node.address, node.configDigest])).toEqual([
      ['apple', 'controlplane', '192.0.2.11', apple],
      ['pear', 'controlplane', '192.0.2.12', pear],
      ['plum-1', 'worker', '192.0.2.21', plum],
      ['plum-2', 'worker', '192.0.2.22', plum],
    ]);
  });

  test('before anything is rendered, it takes addresses and MACs from talconfig.yaml and gives the command that renders', async () => {
    const cli = newCli();
    cli.write("my 'talos'/talconfig.yaml", fixture('talconfig.yaml'));
    const run = await cli.run(['import', "my 'talos'"]);
    expect(run.code).toBe(2);
    expect(run.stdout).toContain(`run: cd 'my '\\''talos'\\''' && talhelper genconfig`);
    expect(run.stdout).toContain('talhelper makes new secrets at every render');
    const { nodes } = (await readClusterFile(join(cli.folder, 'cluster.yaml'))).content;
    expect(nodes.slice(0, 2).map((node) => [node.address.address, node.identity?.mac, node.config])).toEqual([
      ['192.0.2.11', '52:54:00:aa:00:11', "my 'talos'/clusterconfig/controlplane-apple.yaml"],
      ['192.0.2.12', undefined, "my 'talos'/clusterconfig/pear.yaml"],
    ]);

    const written = cli.read('cluster.yaml');
    const again = await cli.run(['import', "my 'talos'", '--json']);
    expect([again.code, again.json().error.message]).toEqual([1, 'cluster.yaml exists, and was left as it is.']);
    expect(cli.read('cluster.yaml')).toBe(written);
  });

  test('a file as Windows saves it gives the same cluster', async () => {
    const clean = new Project({ 'talconfig.yaml': fixture('talconfig.yaml') });
    const windows = new Project({ 'talconfig.yaml': Buffer.from(`\uFEFF${fixture('talconfig.yaml').replaceAll('\n', '\r\n')}`, 'utf16le') });
    await Promise.all([clean.import(), windows.import()]);
    expect(await windows.content()).toEqual(await clean.content());
  });

  test('an encrypted variable is used where it is needed and named, and is left out where it is not', async () => {
    const files = {
      'talconfig.yaml': talconfig('{ hostname: apple, ipAddress: "${IP}", controlPlane: "${CP}" }', 'endpoint: https://k8s.${DOMAIN}:6443\ndomain: ${UNSET}'),
      'talenv.yaml': '---\nIP: 192.0.2.99\nCP: true # a comment\n',
    };
    const project = new Project(files);
    encrypt(project.write('talenv.sops.yaml', 'IP: 192.0.2.11\nDOMAIN: hush.example\n'));
    expect(await project.refusal()).toMatch(/sops cannot decrypt .*talenv.sops.yaml: none of its keys is at hand/);

    process.env['SOPS_AGE_KEY'] = ageKey;
    const result = await project.import('.', { env: { IP: '192.0.2.98' } });
    expect(result.nodes).toMatchObject([{ role: 'controlplane', address: '192.0.2.11' }]);
    expect(result.notes).toContainEqual(expect.stringContaining('you keep them encrypted: addresses'));
    expect(result.notes).toContainEqual(expect.stringMatching(/^endpoint was left out.*encrypted/));
    expect(JSON.stringify(result) + readFileSync(project.path, 'utf8')).not.toContain('hush');
  });

  test.each([
    ['$A ${A} $$A', 'a a $A'],
    ['${NONE:-d} ${EMPTY:-d} ${NONE=${A}}', 'd d a'],
    ['${A:+yes}[${NONE:+yes}]', 'yes[]'],
  ])('variables in %s become %s', (text, expected) => {
    expect(new Variables({ A: 'a', EMPTY: '' }).substitute(text)).toBe(expected);
  });

  test("a bundle that holds variables is not named, and prepare recovers it from a control plane's config", async () => {
    const project = new Project({
      'talconfig.yaml': talconfig(APPLE),
      'talsecret.yaml': configs.secrets.replace(configs.clusterId, '${clusterId}'),
      'clusterconfig/orchard-apple.yaml': configs.config({ role: 'controlplane' }),
    });
    expect(await project.import()).toMatchObject({ secrets: undefined, toDo: [] });
    expect((await project.prepared()).secrets).toBe('recovered');
  });

  test('rendered configs that disagree with the inventory or the secrets are named', async () => {
    const project = new Project({
      'talconfig.yaml': talconfig(`${APPLE}, { hostname: plum, ipAddress: 192.0.2.21 }`, 'kubernetesVersion: v1.30.1'),
      'talsecret.yaml': configs.secrets,
      'talsecret.yml': configs.secrets.replace(configs.clusterId, 'another'),
      'out/orchard-apple.yaml': configs.config({ role: 'controlplane', patch: { cluster: { network: { cni: { name: 'none' } } } } }),
      'out/orchard-plum.yaml': configs.config({ role: 'controlplane' }),
    });
    const { toDo, notes } = await project.import('.', { rendered: join(project.folder, 'out') });
    expect(toDo).toEqual([expect.stringMatching(/other secrets than .*talsecret.yml/), expect.stringContaining("plum is not of the node's role")]);
    expect(notes).toEqual([expect.stringContaining('may be stale'), expect.stringContaining('install no CNI')]);
  });

  test.each([
    [talconfig('{ hostname: apple, ipAddress: "${IP}" }'), /nodes\[0\].ipAddress uses \$IP, which is unset.*--env-file/],
    [talconfig('{ hostname: apple, ipAddress: apple.example, controlPlane: true }'), /apple has no IP address.*--address apple=IP/],
    [talconfig('{ hostname: apple, ipAddress: 192.0.2.11, controlPlane: ture }'), /controlPlane must be true or false/],
    [talconfig('{ hostname: plum, ipAddress: 192.0.2.21 }'), /at least one node whose role is controlplane/],
    [talconfig(`${APPLE}, { hostname: pear, ipAddress: 192.0.2.11 }`), /192.0.2.11 is also an address of apple/],
    [talconfig(APPLE, 'controlPlane: { filenameTmpl: "{{ if .Role }}a{{ end }}" }'), /filenameTmpl of nodes\[0\] has more than/],
    [talconfig(APPLE, 'clusterName: again'), /talconfig.yaml:2:1: "clusterName" is repeated/],
    ['name: something else\n', /is not a file of talhelper or topf/],
    ['', /the file is empty/],
  ])('%j is refused with its cause, and nothing is written', async (text, cause) => {
    expect(await new Project({ 'talconfig.yaml': text }).refusal()).toMatch(cause);
  });

  test("names stay text, an address can be given, and a version that cluster.yaml refuses is only left out", async () => {
    const name = 'no: #"1"';
    const text = talconfig(`{ hostname: '${name}', ipAddress: a.example, controlPlane: true }, { hostname: 007, ipAddress: "2001:DB8::1" }`, 'talosVersion: v1.6.7');
    const project = new Project({ 'talconfig.yaml': text.replace('orchard', 'Büro Nord') });
    const { notes } = await project.import('.', { addresses: [`${name}=192.0.2.11`] });
    expect(await project.content()).toMatchObject({ cluster: 'Buro-Nord', nodes: [{ name }, { name: '007', address: { address: '2001:db8::1' } }] });
    expect(notes).toContainEqual(expect.stringMatching(/talosVersion was left out.*v1.9.0 or newer/));
  });
});

describe('topf', () => {
  const alias = { apiVersion: 'v1alpha1', kind: 'LinkAliasConfig', name: 'net0', selector: { match: 'mac(link.permanent_addr) == "52:54:00:aa:00:11"' } };
  const address = { apiVersion: 'v1alpha1', kind: 'LinkConfig', name: 'net0', addresses: [{ address: '192.0.2.11/24' }] };
  const apple = configs.config({ role: 'controlplane', hostname: 'apple', documents: [alias, address] });

  test('an encrypted topf.yaml goes through prepare, with the address and MAC that its network documents give', async () => {
    const project = new Project({ 'output/apple.yaml': apple, 'output/plum.orchard.example.yaml': worker, 'keys/all.yaml': configs.secrets });
    encrypt(project.write('topf.yaml', `${fixture('topf.yaml').replace('    ip: 192.0.2.11\n', '')}secretsPath: keys/all.yaml\n`));
    process.env['SOPS_AGE_KEY'] = ageKey;
    expect(await project.import()).toMatchObject({ from: 'topf', toDo: [] });
    const { spec, secrets } = await project.prepared();
    expect(secrets).toBe('supplied');
    expect(spec.nodes).toMatchObject([
      { name: 'apple', role: 'controlplane', address: '192.0.2.11', identity: { mac: '52:54:00:aa:00:11' }, configDigest: digestOf(apple) },
      { name: 'plum.orchard.example', role: 'worker', address: '192.0.2.21', configDigest: digestOf(worker) },
    ]);
  });

  test("encrypted template data is not mistaken for the fields that it happens to occur in", async () => {
    const project = new Project({});
    const path = project.write('topf.yaml', fixture('topf.yaml').replace('region: north', 'count: 1'));
    execFileSync('sops', ['-e', '-i', '--encrypted-regex', '^data$', '--age', /age1\w+/.exec(ageKey)![0], path], { env: process.env });
    process.env['SOPS_AGE_KEY'] = ageKey;
    expect((await project.import()).notes.join()).not.toContain('encrypted');
    expect((await project.content()).talosVersion).toBe('v1.12.6');
  });

  test('providers are named and never run', async () => {
    const project = new Project({ 'topf.yaml': `${fixture('topf.yaml')}nodesProvider: ./nodes\nsecretsProvider: ./keys\n`, 'output/extra.yaml': worker });
    const { toDo, notes } = await project.import();
    expect(toDo).toEqual([expect.stringMatching(/nodesProvider.*extra.yaml/), expect.stringMatching(/Not rendered yet.*topf render$/)]);
    expect(notes).toEqual([expect.stringContaining('secretsProvider')]);
  });

  test('a folder with the files of both tools is refused, as is an option of another tool', async () => {
    const project = new Project({ 'topf.yaml': fixture('topf.yaml'), 'talconfig.yaml': fixture('talconfig.yaml') });
    expect(await project.refusal()).toMatch(/Both .* exist.*Name the one/);
    expect(await project.refusal('topf.yaml', { workers: ['192.0.2.30'] })).toContain('--worker is for the files of talosctl');
  });
});

describe('talosctl gen config', () => {
  test('a folder that the real talosctl wrote goes through prepare with the machines that are named', async () => {
    const cli = newCli();
    const secrets = cli.write('_out/secrets.yaml', configs.secrets);
    cli.write('_out/time.yaml', 'machine:\n  time:\n    servers: [192.0.2.1]\n');
    execFileSync('talosctl', ['gen', 'config', 'orchard', 'https://192.0.2.10:6443', '--with-secrets', secrets, '-o', '_out'], { cwd: cli.folder, stdio: 'pipe', env: process.env });

    const run = await cli.run(['import', '_out', '--controlplane', '192.0.2.11', '--worker', 'plum=192.0.2.21,192.0.2.22', '--json']);
    expect(run.code).toBe(0);
    expect(run.json()).toMatchObject({ from: 'talosctl', secrets: '_out/secrets.yaml', notes: [expect.stringContaining('time.yaml is not applied')] });
    const { spec } = await prepare({ file: await readClusterFile(join(cli.folder, 'cluster.yaml')), store: new Workplace(scratch()).store });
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
    expect(nodes).toMatchObject([{ name: 'apple', address: '192.0.2.11' }, { name: 'plum', address: '192.0.2.21' }]);
    expect([toDo, notes[0]]).toEqual([[], expect.stringContaining('No node uses controlplane.yaml')]);
  });

  test("the talosconfig's endpoints are taken as a guess, and a VIP never is", async () => {
    const controlPlane = configs.config({ role: 'controlplane', patch: { machine: { network: { interfaces: [{ interface: 'eth0', vip: { ip: '192.0.2.10' } }] } } } });
    const project = new Project({ 'controlplane.yaml': controlPlane });
    expect(await project.refusal()).toMatch(/hold no machine's address.*--controlplane/);

    project.write('talosconfig', 'context: o\ncontexts:\n  o:\n    endpoints: [192.0.2.10, "192.0.2.11:50000"]\n    nodes: [192.0.2.11, 192.0.2.21]\n');
    const { nodes, toDo } = await project.import();
    expect(nodes).toMatchObject([{ name: 'cp1', address: '192.0.2.11' }]);
    expect(toDo).toEqual([expect.stringContaining('are a guess'), expect.stringContaining('lists 192.0.2.21, with no role')]);
  });
});
