import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { execa } from 'execa';
import { zipSync } from 'fflate';
import { create } from 'tar';
import { pinnedProgram, PROGRAM_NAMES, type Program } from '../../../src/adapters/programs/catalog.js';
import { ensure } from '../../../src/adapters/programs/ensure.js';
import { scratchFolders } from '../../support/folders.js';
import { localServers } from '../../support/local-server.js';
import { failureOf } from '../store/support.js';

const scratch = scratchFolders();
const serve = localServers();
const TOOL = Buffer.from('#!/bin/sh\necho it works\n');
const hash = (bytes: Uint8Array, kind = 'sha256'): string => createHash(kind).update(bytes).digest('hex');

let env: { PATH: string; FIRSTBOOT_CACHE: string };
let said: string[];
let downloads: number;
beforeEach(() => {
  env = { PATH: scratch(), FIRSTBOOT_CACHE: join(scratch(), 'a cache') };
  said = [];
  downloads = 0;
  jest.spyOn(process.stderr, 'write').mockImplementation((text) => said.push(String(text)) > 0);
});
afterEach(() => void jest.restoreAllMocks());

const cached = (): string[] => fs.readdirSync(join(env.FIRSTBOOT_CACHE, 'programs'));

/** A program whose makers publish on a local server, which redirects downloads as release hosts do. */
async function published(file = 'tool', bytes: Uint8Array = TOOL, checksums = hash(bytes)): Promise<Program> {
  const address = await serve(
    createServer(({ url }, response) => {
      if (url === '/sums') return void response.end(checksums);
      if (url !== '/storage') return void response.writeHead(302, { location: '/storage' }).end();
      downloads++;
      response.end(bytes);
    }),
  );
  const release = { url: `http://${address}/${file}`, checksumsUrl: `http://${address}/sums` };
  return { name: 'tool', version: '1.2.3', condaPackage: 'the-tool', release: () => release };
}

function tarball(): Buffer {
  const cwd = scratch();
  fs.mkdirSync(join(cwd, 'tool'));
  fs.writeFileSync(join(cwd, 'tool/README'), 'not this');
  fs.writeFileSync(join(cwd, 'tool/tool'), TOOL);
  create({ cwd, gzip: true, sync: true, file: join(cwd, 'out') }, ['tool']);
  return fs.readFileSync(join(cwd, 'out'));
}

/** Stands in for the installer, to show what it is given. Its fifth argument is the prefix. */
function installer(script: string): void {
  const text = `#!/bin/sh\nPATH=/usr/bin:/bin\nmkdir -p "$5/bin"\n${script}\n`;
  fs.writeFileSync(join(env.PATH, 'micromamba'), text, { mode: 0o755 });
}

test('a program on PATH is used as it is', async () => {
  fs.writeFileSync(join(env.PATH, 'tool'), TOOL, { mode: 0o755 });
  expect(await ensure(await published(), env)).toBe(join(env.PATH, 'tool'));
  expect(said).toEqual([]);
});

test.each<[string, () => Uint8Array, (bytes: Uint8Array, file: string) => string]>([
  ['tool', () => TOOL, (bytes) => `${hash(bytes)}\n`],
  ['tool-linux', () => TOOL, (bytes, file) => `${'0'.repeat(64)} *${file}.sbom\r\n${hash(bytes)} *${file}\r\n`],
  ['tool.tar.gz', tarball, (bytes, file) => `${hash(bytes, 'sha512')}  ${file}\n`],
  [
    'tool.zip',
    () => zipSync({ 'LICENSE.txt': Buffer.from('not this'), tool: TOOL }),
    (bytes, name) => JSON.stringify({ assets: [{ name, digest: `sha256:${hash(bytes)}` }] }),
  ],
])('a release published as %s is checked, installed once and announced', async (file, content, checksums) => {
  const bytes = content();
  const program = await published(file, bytes, checksums(bytes, file));
  const paths = [...(await Promise.all([ensure(program, env), ensure(program, env)])), await ensure(program, env)];
  expect(new Set(paths).size).toBe(1);
  expect((await execa(paths[0] ?? '')).stdout).toBe('it works');
  expect(downloads).toBe(1);
  expect(said).toEqual([expect.stringContaining('Installing tool 1.2.3 from http://')]);
});

test.each([
  [hash(Buffer.from('other bytes')), /does not match its published checksum/],
  [`${hash(TOOL)}  another-file`, /has no checksum for tool/],
  ['', /has no checksum for tool/],
])('with the checksums %j nothing is kept, and the failure says what to install', async (checksums, reason) => {
  const program = await published('tool', TOOL, checksums);
  const failure = await failureOf(() => ensure(program, env));
  expect(failure).toMatch(reason);
  expect(failure).toMatch(/^ToolMissing: .*micromamba install -c conda-forge the-tool=1.2.3$/);
  expect(cached()).toEqual([]);
});

test('conda gets the pinned version, one channel and the environment without its logins', async () => {
  installer('echo "$@ $MIRROR ${VAULT_TOKEN:-none}" > "$5/bin/tool"; chmod +x "$5/bin/tool"');
  const path = await ensure(await published(), { ...env, MIRROR: 'ours', VAULT_TOKEN: 'hunter2' });
  const given = fs.readFileSync(path, 'utf8');
  expect(given).toContain('--override-channels --channel conda-forge the-tool==1.2.3 ours none');
  expect(downloads).toBe(0);
});

test('a conda install that is killed halfway is not used, and the release takes its place', async () => {
  installer('echo half > "$5/bin/tool"; chmod +x "$5/bin/tool"; kill -KILL $$');
  expect(fs.readFileSync(await ensure(await published(), env))).toEqual(TOOL);
  expect(cached()).toHaveLength(2);
});

test('what an interrupted process left is never used, and goes once it is a day old', async () => {
  for (const name of ['old', 'new']) {
    const folder = join(env.FIRSTBOOT_CACHE, 'programs', `tool-1.2.3_${name}`);
    fs.mkdirSync(join(folder, 'bin'), { recursive: true });
    fs.writeFileSync(join(folder, 'bin/tool'), 'half', { mode: 0o755 });
    if (name === 'old') fs.utimesSync(folder, 0, 0);
  }
  expect(fs.readFileSync(await ensure(await published(), env))).toEqual(TOOL);
  expect(cached().filter((name) => /_(old|new)$/.test(name))).toEqual(['tool-1.2.3_new']);
});

test('processes that install at the same time all get a working program', async () => {
  const program = await published();
  const release = JSON.stringify(program.release({ os: 'linux', arch: 'amd64' }));
  const script = `
    import { readFileSync } from 'node:fs';
    import { ensure } from './dist/adapters/programs/ensure.js';
    const program = { ...${JSON.stringify(program)}, release: () => (${release}) };
    process.stdout.write(readFileSync(await ensure(program, ${JSON.stringify(env)})));`;
  const runs = await Promise.all([1, 2, 3].map(() => execa(process.execPath, ['--input-type=module', '-e', script])));
  for (const { stdout } of runs) expect(stdout).toContain('it works');
});

test.each(PROGRAM_NAMES)('%s has a release of its pinned version, over https', (name) => {
  const program = pinnedProgram(name);
  for (const url of Object.values(program.release({ os: 'linux', arch: 'arm64' }))) {
    expect(url).toMatch(new RegExp(`^https://.*${program.version}`));
  }
});

test('an install says how much room it takes, and keeps nothing of what conda downloaded', async () => {
  installer('mkdir "$CONDA_PKGS_DIRS" && echo "$CONDA_PKGS_DIRS" > "$5/bin/temporal"; chmod +x "$5/bin/temporal"');
  const local = await published();
  const path = await ensure({ ...pinnedProgram('temporal'), release: (it) => local.release(it) }, env);
  expect(said).toEqual([expect.stringMatching(/^Installing temporal .* takes up to 590 MB\n$/)]);
  expect(fs.readFileSync(path, 'utf8')).toContain(env.FIRSTBOOT_CACHE);
  expect(cached()).toHaveLength(2);
});
