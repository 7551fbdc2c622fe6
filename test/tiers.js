// Which command runs which test. A file's name can choose (`x.unit.test.ts`, `x.release.test.ts`, `x.system.test.ts`).
// Otherwise the longest path below that it starts with decides, and a file under none of them is standard.
// One test or describe block leaves its file's tier by a tag in its title: `[release]` or `[system]`.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';

const PATHS = {
  // No server.
  unit: [
    'activities/verify/inspect.',
    'activities/write-audit.',
    'adapters/home.',
    'adapters/kubernetes/manifest.',
    'adapters/limiter.',
    'adapters/talos/replies.',
    'adapters/talos/scrub.',
    'cli/confirm.',
    'cli/status-view.',
    'cluster-file/',
    'domain/',
    'project.',
    'replay/records.',
  ],
  standard: ['domain/ingress/'],
  // Long stories whose parts a standard test also covers.
  release: [
    'chaos/',
    'cli/changes.',
    'cli/commands.',
    'cli/demo.',
    'cli/embedded.',
    'cli/ingress.',
    'cli/operate.',
    'cli/resume.',
    'cli/review.',
    'cli/simulate.',
    'leaks/ingress.',
    'model/restore.',
    'package/',
    'platforms/platforms.',
    'prepare/draft.',
    'simulator/upgrades.',
    'workflows/first-boot/crashes.',
    'workflows/first-boot/new-layout.',
    'workflows/first-boot/node-reports.',
    'workflows/first-boot/vault.',
    'workflows/own-cni.',
    'workflows/upgrade/',
  ],
  // Root, or a package of the operating system.
  system: ['deploy/alerts.', 'domain/mesh/packet.', 'web-ui.'],
};

const COMMANDS = {
  unit: ['unit'],
  standard: ['unit', 'standard'],
  release: ['release'],
  system: ['system'],
  all: Object.keys(PATHS),
};

const folder = import.meta.dirname;
const TAG = /\[(release|system)\]/g;
const tagsIn = (text) => [...text.matchAll(TAG)].map(([, tier]) => tier);

/** @returns {string[]} The tiers of this run. */
export function chosenTiers() {
  return COMMANDS[process.env.FIRSTBOOT_TEST_TIER ?? 'all'];
}

/** @param {string} file @param {string} [title] With those of its describe blocks. @returns {string} */
export function tierOf(file, title = '') {
  const [listed] = Object.entries(PATHS)
    .flatMap(([tier, paths]) => paths.map((path) => ({ tier, path })))
    .filter(({ path }) => relative(folder, file).startsWith(path))
    .toSorted((a, b) => b.path.length - a.path.length);
  const named = /\.(unit|release|system)\.test\.ts$/.exec(file)?.[1];
  return tagsIn(title).at(-1) ?? named ?? listed?.tier ?? 'standard';
}

/** @param {string} file @returns {string} Its text, with that of each file in test/ that it imports or runs. */
export function sourceOf(file, seen = new Set([import.meta.filename])) {
  if (seen.has(file) || !file.startsWith(folder) || !existsSync(file)) return '';
  seen.add(file);
  const text = readFileSync(file, 'utf8');
  const named = [...text.matchAll(/'([\w./-]+)\.[jt]s'/g)].flatMap(([, path]) => [`${path}.ts`, `${path}.js`]);
  return text + named.map((path) => sourceOf(join(dirname(file), path), seen)).join('');
}

/** @param {string} file @returns {boolean} Whether this run has a test in it. */
export function isChosen(file) {
  return [tierOf(file), ...tagsIn(sourceOf(file))].some((tier) => chosenTiers().includes(tier));
}
