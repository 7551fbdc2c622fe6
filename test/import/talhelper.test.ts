import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { Variables } from '../../src/import/variables.js';
import { clis } from '../support/cli.js';
import { ageKey, configs, encrypt, fixture, link, Project, worker } from './support.js';

const newCli = clis();
const talconfig = (nodes: string, top = ''): string => `clusterName: orchard\n${top}\nnodes: [${nodes}]\n`;
const APPLE = '{ hostname: apple, ipAddress: 192.0.2.11, controlPlane: true }';

describe('talhelper', () => {
  const rendered = {
    'talos/clusterconfig/controlplane-apple.yaml': configs.config({
      role: 'controlplane',
      hostname: 'apple',
      patch: link('192.0.2.11', { vip: { ip: '192.0.2.10' } }),
    }),
    'talos/clusterconfig/pear.yaml': configs.config({
      role: 'controlplane',
      hostname: 'pear',
      patch: link('192.0.2.12'),
    }),
    'talos/clusterconfig/orchard-plum.yaml': worker,
  };

  test('an import goes through prepare with the rendered configs unchanged, and leaves no plaintext of the secrets', async () => {
    const project = new Project({
      'talos/talconfig.yaml': fixture('talconfig.yaml'),
      'talos/clusterconfig/talosconfig': configs.talosconfig,
      ...rendered,
    });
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
    expect(await project.content()).toMatchObject({
      secrets: 'talos/talsecret.sops.yaml',
      talosconfig: 'talos/clusterconfig/talosconfig',
    });
    expect((await project.content()).vip).toBeUndefined();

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
    const windows = new Project({
      'talconfig.yaml': Buffer.from(`\uFEFF${fixture('talconfig.yaml').replaceAll('\n', '\r\n')}`, 'utf16le'),
    });
    await Promise.all([clean.import(), windows.import()]);
    expect(await windows.content()).toEqual(await clean.content());
  });

  test('a file that was pasted from a page gives the same cluster', async () => {
    const clean = new Project({ 'talconfig.yaml': talconfig(APPLE) });
    const pasted = new Project({
      'talconfig.yaml': `\`\`\`yaml\n${talconfig(APPLE).replace(': ', ':\u00a0')}\`\`\`\n`,
    });
    await Promise.all([clean.import(), pasted.import()]);
    expect(await pasted.content()).toEqual(await clean.content());
  });

  test('an encrypted variable is used where it is needed and named, and is left out where it is not', async () => {
    const files = {
      'talconfig.yaml': talconfig(
        '{ hostname: apple, ipAddress: "${IP}", controlPlane: "${CP}" }',
        'endpoint: https://k8s.${DOMAIN}:6443\ndomain: ${UNSET}',
      ),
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
      'out/orchard-apple.yaml': configs.config({
        role: 'controlplane',
        patch: { cluster: { network: { cni: { name: 'none' } } } },
      }),
      'out/orchard-plum.yaml': configs.config({ role: 'controlplane' }),
    });
    const { toDo, notes } = await project.import('.', { rendered: join(project.folder, 'out') });
    expect(toDo).toEqual([
      expect.stringMatching(/other secrets than .*talsecret.yml/),
      expect.stringContaining("plum is not of the node's role"),
    ]);
    expect(notes).toEqual([expect.stringContaining('may be stale'), expect.stringContaining('install no CNI')]);
  });

  test.each([
    [
      talconfig('{ hostname: apple, ipAddress: "${IP}" }'),
      /nodes\[0\].ipAddress uses \$IP, which is unset.*--env-file/,
    ],
    [
      talconfig('{ hostname: apple, ipAddress: apple.example, controlPlane: true }'),
      /apple has no IP address.*--address apple=IP/,
    ],
    [talconfig('{ hostname: apple, ipAddress: 192.0.2.11, controlPlane: ture }'), /controlPlane must be true or false/],
    [talconfig('{ hostname: plum, ipAddress: 192.0.2.21 }'), /at least one node whose role is controlplane/],
    [talconfig(`${APPLE}, { hostname: pear, ipAddress: 192.0.2.11 }`), /192.0.2.11 is also an address of apple/],
    [
      talconfig(APPLE, 'controlPlane: { filenameTmpl: "{{ if .Role }}a{{ end }}" }'),
      /filenameTmpl of nodes\[0\] has more than/,
    ],
    [talconfig(APPLE, 'clusterName: again'), /talconfig.yaml:2:1: "clusterName" is repeated/],
    ['name: something else\n', /is not a file of talhelper or topf/],
    ['', /the file is empty/],
  ])('%j is refused with its cause, and nothing is written', async (text, cause) => {
    expect(await new Project({ 'talconfig.yaml': text }).refusal()).toMatch(cause);
  });

  test('several addresses under one hostname may be one machine, which is left to do', async () => {
    const project = new Project({
      'talconfig.yaml': talconfig(APPLE.replace('192.0.2.11', '"192.0.2.11, 2001:db8::1"')),
    });
    expect((await project.import()).toDo).toContainEqual(expect.stringContaining('if they are one machine'));
  });

  test('names stay text, an address can be given, and a version that cluster.yaml refuses is only left out', async () => {
    const name = 'no: #"1"';
    const text = talconfig(
      `{ hostname: '${name}', ipAddress: a.example, controlPlane: true }, { hostname: 007, ipAddress: "2001:DB8::1" }`,
      'talosVersion: v1.6.7',
    );
    const project = new Project({ 'talconfig.yaml': text.replace('orchard', 'Büro Nord') });
    const { notes } = await project.import('.', { addresses: [`${name}=192.0.2.11`] });
    expect(await project.content()).toMatchObject({
      cluster: 'Buro-Nord',
      nodes: [{ name }, { name: '007', address: { address: '2001:db8::1' } }],
    });
    expect(notes).toContainEqual(expect.stringMatching(/talosVersion was left out.*1.12 to 1.14/));
  });
});
