import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { stringify } from 'yaml';
import { freshRange } from '../test/support/addresses.js';
import { freshSecrets } from '../test/support/configs.js';
import { CLI } from '../test/support/worker.js';
import { median } from './report.js';
import type { Figures, Stack } from './stack.js';

/** With a supplied bundle, since generating one takes a second or two whatever the size. */
async function prepareSeconds(folder: string, count: number): Promise<number> {
  mkdirSync(folder);
  const range = freshRange();
  const nodes = Array.from({ length: count }, (_, i) => ({
    name: `n${i}`,
    role: i < 3 ? 'controlplane' : 'worker',
    address: range.at(i + 1),
  }));
  const file = {
    cluster: 'bench',
    endpoint: `https://${range.at(1)}:6443`,
    talosVersion: 'v1.12.6',
    kubernetesVersion: 'v1.34.3',
    installDisk: '/dev/sda',
    secrets: 'secrets.yaml',
    nodes,
  };
  writeFileSync(join(folder, 'secrets.yaml'), freshSecrets());
  writeFileSync(join(folder, 'cluster.yaml'), stringify(file));
  const { durationMs } = await execa(process.execPath, [CLI, 'prepare', 'cluster.yaml'], {
    cwd: folder,
    env: { FIRSTBOOT_HOME: join(folder, 'home') },
  });
  return durationMs / 1000;
}

export async function commands(stack: Stack): Promise<Figures> {
  const figures: Figures = {};
  for (const count of [25, 50, 100])
    figures[`prepare of ${count} nodes, s`] = await prepareSeconds(join(stack.folder, `${count}`), count);
  const [bare, help]: [number[], number[]] = [[], []];
  // Node parses these certificates at every start, which would pad both times and flatter their ratio.
  const options = { env: { NODE_EXTRA_CA_CERTS: undefined } };
  for (let round = 0; round < 21; round += 1) {
    bare.push((await execa(process.execPath, ['-e', '0'], options)).durationMs);
    help.push((await execa(process.execPath, [CLI, '--help'], options)).durationMs);
  }
  return { ...figures, '--help, x node -e 0': median(help) / median(bare) };
}
