// A first `prepare` of nodes that share one patch, and of nodes that fill it with values of their own.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { ClusterFolder } from './cluster-folder.js';
import type { Figures, Stack } from './stack.js';

const patchWith = (value: (name: string, shared: string) => string): object => ({
  machine: {
    certSANs: [value('name', 'node.example.com')],
    nodeLabels: { rack: value('rack', 'rack-0') },
    network: {
      interfaces: [
        { interface: 'eth0', dhcp: true },
        {
          deviceSelector: { hardwareAddr: value('mac', '02:00:00:0a:00:00') },
          addresses: [value('storage', '10.9.0.1/16')],
        },
      ],
    },
  },
});

export async function values(stack: Stack, count: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, count);
  const hosts = folder.nodes.map(({ name }, index) => {
    const bytes = [(index >> 7) + 1, (index & 127) + 1];
    const mac = `02:00:00:0a:${bytes.map((it) => it.toString(16).padStart(2, '0')).join(':')}`;
    return { name: `${name}.example.com`, rack: `rack-${index % 10}`, mac, storage: `10.9.${bytes.join('.')}/16` };
  });
  const prepared = (cluster: string, patch: object, nodes: object[]): ReturnType<typeof folder.firstboot> => {
    rmSync(join(folder.path, 'cluster.lock.json'), { force: true });
    const patches = [...(folder.file.patches?.all ?? []), patch];
    folder.write('cluster.yaml', stringify({ ...folder.file, cluster, patches, nodes }));
    return folder.firstboot('prepare');
  };
  const without = await prepared(
    'without',
    patchWith((_, shared) => shared),
    folder.nodes,
  );
  const own = await prepared(
    'own',
    patchWith((name) => `\${{ vars.${name} }}`),
    folder.nodes.map((node, index) => ({ ...node, vars: hosts[index] })),
  );
  return {
    'without values, s': without.seconds,
    'with values, s': own.seconds,
    'ratio of the times': own.seconds / without.seconds,
    'without values, CPU s': without.cpuSeconds,
    'with values, CPU s': own.cpuSeconds,
    'ratio of the CPU times': own.cpuSeconds / without.cpuSeconds,
    'with values, CPU for a node, ms': (1000 * own.cpuSeconds) / count,
  };
}
