// Which command runs which test. A file's name decides: `x.unit.test.ts` needs no server, `x.long.test.ts` is left out
// of `npm test` for its time, and `x.system.test.ts` needs root or a package of the operating system.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const COMMANDS = {
  unit: ['unit'],
  standard: ['unit', 'standard'],
  long: ['long'],
  system: ['system'],
  all: ['unit', 'standard', 'long', 'system'],
};

const folder = import.meta.dirname;

/** @param {string} file @returns {string} Its text, with that of each file in test/ that it imports or runs. */
export function sourceOf(file, seen = new Set([import.meta.filename])) {
  if (seen.has(file) || !file.startsWith(folder) || !existsSync(file)) return '';
  seen.add(file);
  const text = readFileSync(file, 'utf8');
  const named = [...text.matchAll(/'([\w./-]+)\.[jt]s'/g)].flatMap(([, path]) => [`${path}.ts`, `${path}.js`]);
  return text + named.map((path) => sourceOf(join(dirname(file), path), seen)).join('');
}

/** @param {string} file @returns {boolean} Whether this run has it. */
export function isChosen(file) {
  const tier = /\.(unit|long|system)\.test\.ts$/.exec(file)?.[1] ?? 'standard';
  return COMMANDS[process.env.FIRSTBOOT_TEST_TIER ?? 'all'].includes(tier);
}
