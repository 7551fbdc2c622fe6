import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { ProgramName } from '../../src/adapters/programs/catalog.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { OFFLINE } from '../support/offline.js';

/** For a script that runs outside jest: puts programs on PATH, and drops the settings that lead to a real Temporal or store. */
export async function isolate(programs: ProgramName[]): Promise<void> {
  for (const name of Object.keys(process.env))
    if (/^(TEMPORAL_|VAULT_|BAO_|FIRSTBOOT_(?!CACHE$))/.test(name)) delete process.env[name];
  Object.assign(process.env, OFFLINE);
  const folder = mkdtempSync(join(tmpdir(), 'firstboot-script-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  process.env['TEMPORAL_CONFIG_FILE'] = join(folder, 'temporal.toml');
  writeFileSync(process.env['TEMPORAL_CONFIG_FILE'], '');
  for (const name of programs) symlinkSync(await ensureProgram(name), join(folder, name));
  process.env['PATH'] = [folder, process.env['PATH']].join(delimiter);
}
