import { join } from 'node:path';
import { execa } from 'execa';
import { mapBounded } from '../src/adapters/each.js';
import { openStore } from '../src/adapters/store/open.js';
import { putCluster } from '../test/fleet/records.js';
import { startVault } from '../test/support/vault.js';
import { CLI } from '../test/support/worker.js';
import type { Figures, Stack } from './stack.js';

/** The whole command, from the start of its process. */
async function timeListing(env: Record<string, string | undefined>, size: number): Promise<Figures> {
  const store = openStore(env);
  const names = Array.from({ length: size }, (_, index) => `c${index}`);
  await mapBounded(names, 32, (name) => putCluster(store, name)).finally(() => store.close());
  const { stdout, durationMs } = await execa(process.execPath, [CLI, 'clusters', '--json'], { env });
  const healthy = JSON.parse(stdout).clusters.filter(({ state }: { state: string }) => state === 'healthy').length;
  if (healthy !== size) throw new Error(`It listed ${healthy} healthy clusters of ${size}.`);
  return { 'total s': durationMs / 1000 };
}

export function clusters(stack: Stack, size: number): Promise<Figures> {
  return timeListing({ FIRSTBOOT_HOME: join(stack.service.home, 'fleet') }, size);
}

export async function clustersInVault(_: Stack, size: number): Promise<Figures> {
  const vault = await startVault();
  return timeListing(vault.env(), size).finally(() => vault.stop());
}
