import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { generatedPages } from '../../scripts/docs/pages.js';
import { explained, UNEXPLAINED } from '../../scripts/docs/tables.js';
import { GROUPS } from '../../src/cli/definitions/groups.js';

const read = (path: string): string => readFileSync(path, 'utf8');
const filesIn = (folder: string, ending: RegExp): string[] =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' }).flatMap((name) =>
    ending.test(name) ? join(folder, name) : [],
  );
const PAGES = ['README.md', 'CHANGELOG.md', ...filesIn('docs', /\.md$/)];
const prose = (page: string): string => read(page).replace(/^ *```[^]*?^ *```/gm, '');

const links = PAGES.flatMap((page) =>
  [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  })),
);

function anchorsOf(page: string): string[] {
  const headings = [...prose(page).matchAll(/^#+ (.*)/gm)];
  return headings.map(([, title]) =>
    title!
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

test.each([...generatedPages()])('%s is as `npm run docs` writes it, with every row explained', (path, text) => {
  expect(read(path)).toBe(text);
  expect(text).not.toContain(`| ${UNEXPLAINED} |`);
});

test('a generated table follows the code, and keeps what people wrote', () => {
  const before = '| Field | Default | Meaning |\n|---|---|---|\n| `a` | 1 | This \\| that |\n| `gone` | 2 | Old |';
  const after = explained(
    ['Field', 'Default', 'Meaning'],
    [
      ['`a`', '5'],
      ['`new`', '6'],
    ],
  )(before);
  expect(after.split('\n').slice(2)).toEqual(['| `a` | 5 | This \\| that |', `| \`new\` | 6 | ${UNEXPLAINED} |`]);
});

test('every link leads to a file and a heading, and every page is linked from another', () => {
  expect(links.length).toBeGreaterThan(100);
  expect(
    links.filter(({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor))),
  ).toEqual([]);
  expect(PAGES.filter((it) => !links.some(({ page, target }) => target === it && page !== it))).toEqual([]);
});

test('every page that the code names exists', () => {
  const files = [
    'docker-compose.yml',
    ...['src', 'deploy', 'examples'].flatMap((it) => filesIn(it, /\.(ts|ya?ml|hcl|sh)$/)),
  ];
  const named = files.flatMap((file) => read(file).match(/(?<![\w/])docs\/[\w/.-]+\.md/g) ?? []);
  expect(named.length).toBeGreaterThan(3);
  expect(named.filter((path) => !existsSync(path))).toEqual([]);
});

test('the systemd unit keeps a command running that exists', () => {
  const unit = read('deploy/firstboot.service');
  const started = /^ExecStart=.* firstboot (.*)\nRestart=always$/m.exec(unit)?.[1];
  expect(GROUPS.flatMap(([, group]) => group).map(({ name }) => name)).toContain(started);
});

test('every command and option that a page shows exists', () => {
  const commands = GROUPS.flatMap(([, group]) => group);
  const shown = PAGES.flatMap((page) => [...read(page).matchAll(/(?:`|^ *)firstboot ([a-z][^`\n#|;]*)(`?)/gm)])
    .filter(([whole, , closed]) => (closed && whole.startsWith('`')) || / --/.test(whole))
    .map(([, line]) => `${line!.trim()} `);
  const isKnown = (line: string): boolean => {
    const command = commands.find(({ name }) => line.startsWith(`${name} `));
    const flags = ['--json', '--help', ...(command?.options ?? []).flatMap(([syntax]) => syntax.split(/[ ,]+/))];
    return command !== undefined && (line.match(/(?<= )--[a-z-]+/g) ?? []).every((flag) => flags.includes(flag));
  };
  expect(shown.length).toBeGreaterThan(100);
  expect(shown.filter((line) => !isKnown(line))).toEqual([]);
});

test('the pages that a user reads before a first boot come to under 2,500 words', () => {
  const text = ['README.md', 'docs/concepts.md', 'docs/guides/first-cluster.md'].map(read).join('\n');
  expect(text.split(/\s+/).filter((word) => /\w/.test(word)).length).toBeLessThan(2500);
});
