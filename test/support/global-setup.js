// Runs once before all test files, which inherit its environment. It starts Temporal only if a chosen file uses it.
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { isBuilt, root } from '../../scripts/stamp.js';
import { sourceOf } from '../tiers.js';
import { OFFLINE } from './offline.js';
import { linkPrograms } from './programs.js';

const USER_SETTINGS = /^(TEMPORAL_|VAULT_|BAO_|FIRSTBOOT_(?!CACHE$|TEST_)|TALOSCONFIG$|KUBECONFIG$)/;

export default async function setup() {
  for (const name of Object.keys(process.env)) if (USER_SETTINGS.test(name)) delete process.env[name];
  const folder = fs.mkdtempSync(join(tmpdir(), 'firstboot-tests-'));
  process.once('exit', () => fs.rmSync(folder, { recursive: true, force: true }));

  process.env.FIRSTBOOT_TEST_FOLDER = folder;

  // Without these, the defaults lead to the user's own Temporal profile and root keys.
  process.env.TEMPORAL_CONFIG_FILE = join(folder, 'temporal.toml');
  fs.writeFileSync(process.env.TEMPORAL_CONFIG_FILE, '');
  Object.assign(process.env, OFFLINE);
  process.env.XDG_STATE_HOME = join(folder, 'state');

  if (!isBuilt()) execFileSync(process.execPath, [join(root, 'scripts/build.js')], { stdio: 'inherit' });
  const product = (path) => import(`../../dist/${path}.js`);
  await linkPrograms(join(folder, 'bin'), product);
  process.env.PATH = [join(folder, 'bin'), process.env.PATH].join(delimiter);
  if (!globalThis.chosenTestFiles.some((file) => sourceOf(file).includes('sharedTemporal'))) return;

  const { FAST_SETTINGS, startDevServer } = await product('adapters/temporal/dev-server');
  const server = await startDevServer({ dynamicConfig: FAST_SETTINGS });
  globalThis.sharedTemporalServer = server;
  process.env.FIRSTBOOT_TEST_TEMPORAL_ADDRESS = server.address;
  process.env.FIRSTBOOT_TEST_TEMPORAL_UI = server.uiUrl;
  // jest skips the teardown when it crashes or is interrupted.
  process.once('exit', () => void server.stop());
}
