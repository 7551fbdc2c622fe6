import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { findOnPath } from '../../src/adapters/process/find.js';
import { pinnedProgram } from '../../src/adapters/programs/catalog.js';
import { ADOPT_COMMANDS } from '../../src/cli/definitions/adopt.js';
import { BACKUP_COMMANDS } from '../../src/cli/definitions/backup.js';
import { CLUSTER_COMMANDS } from '../../src/cli/definitions/cluster.js';
import { OPERATE_COMMANDS } from '../../src/cli/definitions/operate.js';
import { SERVICE_COMMANDS } from '../../src/cli/definitions/service.js';
import { troublesOf } from '../../src/cli/session/failure.js';
import { clis } from '../support/cli.js';
import { CLI } from '../support/worker.js';
import { gates } from './gate.js';

const newCli = clis();
const newGate = gates();
const COMMANDS = [...CLUSTER_COMMANDS, ...ADOPT_COMMANDS, ...OPERATE_COMMANDS, ...BACKUP_COMMANDS, ...SERVICE_COMMANDS];
const FILE =
  'cluster: lab\nendpoint: https://127.0.0.9:6443\ntalosVersion: v1.12.6\nkubernetesVersion: v1.34.3\nnodes:\n  - { name: cp1, role: controlplane, address: 127.0.0.9, installDisk: /dev/sda }\n';

describe.each(COMMANDS.map((command) => [command.name, command] as const))('%s', (name, command) => {
  const words = name.split(' ');

  test('has help with an example whose options exist, and is in the reference', async () => {
    const { code, stdout } = await newCli().run([...words, '--help']);
    expect(code).toBe(0);
    expect(stdout).toMatch(new RegExp(`Examples?:\n.*firstboot ${name}`));
    expect(stdout).toContain('Exit codes: 0');
    const options = stdout.slice(0, stdout.search(/^Examples?:/m));
    const used = command.examples.flatMap((line) => line.split('|')[0]!.match(/ --[a-z-]+/g) ?? []);
    for (const flag of [' --json', ...used]) expect(options).toContain(flag);
    expect(readFileSync('docs/reference/commands.md', 'utf8')).toContain(` \`${name}\``);
  });

  test('answers a mistyped option with one JSON document and exit code 1', async () => {
    const result = await newCli().run([...words, '--jsno', '--json']);
    expect(result.code).toBe(1);
    expect(result.json().error.problems).toEqual([
      { type: 'Usage', message: expect.stringContaining('--jsno'), next: `See: firstboot ${name} --help` },
    ]);
  });
});

test('help loads no library but commander', () => {
  const { stderr, stdout } = spawnSync(process.execPath, [CLI, '--help'], {
    env: { NODE_DEBUG: 'esm' },
    encoding: 'utf8',
  });
  // A bundle names each library that is in it.
  const loaded = [...new Set(stderr.match(/file:\/\/\S*\.js\b/g))].map((url) => readFileSync(new URL(url), 'utf8'));
  expect(new Set([stderr, ...loaded].join().match(/(?<=node_modules\/)[\w@-]+(?=\/)/g))).toEqual(
    new Set(['commander']),
  );
  for (const { name } of COMMANDS) expect(stdout).toMatch(new RegExp(`^  ${name.split(' ')[0]}\\b`, 'm'));
});

test('a mistyped command is answered with the nearest one', async () => {
  const { code, stderr, stdout } = await newCli().run(['stauts']);
  expect([code, stdout]).toEqual([1, '']);
  expect(stderr).toContain('Did you mean status?');
});

test.each(['up', 'validate', 'prepare', 'plan', 'approve', 'status', 'cancel', 'history', 'retire', 'simulate'])(
  '%s in a folder with no file says how to get one, and makes no state',
  async (name) => {
    const cli = newCli();
    const result = await cli.run([name, '--json']);
    expect(result.code).toBe(1);
    expect(result.json().error).toMatchObject({
      type: 'InvalidSpec',
      problems: [{ next: expect.stringContaining('firstboot init') }],
    });
    expect(result.stderr).not.toMatch(/^\s+at /m);
    expect(existsSync(cli.env.FIRSTBOOT_HOME!)).toBe(false);
  },
);

test.each([[['up']], [['mesh', 'rotate', 'cp1']]])(
  '%j with no terminal and no --yes refuses before it stores anything',
  async (args) => {
    const cli = newCli();
    cli.write('cluster.yaml', `${FILE}mesh: { type: wireguard }\n`);
    const { code, stderr } = await cli.run(args);
    expect(code).toBe(1);
    expect(stderr).toContain('--yes');
    expect(existsSync(cli.env.FIRSTBOOT_HOME!)).toBe(false);
    expect(readdirSync(cli.folder)).toEqual(['cluster.yaml']);
  },
);

test('prepare advises a backup once, and a repeat, by the name of the cluster in this folder, stores nothing', async () => {
  const cli = newCli();
  cli.write('my site/cluster.yaml', FILE);
  const first = await cli.run(['prepare', 'my site']);
  expect(first.stderr).toMatch(/root keys.*Back it up/);
  expect(first.stdout).toContain("firstboot plan 'my site/cluster.yaml'");
  const second = await cli.run(['--json', 'prepare', 'lab'], { cwd: join(cli.folder, 'my site') });
  expect([second.code, second.stderr]).toEqual([0, '']);
  expect(second.json()).toMatchObject({ cluster: 'lab', stored: [], lockChanged: false, secrets: 'stored' });
});

test.each([
  ['prod', 'describes a cluster of that name'],
  ['', 'name is empty'],
])("up %j never falls back on this folder's cluster", async (given, reason) => {
  const cli = newCli();
  cli.write('cluster.yaml', FILE);
  expect(await cli.run(['up', given, '--yes'])).toMatchObject({ code: 1, stderr: expect.stringContaining(reason) });
  expect(existsSync(cli.env.FIRSTBOOT_HOME!)).toBe(false);
});

test('prepare takes talosctl, and helm for a chart, from the program cache when PATH has neither', async () => {
  const cli = newCli({ PATH: '' });
  for (const name of ['talosctl', 'helm'] as const) {
    const bin = join(cli.root, 'programs', `${name}-${pinnedProgram(name).version}`, 'bin');
    mkdirSync(bin, { recursive: true });
    symlinkSync(findOnPath(name)!, join(bin, name));
  }
  cli.write('cluster.yaml', `${FILE}cni: { chart: ${JSON.stringify(resolve('test/prepare/chart'))} }\n`);
  const result = await cli.run(['prepare'], { env: { FIRSTBOOT_CACHE: cli.root } });
  expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining('the CNI manifest') });
});

test('a Temporal that cannot be reached is exit code 3, with its address', async () => {
  const { address } = await newGate();
  const result = await newCli({ TEMPORAL_ADDRESS: address }).run(['status', 'lab', '--json']);
  expect(result.code).toBe(3);
  expect(result.json().error).toMatchObject({ type: 'TemporalUnavailable', message: expect.stringContaining(address) });
});

test.each([[['up', '--yes']], [['plan']]])(
  '%j names a fault in the rendering before any of Temporal, and ends the server that it had begun',
  async (args) => {
    const { address } = await newGate();
    for (const env of [{}, { TEMPORAL_ADDRESS: address }]) {
      const cli = newCli(env);
      cli.write('cluster.yaml', `${FILE}patches: [{ machine: { noSuchField: true } }]\n`);
      const { code, stderr } = await cli.run(args);
      expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining('noSuchField') });
      expect([stderr.includes('Temporal'), cli.services()]).toEqual([false, []]);
    }
  },
);

test('control characters in what a user wrote never reach the terminal', async () => {
  const path = 'a\u001b[2J\u009b\u202e.yaml';
  const result = await newCli().run(['prepare', path, '--json']);
  for (const character of ['\u001b', '\u009b', '\u202e'])
    expect(result.stdout + result.stderr).not.toContain(character);
  expect(result.json().error.message).toContain(path);
});

test('a terminal gets colour, unless NO_COLOR is set', async () => {
  const cli = newCli();
  const [coloured, bare] = await Promise.all(
    [{}, { NO_COLOR: '1' }].map((env) => cli.startOnTerminal(['stauts'], { env }).ended),
  );
  expect(coloured!.stdout).toContain('\u001b[31m');
  expect(bare!.stdout).toMatch(/^Usage: /);
  expect(bare!.stdout).not.toContain('\u001b');
});

test('a reader that has gone does not fail the command', async () => {
  const cli = newCli();
  cli.write('cluster.yaml', FILE);
  const { stdout } = await cli.spawn('bash', [
    '-c',
    '"$@" 2>&1 | true; echo "${PIPESTATUS[0]}"',
    'bash',
    process.execPath,
    CLI,
    'prepare',
  ]).ended;
  expect(stdout).toBe('0\n');
  expect(JSON.parse(cli.read('cluster.lock.json')).cluster).toBe('lab');
});

test("an unexpected error's message is never shown", () => {
  const shown = JSON.stringify(troublesOf(new TypeError('token hvs.SECRET')));
  expect(shown).toContain('TypeError');
  expect(shown).not.toContain('SECRET');
});
