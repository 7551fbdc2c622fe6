// It runs before any install, so it uses Node alone.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './stamp.js';

/** @param {string} path @returns {number} 0 for a missing file */
const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** @param {string} command @returns {void} */
export function run(command) {
  console.error(`> ${command}`);
  execSync(command, { cwd: root, stdio: ['ignore', 2, 2] });
}

/** Installs them only where they are missing or out of date. @returns {void} */
export function installPackages() {
  if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
    run('npm ci --include=dev --ignore-scripts');
  }
}
