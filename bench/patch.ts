// What a patch costs at its size and at ten times that, and what the config rules cost for a large cluster.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { FileStore } from '../src/adapters/store/file-store.js';
import { parseSecretYaml } from '../src/adapters/yaml.js';
import { readClusterFile } from '../src/cluster-file/read.js';
import { factsOf } from '../src/domain/config/facts.js';
import { settingsOf } from '../src/domain/config/config-settings.js';
import { findFaults } from '../src/domain/config/rules/index.js';
import type { RuleNode } from '../src/domain/config/rules/rule.js';
import { prepare } from '../src/prepare/prepare.js';
import { clusterConfigs } from '../test/support/configs.js';
import type { Figures } from './stack.js';

const FILE = {
  cluster: 'lab',
  endpoint: 'https://192.0.2.11:6443',
  talosVersion: 'v1.12.6',
  kubernetesVersion: 'v1.34.3',
  installDisk: '/dev/sda',
  patches: ['patch.yaml'],
  nodes: [{ name: 'cp1', role: 'controlplane', address: '192.0.2.11' }],
};

async function timed(work: () => unknown): Promise<{ seconds: number; cpu: number }> {
  const [start, before] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(before);
  return { seconds: (performance.now() - start) / 1000, cpu: (user + system) / 1e6 };
}

export async function patch(_stack: unknown, keys: number): Promise<Figures> {
  const folder = mkdtempSync(join(tmpdir(), 'bench-patch-'));
  const store = new FileStore(join(folder, 'store'));
  const prepareWith = (count: number): ReturnType<typeof timed> => {
    const nodeLabels = Object.fromEntries(Array.from({ length: count }, (_, i) => [`example.com/key-${i}`, 'value']));
    writeFileSync(join(folder, 'patch.yaml'), stringify({ machine: { nodeLabels } }));
    return timed(async () => prepare({ file: await readClusterFile(join(folder, 'cluster.yaml')), store }));
  };
  try {
    writeFileSync(join(folder, 'cluster.yaml'), stringify(FILE));
    // The first run makes the secrets, and warms the code.
    await prepareWith(keys);
    const [small, large] = [await prepareWith(keys), await prepareWith(keys * 10)];
    return {
      [`firstboot's CPU for ${keys} keys, s`]: small.cpu,
      [`firstboot's CPU for ${keys * 10} keys, s`]: large.cpu,
      'ratio, where 10 is linear': large.cpu / small.cpu,
      [`with talosctl, for ${keys} keys, s`]: small.seconds,
      [`with talosctl, for ${keys * 10} keys, s`]: large.seconds,
    };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export async function rules(_stack: unknown, count: number): Promise<Figures> {
  const configs = clusterConfigs({ endpoint: '192.0.2.11' });
  const parsed = Array.from({ length: count }, (_, i) => {
    const [name, role] = [`n${i}`, i < 3 ? 'controlplane' : 'worker'] as const;
    const yaml = parseSecretYaml(configs.config({ role, hostname: name }));
    return { name, role, address: `10.1.${i >> 8}.${i & 255}`, documents: yaml.parsed ? yaml.documents : [] };
  });
  const { cpu } = await timed(() => {
    const nodes = parsed.map(({ documents, ...node }): RuleNode => ({
      ...node,
      facts: factsOf(documents),
      settings: settingsOf(documents),
    }));
    findFaults({ nodes, controlPlaneCount: 3, reference: nodes[0], mesh: undefined, cniManifest: undefined });
  });
  return { 'CPU for one pass of the rules, s': cpu };
}
