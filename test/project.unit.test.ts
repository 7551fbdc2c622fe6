import { cpSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { scratchFolders } from './support/folders.js';

const scratch = scratchFolders();

const BASE = ['domain', 'adapters'];
/** What each folder of src may import from the rest of it. */
const IMPORTS: Record<string, string[]> = {
  domain: [],
  simulator: [],
  workflows: ['domain'],
  adapters: ['domain'],
  activities: BASE,
  'cluster-file': BASE,
  client: BASE,
  fleet: [...BASE, 'settings.js'],
  prepare: [...BASE, 'cluster-file'],
  doctor: [...BASE, 'cluster-file', 'settings.js'],
  credentials: [...BASE, 'cluster-file', 'activities'],
  init: [...BASE, 'cluster-file', 'activities'],
  import: [...BASE, 'cluster-file', 'init', 'prepare'],
  embedded: [...BASE, 'activities', 'settings.js', 'worker.js'],
  cli: [
    ...BASE,
    ...'cluster-file client prepare doctor credentials init import embedded fleet client.js settings.js worker.js'.split(
      ' ',
    ),
  ],
};
const LIBRARIES = [
  'zod',
  'yaml',
  'node:fs',
  'undici',
  '@temporalio/workflow',
  '@temporalio/activity',
  'execa',
  'node:child_process',
];
/** Any other folder may import any library but those that run programs. */
const ONLY: Record<string, string[]> = {
  domain: ['zod', 'yaml'],
  workflows: ['@temporalio/workflow'],
  activities: ['@temporalio/activity'],
};

test('the linter holds the import rule of every folder', async () => {
  const entries = readdirSync('src').map((name) => name.replace(/\.ts$/, '.js'));
  expect(Object.keys(IMPORTS)).toEqual(expect.arrayContaining(entries.filter((name) => !name.endsWith('.js'))));
  const cases = entries
    .filter((name) => !name.endsWith('.js'))
    .flatMap((from) => [
      ...entries
        .filter((to) => to !== from)
        .map((to) => ({
          from,
          path: `../../${to}${to.endsWith('.js') ? '' : '/x.js'}`,
          allowed: (IMPORTS[from] ?? []).includes(to),
        })),
      ...LIBRARIES.map((path) => ({ from, path, allowed: (ONLY[from] ?? LIBRARIES.slice(0, -2)).includes(path) })),
    ]);
  const folder = scratch();
  cpSync('.oxlintrc.json', join(folder, '.oxlintrc.json'));
  for (const [index, { from, path }] of cases.entries()) {
    mkdirSync(join(folder, 'src', from, 'inner'), { recursive: true });
    writeFileSync(
      join(folder, 'src', from, 'inner', `${index}.ts`),
      `import { x } from '${path}';\nexport const y = x;\n`,
    );
  }
  const { stdout } = await execa(resolve('node_modules/.bin/oxlint'), ['--format', 'unix'], {
    cwd: folder,
    reject: false,
  });
  const refused = new Set([...stdout.matchAll(/(\d+)\.ts:.*no-restricted-imports/g)].map(([, index]) => Number(index)));
  expect(refused.size).toBeGreaterThan(100);
  expect(cases.filter(({ allowed }, index) => allowed === refused.has(index))).toEqual([]);
});
