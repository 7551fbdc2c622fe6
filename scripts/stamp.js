// Tells whether dist was built from the sources as they are now. It runs before any install, so it uses Node alone.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = dirname(dirname(fileURLToPath(import.meta.url)));
export const stampPath = join(root, 'dist', '.inputs');

/** @param {string[]} paths From the root. @returns {string} */
export function digestOf(paths) {
  const hash = createHash('sha256');
  for (const path of paths.filter((it) => existsSync(join(root, it)))) {
    hash.update(`${path}\0${readFileSync(join(root, path), 'utf8')}\0`);
  }
  return hash.digest('hex');
}

/** @returns {string} */
export function inputsDigest() {
  const sources = readdirSync(join(root, 'src'), { recursive: true }).map((name) => join('src', String(name)));
  const settings = ['tsconfig.json', 'package.json', 'package-lock.json'];
  const scripts = ['build', 'bundle', 'bundle-commands'].map((name) => `scripts/${name}.js`);
  return digestOf([...sources.filter((path) => path.endsWith('.ts')).sort(), ...scripts, ...settings]);
}

/** @returns {boolean} */
export function isBuilt() {
  return existsSync(stampPath) && readFileSync(stampPath, 'utf8') === inputsDigest();
}
