import { chmodSync, existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { findOnPath } from '../../src/adapters/process/find.js';
import { refusalOf } from '../prepare/support.js';
import { clis } from '../support/cli.js';
import { freshSecrets } from '../support/configs.js';
import { Conversion, document, hostname, install, LONGHORN, PLAIN, rendered } from './convert-support.js';
import { ageKey, configs, encrypt } from './support.js';

const newCli = clis();
const PASSWORD = 'p4ss: "w0rd" #1';
const time = (...servers: string[]) => ({ machine: { time: { servers } } });
const sysctl = (value: string) => ({ machine: { sysctls: { 'vm.nr_hugepages': value } } });
const login = {
  machine: {
    registries: { config: { 'registry.example': { auth: { username: 'me', password: 'hunter2-hunter2' } } } },
  },
};
const files = (folder: string, texts: Record<string, string>) =>
  Object.fromEntries(Object.entries(texts).map(([name, text]) => [`${folder}${name}.yaml`, text]));
const differences = ({ nodes }: { nodes: { differences: unknown }[] }) => nodes.flatMap((node) => node.differences);

describe('talhelper', () => {
  const TALCONFIG = `
clusterName: orchard
# \${NOT_SET} is in a comment.
talosVersion: \${talosVersion}
# renovate: datasource=docker depName=ghcr.io/siderolabs/kubelet
kubernetesVersion: v1.34.3
endpoint: https://192.0.2.10:6443
patches: ["@./patches/time.yaml", "@./patches/login.yaml", "@./patches/pages.yaml"]
controlPlane:
  patches:
    - |-
      cluster: { apiServer: { admissionControl: { $$patch: delete } } }
worker:
  nameservers: [192.0.2.53]
nodes:
  - hostname: apple
    ipAddress: 192.0.2.11
    controlPlane: true
    installDisk: /dev/sda
    nodeLabels: { zone: north }
    networkInterfaces: [{ interface: eth0, dhcp: true, vip: { ip: 192.0.2.10 } }]
  - &storage
    hostname: plum
    ipAddress: 192.0.2.21
    installDisk: /dev/sda
    schematic: { customization: { systemExtensions: { officialExtensions: [siderolabs/iscsi-tools, siderolabs/util-linux-tools] } } }
    kernelModules: [{ name: nbd }]
  - { <<: *storage, hostname: pear, ipAddress: 192.0.2.22 }
  - { hostname: fig, ipAddress: 192.0.2.23, installDisk: /dev/sda, patches: ['machine: { sysctls: { vm.nr_hugepages: "1" } }'] }
`;

  test('variables, roles, schematics and the order of patches carry over, and no secret is written', async () => {
    const shared = [time('ntp.example'), login, sysctl('1024')];
    const dns = document('ResolverConfig', { nameservers: [{ address: '192.0.2.53' }] });
    const storage = [install(LONGHORN), { machine: { kernel: { modules: [{ name: 'nbd' }] } } }, dns, ...shared];
    const old = {
      apple: await rendered(
        'controlplane',
        install(PLAIN),
        hostname('apple'),
        { machine: { nodeLabels: { $patch: 'delete' } } },
        { machine: { nodeLabels: { zone: 'north' } } },
        document('DHCPv4Config', { name: 'eth0' }),
        document('Layer2VIPConfig', { name: '192.0.2.10', link: 'eth0' }),
        { cluster: { apiServer: { admissionControl: { $patch: 'delete' } } } },
        ...shared,
      ),
      plum: await rendered('worker', hostname('plum'), ...storage),
      pear: await rendered('worker', hostname('pear'), ...storage),
      fig: await rendered('worker', hostname('fig'), install(PLAIN), dns, ...shared),
    };
    const project = new Conversion({
      'talconfig.yaml': TALCONFIG,
      'talenv.yaml': 'talosVersion: v1.12.6\n',
      'talenv.sops.yaml': 'PASSWORD: hunter2-hunter2\n',
      'talsecret.sops.yaml': configs.secrets,
      'patches/time.yaml': stringify(time('ntp.example')),
      'patches/pages.yaml': stringify(sysctl('1024')),
      'patches/login.yaml': `# For the mirror.\n${stringify(login).replace('hunter2-hunter2', '${PASSWORD}')}`,
      ...files('clusterconfig/orchard-', old),
    });
    for (const name of ['talenv.sops.yaml', 'talsecret.sops.yaml']) encrypt(join(project.folder, name));
    process.env['SOPS_AGE_KEY'] = ageKey;

    const result = await project.convert();
    expect([differences(result), result.toDo]).toEqual([[], []]);
    expect(result.notes.join()).not.toContain('literal');
    expect(project.yaml).toMatchObject({
      talosVersion: '${{ vars.talosVersion }}',
      varsFiles: ['talenv.yaml', 'talenv.sops.yaml'],
      patches: { all: expect.arrayContaining(['patches/time.yaml', 'cluster.d/login.yaml']) },
      groups: { kernel: { extensions: ['siderolabs/iscsi-tools', 'siderolabs/util-linux-tools'] } },
      nodes: [{}, { groups: ['kernel'] }, { groups: ['kernel'] }, {}],
    });
    expect(project.read('cluster.d/login.yaml')).toMatch(/^# For the mirror[^]*password: \$\{\{ vars.PASSWORD \}\}/);
    expect(project.read('cluster.yaml')).toMatch(/# renovate: .*kubelet\nkubernetesVersion/);
    expect(project.written + JSON.stringify(result)).not.toContain('hunter2');

    for (const name of ['talconfig.yaml', 'clusterconfig', 'patches/login.yaml'])
      rmSync(join(project.folder, name), { recursive: true });
    const [stored, wanted] = await project.sides(old);
    expect(stored).toEqual(wanted);
  });

  const ONE = `clusterName: orchard\nnodes: [{ hostname: apple, ipAddress: 192.0.2.11, controlPlane: true }]\n`;

  test.each([
    ['configs that are not rendered', ONE, undefined, /not rendered.*talhelper genconfig.*--live/s],
    [
      'a variable with no value',
      `${ONE}patches: ['machine: { env: { A: $LOST } }']`,
      configs.secrets,
      /\$LOST, which is unset/,
    ],
    ['configs of other keys', ONE, 'other', /made with other secrets/],
  ])('%s: nothing is written', async (_, talconfig, secrets, message) => {
    const project = new Conversion({
      'talconfig.yaml': talconfig,
      'talsecret.yaml': secrets === 'other' ? freshSecrets() : configs.secrets,
      ...(secrets && { 'clusterconfig/orchard-apple.yaml': configs.config({ role: 'controlplane' }) }),
    });
    const { problems } = await refusalOf(project.convert());
    expect(`${problems[0].message} ${problems[0].next}`).toMatch(message);
    expect(project.written).toBe('');
  });
});

test("topf's data and conditions carry over, and a loop becomes a literal patch", async () => {
  const wrapped = { machine: { env: { TOKEN: Buffer.from(PASSWORD).toString('base64') } } };
  const label = (name: string, zone: string) => ({
    machine: { nodeLabels: { host: name, zone }, env: { PLAIN: PASSWORD } },
  });
  const common = [install(PLAIN), time('a.example', 'b.example'), wrapped];
  const old = {
    apple: await rendered('controlplane', hostname('apple'), label('apple', 'north'), ...common),
    plum: await rendered('worker', hostname('plum'), label('plum', 'south'), sysctl('64'), ...common),
  };
  const project = new Conversion({
    'topf.yaml': stringify({
      clusterName: 'orchard',
      data: { servers: ['a.example', 'b.example'], password: PASSWORD },
      nodes: [
        { host: 'apple', ip: '192.0.2.11', role: 'control-plane', data: { zones: ['north'] } },
        { host: 'plum', ip: '192.0.2.21', role: 'worker', data: { zones: ['south'], pages: 64 } },
      ],
    }),
    'secrets.yaml': configs.secrets,
    'all/01-host.yaml.tpl': 'apiVersion: v1alpha1\nkind: HostnameConfig\nauto: "off"\nhostname: {{ .Node.Host }}\n',
    'all/02-disk.yaml': 'machine: { install: { disk: /dev/sda } }\n',
    'all/03-labels.yaml.tpl':
      'machine:\n  nodeLabels:\n    host: {{ .Node.Host }}\n    zone: "{{ index .Node.Data.zones 0 }}"\n  env:\n    PLAIN: {{ .Data.password | quote }}\n',
    'all/04-pages.yaml.tpl':
      '{{- if hasKey .Node.Data "pages" }}\nmachine:\n  sysctls:\n    vm.nr_hugepages: "{{ .Node.Data.pages }}"\n{{- end }}\n',
    'all/05-time.yaml.tpl':
      'machine:\n  time:\n    servers:\n{{- range .Data.servers }}\n      - {{ . }}\n{{- end }}\n',
    'all/06-token.yaml.tpl': 'machine:\n  env:\n    TOKEN: {{ .Data.password | b64enc }}\n',
    ...files('output/', old),
  });
  encrypt(join(project.folder, 'topf.yaml'), '^password$');
  process.env['SOPS_AGE_KEY'] = ageKey;

  const result = await project.convert();
  expect([differences(result), result.toDo]).toEqual([[], []]);
  expect(result.notes).toContain(
    'all/05-time.yaml.tpl has a loop, so what it gives each node is written out as a literal patch.',
  );
  expect(project.yaml.nodes).toMatchObject([{ vars: { zones: ['north'] } }, { vars: { zones: ['south'], pages: 64 } }]);
  expect(project.read('cluster.d/labels.yaml')).toContain('${{ vars.zones[0] }}');
  expect(project.written).not.toMatch(/HostnameConfig|installDisk|w0rd/);
  expect(project.written).not.toContain(wrapped.machine.env.TOKEN);
  for (const name of ['topf.yaml', 'output', 'all/05-time.yaml.tpl'])
    rmSync(join(project.folder, name), { recursive: true });
  const [stored, wanted] = await project.sides(old);
  expect(stored).toEqual(wanted);
});

describe('talosctl', () => {
  const machines = { controlPlanes: ['apple=192.0.2.11'], workers: ['plum=192.0.2.21'] };

  test('a patch goes to the nodes whose config has it, and keys that were only in the configs stay private', async () => {
    const filter = { machine: { kubelet: { nodeIP: { validSubnets: ['192.0.2.0/24'] } } } };
    const old = {
      apple: await rendered('controlplane', install(LONGHORN), time('ntp.example'), login, filter),
      plum: await rendered('worker', install(LONGHORN), sysctl('64'), login, filter),
    };
    const project = new Conversion({
      '_out/controlplane.yaml': old.apple,
      '_out/worker.yaml': old.plum,
      'patches/time.yaml': stringify(time('ntp.example')),
      'patches/unused.yaml': stringify(sysctl('1')),
    });
    const result = await project.convert('_out', machines);
    expect([differences(result), result.toDo]).toEqual([[], []]);
    expect(result.notes.join()).toMatch(/No config has all of \S+unused.yaml/);
    expect(project.yaml).toMatchObject({
      schematic: LONGHORN,
      nodes: [{ patches: expect.arrayContaining(['patches/time.yaml']) }, {}],
    });
    expect(project.read('cluster.yaml')).not.toContain('hunter2');
    expect(project.read('cluster.d/.gitignore')).toBe('/values.yaml\n/secrets.yaml\n');
    expect(statSync(join(project.folder, 'cluster.d/secrets.yaml')).mode & 0o777).toBe(0o600);
    rmSync(join(project.folder, '_out'), { recursive: true });
    const [stored, wanted] = await project.sides(old);
    expect(stored).toEqual(wanted);
  });

  test('the command takes the talosctl that prepare would, for a Talos that is newer than the one on PATH', async () => {
    const cli = newCli();
    const image = `factory.talos.dev/metal-installer/${PLAIN}:v1.13.9`;
    cli.write(
      'controlplane.yaml',
      await rendered('controlplane', { machine: { install: { image, disk: '/dev/sda' } } }),
    );
    const newer = '#!/bin/sh\n[ "$1" = version ] && echo "Tag: v1.13.9" && exit 0\n';
    const program = cli.write(
      'cache/programs/talosctl-1.13.9/bin/talosctl',
      `${newer}exec ${findOnPath('talosctl')} "$@"\n`,
    );
    chmodSync(program, 0o755);
    const env = { FIRSTBOOT_CACHE: join(cli.folder, 'cache') };
    const result = await cli.run(['import', '--convert', '--controlplane', '192.0.2.11'], { env });
    expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(/cp1 .* none/) });
  });

  test('what firstboot cannot render or would refuse is left to do', async () => {
    const overridden = { cluster: { controlPlane: { endpoint: 'https://192.0.2.99:6443' } } };
    const project = new Conversion({
      'secrets.yaml': configs.secrets,
      'controlplane.yaml': await rendered('controlplane', install(PLAIN), overridden),
      'worker.yaml': `${await rendered('worker', install(PLAIN))}---\n${stringify(document('UnheardOfConfig', { on: true }))}`,
    });
    const { nodes, toDo } = await project.convert('.', machines);
    expect(nodes.map((node) => node.differences)).toEqual([[], null]);
    expect(toDo.join()).toMatch(/does not render the same config for plum/);
  });

  test("a folder of the user's with the new folder's name is left alone", async () => {
    const project = new Conversion({
      'controlplane.yaml': configs.config({ role: 'controlplane' }),
      'cluster.d/mine': 'x',
    });
    const { message } = await refusalOf(project.convert('.', { controlPlanes: ['192.0.2.11'] }));
    expect(message).toContain('cluster.d exists');
    expect([existsSync(project.path), project.read('cluster.d/mine')]).toEqual([false, 'x']);
  });
});

test("talm's node files become shared patches, with each node's address as an expression", async () => {
  const own = (name: string, address: string) => ({
    machine: {
      ...install(PLAIN).machine,
      network: {
        interfaces: [
          { interface: 'eth0', addresses: [`${address}/24`], routes: [{ network: '0.0.0.0/0', gateway: '192.0.2.1' }] },
        ],
      },
      type: 'controlplane',
      nodeLabels: { host: name },
    },
    cluster: { clusterName: 'orchard', controlPlane: { endpoint: 'https://192.0.2.10:6443' } },
  });
  const nodeFile = (name: string, address: string): string =>
    `# talm: nodes=["${address}"], templates=["templates/controlplane.yaml"]\n${stringify(own(name, address))}---\n${stringify(document('HostnameConfig', { hostname: name }))}`;
  const project = new Conversion({
    'Chart.yaml': stringify({
      name: 'orchard',
      templateOptions: { talosVersion: 'v1.12', kubernetesVersion: 'v1.34.3' },
    }),
    'values.yaml': '{}\n',
    'secrets.yaml': configs.secrets,
    'nodes/a.yaml': nodeFile('apple', '192.0.2.11'),
    'nodes/b.yaml': nodeFile('pear', '192.0.2.12'),
  });
  expect(await project.refusal()).toContain("talm's node files are no whole configs");
  const result = await project.convert();
  expect([differences(result), result.toDo]).toEqual([[], []]);
  expect(project.written).toContain('${{ node.address }}/24');
  expect(project.yaml.nodes.map(({ patches }) => patches)).toEqual([undefined, undefined]);
  const [stored, wanted] = await project.sides({
    pear: await rendered('controlplane', own('pear', '192.0.2.12'), hostname('pear')),
  });
  expect(stored).toEqual(wanted);
});
