// Installs the packages and builds, each only where it is missing or out of date.
// It runs before any install, so it uses Node alone.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { isBuilt, root } from './stamp.js';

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
if (!isBuilt()) run('npm run build');
