// Runs once before all test files, which inherit its environment. It imports from dist, which `npm test` builds first.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { findOnPath } from '../../dist/adapters/process/find.js';
import { PROGRAM_NAMES } from '../../dist/adapters/programs/catalog.js';
import { ensureProgram } from '../../dist/adapters/programs/ensure.js';
import { FAST_SETTINGS, startDevServer } from '../../dist/adapters/temporal/dev-server.js';

const USER_SETTINGS = /^(TEMPORAL_|VAULT_|BAO_|FIRSTBOOT_(?!CACHE$|TEST_)|TALOSCONFIG$|KUBECONFIG$)/;
const DEBIAN_PACKAGES = { chromium: 'chromium', wg: 'wireguard-tools', 'wireguard-go': 'wireguard-go', ip: 'iproute2' };

/** A program that cannot be had fails the tests that need it, and no others. */
async function linkPrograms(bin) {
  mkdirSync(bin);
  for (const name of PROGRAM_NAMES) {
    try {
      symlinkSync(await ensureProgram(name), join(bin, name));
    } catch (error) {
      console.error(`${error.message}\nThe tests that need ${name} will fail.`);
    }
  }
}

function installDebianPackages() {
  const missing = Object.entries(DEBIAN_PACKAGES).flatMap(([program, name]) => (findOnPath(program) ? [] : [name]));
  if (missing.length === 0) return;
  if (process.getuid?.() === 0 && findOnPath('apt-get')) {
    console.error(`Installing ${missing.join(', ')} with apt-get`);
    const options = { stdio: ['ignore', 'ignore', 2], env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } };
    const apt = (...args) => spawnSync('apt-get', ['-qq', '-o', 'DPkg::Lock::Timeout=300', ...args], options).status;
    apt('update');
    if (apt('install', '--yes', '--no-install-recommends', ...missing) === 0) return;
  }
  console.error(`The browser and mesh tests will fail until you run: sudo apt-get install ${missing.join(' ')}`);
}

export default async function setup() {
  for (const name of Object.keys(process.env)) if (USER_SETTINGS.test(name)) delete process.env[name];
  const folder = mkdtempSync(join(tmpdir(), 'firstboot-tests-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));

  // Without these, the defaults lead to the user's own Temporal profile and root keys.
  process.env.TEMPORAL_CONFIG_FILE = join(folder, 'temporal.toml');
  writeFileSync(process.env.TEMPORAL_CONFIG_FILE, '');
  process.env.XDG_STATE_HOME = join(folder, 'state');

  await linkPrograms(join(folder, 'bin'));
  process.env.PATH = [join(folder, 'bin'), process.env.PATH].join(delimiter);
  installDebianPackages();

  const server = await startDevServer({ dynamicConfig: FAST_SETTINGS });
  globalThis.sharedTemporalServer = server;
  process.env.FIRSTBOOT_TEST_TEMPORAL_ADDRESS = server.address;
  process.env.FIRSTBOOT_TEST_TEMPORAL_UI = server.uiUrl;
  // jest skips the teardown when it crashes or is interrupted.
  process.once('exit', () => void server.stop());
}
