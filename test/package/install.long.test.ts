// The package as users get it. Both ways start from a copy, since packing may rebuild dist, which other tests use.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { sha256 } from '../../src/adapters/digest.js';
import { clis } from '../support/cli.js';
import { scratchFolders } from '../support/folders.js';
import { sharedTemporal } from '../support/temporal.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const LIMIT_MS = 900_000;
const scratch = scratchFolders();
const newCli = clis();

/** npm tells a script about its own project, which would steer the installs. The user's registry settings stay. */
const PROJECT_SETTINGS =
  /^(npm_(package|lifecycle|command|config_(local_)?prefix)|GIT_(DIR|WORK_TREE|INDEX_FILE)$|INIT_CWD$)/i;
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !PROJECT_SETTINGS.test(name))),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_update_notifier: 'false',
};

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  const done = promisify(execFile)(program, args, {
    cwd,
    env,
    timeout: LIMIT_MS,
    killSignal: 'SIGKILL',
    maxBuffer: 2 ** 24,
  });
  // tsc reports on stdout, which the error's own message leaves out.
  return (await done.catch((error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)))).stdout;
}

function copyOfWorkingTree(without: string[]): string {
  const copy = scratch();
  const left = ['.git', 'node_modules', '.env', ...without].map((name) => join(ROOT, name));
  cpSync(ROOT, copy, { recursive: true, filter: (path) => !left.includes(path) });
  return copy;
}

/** The digest of each file of the installed package. */
function contentsOf(folder: string): Record<string, string> {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  const files = names.filter((name) => !name.startsWith('node_modules') && statSync(join(folder, name)).isFile());
  // The bundle names its modules by where they were at the build.
  const digest = (name: string) =>
    name.endsWith('workflow-bundle.js') ? '' : sha256(readFileSync(join(folder, name)));
  return Object.fromEntries(files.map((name) => [name, digest(name)]));
}

async function expectDemoToPass(project: string): Promise<void> {
  const cli = newCli();
  const demo = await cli.spawn(join(project, 'node_modules', '.bin', 'firstboot'), ['demo', '--json']).ended;
  expect(demo).toMatchObject({ code: 0, stderr: expect.stringContaining('demo: done') });
  expect(demo.json()).toMatchObject({
    healthy: true,
    bootstrap: 'performed',
    received: { configs: 5, bootstraps: 1, etcdClusters: 1 },
  });
  expect([...cli.services(), ...readdirSync(cli.env.TMPDIR!)]).toEqual([]);
}

async function expectUsableExports(project: string): Promise<void> {
  writeFileSync(join(project, 'consumer.ts'), readFileSync(new URL('consumer.txt', import.meta.url)));
  const tsc = join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc');
  const flags = '--strict --skipLibCheck --module nodenext --target es2022 --types node'.split(' ');
  await run(project, process.execPath, tsc, ...flags, 'consumer.ts');
  const printed = await run(project, process.execPath, 'consumer.js', sharedTemporal().address);
  expect(JSON.parse(printed)).toEqual({
    valid: true,
    prefix: 'talos/consumer',
    cancelled: false,
    refusal: 'InvalidSpec',
  });
  expect(
    await run(project, process.execPath, '--print', "require('talos-firstboot/cluster.schema.json').title"),
  ).toContain('cluster.yaml');
}

async function packed(): Promise<string> {
  const copy = copyOfWorkingTree([]);
  const [{ filename, files }] = JSON.parse(await run(copy, 'npm', 'pack', '--json'));
  expect(files.filter(({ path }: { path: string }) => /^(src|test|bench)\//.test(path))).toEqual([]);
  return join(copy, filename);
}

async function gitUrl(): Promise<string> {
  const repository = copyOfWorkingTree(['dist']);
  const git = (...args: string[]) =>
    run(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args);
  await git('init', '--quiet');
  await git('add', '--all');
  await git('commit', '--quiet', '--no-gpg-sign', '--no-verify', '--message', 'The working tree');
  return `git+${pathToFileURL(repository).href}`;
}

test(
  'installed from npm pack, or built from a git URL, it is the same package: the demo passes, and a program can use its exports',
  async () => {
    const [fromPack, fromGit] = [join(scratch(), 'my project'), join(scratch(), 'my project')];
    const packageIn = (project: string) => join(project, 'node_modules', 'talos-firstboot');
    for (const project of [fromPack, fromGit]) {
      mkdirSync(project);
      writeFileSync(join(project, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
    }
    await run(fromPack, 'npm', 'install', await packed());
    // The dependencies are the same either way, and are most of an install, so the second project gets links to them.
    await run(fromGit, 'cp', '-al', join(fromPack, 'node_modules'), '.');
    for (const name of ['talos-firstboot', '.bin/firstboot', '.package-lock.json'])
      rmSync(join(fromGit, 'node_modules', name), { recursive: true });

    const url = await gitUrl();
    await Promise.all([
      expectDemoToPass(fromPack),
      expectUsableExports(fromPack),
      run(fromGit, 'npm', 'install', `talos-firstboot@${url}`),
    ]);
    expect(existsSync(join(fromGit, 'node_modules', 'typescript'))).toBe(false);
    expect(contentsOf(packageIn(fromGit))).toEqual(contentsOf(packageIn(fromPack)));
    await expectDemoToPass(fromGit);
  },
  LIMIT_MS,
);
