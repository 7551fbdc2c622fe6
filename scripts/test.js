// Usage: test.js <tier> [jest's arguments]. test/tiers.js says what each tier holds. A file that is named runs whole.
import { spawnSync } from 'node:child_process';
import { installPackages } from './packages.js';
import { root } from './stamp.js';

const [tier, ...args] = process.argv.slice(2);
installPackages();
const flags = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'];
const { status } = spawnSync(process.execPath, [...flags, 'node_modules/jest/bin/jest.js', ...args], {
  cwd: root,
  stdio: 'inherit',
  env: { ...process.env, FIRSTBOOT_TEST_TIER: args.some((it) => it.endsWith('.test.ts')) ? 'all' : tier },
});
process.exit(status ?? 1);
