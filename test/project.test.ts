import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { PROBLEM_TYPES } from '../src/domain/problems.js';
import { scratchFolders } from './support/folders.js';

const scratch = scratchFolders();

test('the linter refuses each import that crosses a layer', async () => {
  const folder = scratch();
  cpSync('.oxlintrc.json', join(folder, '.oxlintrc.json'));
  const forbidden = {
    domain: ['node:fs', 'yaml', '../adapters/x.js', '../workflows/x.js'],
    workflows: ['node:fs', '@temporalio/client', '../adapters/x.js', '../activities/x.js'],
    activities: ['node:fs', 'execa', '../workflows/x.js', '../simulator/x.js'],
    adapters: ['execa', 'node:child_process', '../activities/x.js', '../simulator/x.js'],
    simulator: ['../domain/x.js', '../adapters/x.js'],
    cli: ['execa', '../simulator/x.js'],
  };
  const files = Object.entries(forbidden).flatMap(([layer, imports]) =>
    imports.map((name, index) => {
      const file = `src/${layer}/file${index}.ts`;
      mkdirSync(dirname(join(folder, file)), { recursive: true });
      writeFileSync(join(folder, file), `import { x } from '${name}';\nexport const y = x;\n`);
      return file;
    }),
  );
  const { stdout } = await execa(resolve('node_modules/.bin/oxlint'), ['--format', 'unix'], {
    cwd: folder,
    reject: false,
  });
  const refused = stdout
    .split('\n')
    .filter((line) => line.includes('no-restricted-imports'))
    .map((line) => line.split(':')[0]);
  expect([...new Set(refused)].toSorted()).toEqual(files.toSorted());
});

test('the runbook has a row for every failure type', () => {
  const rows = [...readFileSync('docs/runbook.md', 'utf8').matchAll(/^\| `(\w+)` \|/gm)].map(([, type]) => type);
  expect(rows.toSorted()).toEqual(PROBLEM_TYPES.toSorted());
});

test('every relative link in the docs leads to a file', () => {
  const pages = [
    'README.md',
    ...readdirSync('docs')
      .filter((name) => name.endsWith('.md'))
      .map((name) => `docs/${name}`),
  ];
  const targets = pages.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) =>
      join(dirname(page), target!),
    ),
  );
  expect(targets.length).toBeGreaterThan(20);
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});
