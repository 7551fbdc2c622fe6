// The package as users get it. Both ways start from a copy, since packing rebuilds dist, which other tests are using.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { clis } from '../support/cli.js';
import { scratchFolders } from '../support/folders.js';
import { sharedTemporal } from '../support/temporal.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const LIMIT_MS = 600_000;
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

async function expectWorkingInstall(source: string): Promise<void> {
  const cli = newCli();
  const project = join(cli.folder, 'my project');
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
  await run(project, 'npm', 'install', source);
  expect(existsSync(join(project, 'node_modules', 'typescript'))).toBe(false);

  const demo = await cli.spawn(join(project, 'node_modules', '.bin', 'firstboot'), ['demo', '--json']).ended;
  expect(demo).toMatchObject({ code: 0 });
  expect(demo.json()).toMatchObject({ healthy: true, received: { configs: 5, bootstraps: 1, etcdClusters: 1 } });

  writeFileSync(join(project, 'consumer.ts'), readFileSync(new URL('consumer.txt', import.meta.url)));
  const tsc = join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc');
  await run(
    project,
    process.execPath,
    tsc,
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    '--types',
    'node',
    'consumer.ts',
  );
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

test.concurrent(
  'installed from npm pack, the demo passes, and a program can use the schema, the types and the client',
  async () => {
    const copy = copyOfWorkingTree([]);
    // npm runs `prepare` even with --ignore-scripts before version 11, and the copy is already built.
    await run(copy, 'npm', 'pkg', 'delete', 'scripts.prepare');
    const [{ filename, files }] = JSON.parse(await run(copy, 'npm', 'pack', '--json'));
    expect(files.filter(({ path }: { path: string }) => /^(src|test|bench)\//.test(path))).toEqual([]);
    await expectWorkingInstall(join(copy, filename));
  },
  LIMIT_MS,
);

test.concurrent(
  'installed from a git URL, which builds it, the same holds',
  async () => {
    const repository = copyOfWorkingTree(['dist']);
    const git = (...args: string[]) =>
      run(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args);
    await git('init', '--quiet');
    await git('add', '--all');
    await git('commit', '--quiet', '--no-gpg-sign', '--no-verify', '--message', 'The working tree');
    await expectWorkingInstall(`git+${pathToFileURL(repository).href}`);
  },
  LIMIT_MS,
);
