// Installs the packages and builds, each only where it is missing or older than its inputs.
// It runs before any install, so it uses Node alone.
import { execSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = dirname(dirname(fileURLToPath(import.meta.url)));

/** @param {string} path @returns {number} 0 for a missing file */
const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** @param {string} command @returns {void} */
function run(command) {
  console.error(`> ${command}`);
  execSync(command, { cwd: root, stdio: ['ignore', 2, 2] });
}

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  run('npm ci --include=dev --ignore-scripts');
}
const sources = readdirSync(join(root, 'src'), { recursive: true }).map((name) => join('src', String(name)));
if (changedAt('dist/workflow-bundle.js') < Math.max(...['package-lock.json', ...sources].map(changedAt))) {
  run('npm run build');
}
