// Runs once before all test files, which inherit its environment. It imports from dist, which `npm test` builds first.
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { firstbootCache } from '../../dist/adapters/home.js';
import { findOnPath } from '../../dist/adapters/process/find.js';
import { PROGRAM_NAMES } from '../../dist/adapters/programs/catalog.js';
import { ensureProgram } from '../../dist/adapters/programs/ensure.js';
import { FAST_SETTINGS, startDevServer } from '../../dist/adapters/temporal/dev-server.js';

const USER_SETTINGS = /^(TEMPORAL_|VAULT_|BAO_|FIRSTBOOT_(?!CACHE$|TEST_)|TALOSCONFIG$|KUBECONFIG$)/;
const DEBIAN_PACKAGES = { chromium: 'chromium', wg: 'wireguard-tools', 'wireguard-go': 'wireguard-go', ip: 'iproute2' };

/** A program that cannot be had fails the tests that need it, and no others. */
async function linkPrograms(bin) {
  fs.mkdirSync(bin);
  for (const name of PROGRAM_NAMES) {
    try {
      fs.symlinkSync(await ensureProgram(name), join(bin, name));
    } catch (error) {
      console.error(`${error.message}\nThe tests that need ${name} will fail.`);
    }
  }
}

/** Whether apt-get succeeded. */
function apt(args, cwd) {
  const options = { cwd, stdio: 'ignore', env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } };
  return spawnSync('apt-get', ['-o', 'DPkg::Lock::Timeout=300', ...args], options).status === 0;
}

function installDebianPackages() {
  const missing = Object.entries(DEBIAN_PACKAGES).flatMap(([program, name]) => (findOnPath(program) ? [] : [name]));
  if (missing.length === 0) return;
  if (process.getuid?.() === 0 && findOnPath('apt-get')) {
    console.error(`Installing ${missing.join(', ')} with apt-get`);
    apt(['update']);
    if (apt(['install', '--yes', '--no-install-recommends', ...missing])) return;
  }
  console.error(`The browser and mesh tests will fail until you run: sudo apt-get install ${missing.join(' ')}`);
}

/** conda-forge has no promtool, and installing Debian's package starts a server, so the package is only unpacked. */
function unpackPromtool(target) {
  console.error(`Unpacking promtool from Debian's package into ${dirname(target)}`);
  fs.mkdirSync(dirname(target), { recursive: true });
  const folder = fs.mkdtempSync(`${target}_`);
  try {
    // Debian 13 gives promtool a package of its own.
    const download = () => apt(['download', 'promtool'], folder) || apt(['download', 'prometheus'], folder);
    if (!download() && !(apt(['update']) && download())) return;
    const unpacked = spawnSync('dpkg-deb', ['--extract', ...fs.readdirSync(folder), '.'], { cwd: folder });
    const program = join(folder, 'usr', 'bin', 'promtool');
    if (unpacked.status === 0 && fs.existsSync(program)) fs.renameSync(program, target);
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

function linkPromtool(bin) {
  if (findOnPath('promtool')) return;
  const cached = join(firstbootCache(process.env), 'programs', 'promtool-debian');
  if (!fs.existsSync(cached) && findOnPath('apt-get')) unpackPromtool(cached);
  if (fs.existsSync(cached)) fs.symlinkSync(cached, join(bin, 'promtool'));
  else console.error('The test of the alert rules will fail until promtool, from Prometheus, is on PATH.');
}

export default async function setup() {
  for (const name of Object.keys(process.env)) if (USER_SETTINGS.test(name)) delete process.env[name];
  const folder = fs.mkdtempSync(join(tmpdir(), 'firstboot-tests-'));
  process.once('exit', () => fs.rmSync(folder, { recursive: true, force: true }));

  process.env.FIRSTBOOT_TEST_FOLDER = folder;

  // Without these, the defaults lead to the user's own Temporal profile and root keys.
  process.env.TEMPORAL_CONFIG_FILE = join(folder, 'temporal.toml');
  fs.writeFileSync(process.env.TEMPORAL_CONFIG_FILE, '');
  process.env.XDG_STATE_HOME = join(folder, 'state');

  await linkPrograms(join(folder, 'bin'));
  process.env.PATH = [join(folder, 'bin'), process.env.PATH].join(delimiter);
  installDebianPackages();
  linkPromtool(join(folder, 'bin'));

  const server = await startDevServer({ dynamicConfig: FAST_SETTINGS });
  globalThis.sharedTemporalServer = server;
  process.env.FIRSTBOOT_TEST_TEMPORAL_ADDRESS = server.address;
  process.env.FIRSTBOOT_TEST_TEMPORAL_UI = server.uiUrl;
  // jest skips the teardown when it crashes or is interrupted.
  process.once('exit', () => void server.stop());
}
