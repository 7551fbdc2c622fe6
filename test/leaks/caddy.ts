import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from '../../src/adapters/free-port.js';
import { startService } from '../../src/adapters/process/run.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { until } from '../support/until.js';

/** A real Caddy with nothing but its admin API, on a free loopback port. */
export async function startCaddy(): Promise<{ admin: string; stop(): Promise<void> }> {
  const folder = mkdtempSync(join(tmpdir(), 'firstboot-caddy-'));
  const listen = `127.0.0.1:${await freePort()}`;
  writeFileSync(join(folder, 'caddy.json'), JSON.stringify({ admin: { listen } }));
  const service = startService(await ensureProgram('caddy'), ['run', '--config', join(folder, 'caddy.json')], { HOME: folder });
  await until(() => fetch(`http://${listen}/config/`).then((response) => response.text()));
  return { admin: `http://${listen}`, stop: () => service.stop().then(() => rmSync(folder, { recursive: true, force: true })) };
}
