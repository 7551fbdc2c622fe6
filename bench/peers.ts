// Other ways to a healthy cluster, on the same simulated machines.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { stringify } from 'yaml';
import { FLOOR_MS } from './floor.js';
import { assertOneCluster, ClusterFolder } from './cluster-folder.js';
import type { Figures, Stack } from './stack.js';
import { assertUpgraded, FROM, labOf, TALOS } from './upgrade.js';

const TIME_LIMIT_MS = 60 * FLOOR_MS;

/** Returns how many milliseconds it took. */
async function script(name: string, folder: string, nodes: Nodes) {
  const addresses = ['controlplane', 'worker'].map((role) =>
    nodes.flatMap((node) => (node.role === role ? node.address : [])).join(),
  );
  const path = fileURLToPath(new URL(name, import.meta.url));
  return (await execa('sh', [path, folder, ...addresses], { timeout: TIME_LIMIT_MS })).durationMs;
}

export async function baseline(stack: Stack, count: number): Promise<Figures> {
  const { sim, spec, configs, texts } = await stack.lab(count);
  writeFileSync(join(stack.folder, 'talosconfig'), configs.talosconfig);
  for (const { name, address } of spec.nodes) writeFileSync(join(stack.folder, `${address}.yaml`), texts.get(name)!);
  const ms =
    (await script('baseline.sh', stack.folder, spec.nodes)) +
    (await script('until-healthy.sh', stack.folder, spec.nodes));
  assertOneCluster(sim, spec.nodes);
  return { 'shell script, x floor': ms / FLOOR_MS };
}

type Nodes = readonly { name: string; role: string; address: string }[];

/** Writes topf.yaml into a folder that has the secrets, and returns what runs topf there. */
function topfIn(
  folder: string,
  nodes: Nodes,
  fields: object,
): (...args: string[]) => Promise<{ stdout: string; durationMs: number }> {
  const program = process.env['BENCH_TOPF'];
  if (!program) throw new Error('This case needs the path of topf: --topf PROGRAM');
  const hosts = nodes.map(({ name, role, address }) => ({
    host: name,
    ip: address,
    role: role === 'worker' ? role : 'control-plane',
  }));
  writeFileSync(join(folder, 'topf.yaml'), stringify({ ...fields, nodes: hosts }));
  // With nothing of this environment, neither a proxy nor the user's own TOPF_ settings play a part.
  const run = execa({ cwd: folder, extendEnv: false, env: { HOME: folder }, stdin: 'ignore', timeout: TIME_LIMIT_MS });
  return (...args) => run(program, ['--confirm=false', ...args]);
}

/** It renders the configs too, so it compares with the case `up`. */
export async function topf(stack: Stack, count: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, count);
  const { cluster, endpoint, talosVersion, kubernetesVersion, installDisk } = folder.file;
  const fields = { clusterName: cluster, clusterEndpoint: endpoint, talosVersion, kubernetesVersion };
  const run = topfIn(folder.path, folder.nodes, fields);
  folder.write('all/disk.yaml', stringify({ machine: { install: { disk: installDisk } } }));
  const hostname = { apiVersion: 'v1alpha1', kind: 'HostnameConfig', hostname: '{{ .Node.Host }}', auto: 'off' };
  folder.write('all/hostname.yaml.tpl', stringify(hostname, { defaultStringType: 'QUOTE_DOUBLE' }));
  folder.write('talosconfig', (await run('talosconfig')).stdout);

  const sim = await folder.machines();
  // By default it takes one worker at a time.
  const { durationMs } = await run('apply', '--auto-bootstrap', '--max-parallel=100%');
  const ms = durationMs + (await script('until-healthy.sh', folder.path, folder.nodes));
  assertOneCluster(sim, folder.nodes);
  return { 'topf, x floor': ms / FLOOR_MS, 'topf until its bootstrap call, s': durationMs / 1000 };
}

/** With its defaults, on the machines of the case `upgrade`. */
export async function topfUpgrade(stack: Stack, count: number): Promise<Figures> {
  const lab = await labOf(stack, count);
  writeFileSync(join(stack.folder, 'secrets.yaml'), lab.configs.secrets);
  const { durationMs } = await topfIn(stack.folder, lab.spec.nodes, {
    clusterName: lab.name,
    clusterEndpoint: `https://${lab.range.at(250)}:6443`,
    factory: 'registry.test',
    talosVersion: TALOS,
    kubernetesVersion: FROM.kubernetes,
  })('upgrade');
  assertUpgraded(lab);
  return { 'total s': durationMs / 1000 };
}
