// npm run bench [-- --runs N] [--against BUILD] [--topf PROGRAM] [case[:size] ...]. It reads /proc, so it needs Linux.
import { existsSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { delimiter, dirname, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { execa } from 'execa';
import { ensureProgram } from '../src/adapters/programs/ensure.js';
import { OFFLINE } from '../test/support/offline.js';
import { FLOOR_MS } from './floor.js';
import { report } from './report.js';
import type { Figures } from './stack.js';

const EVERY_CASE = [
  'boot:5',
  'up:5',
  'baseline:5',
  'boot:100',
  'stored:100',
  'up:100',
  'baseline:100',
  'boot:1000',
  'fleet:20',
  'roll:20',
  'rotate:20',
  'rotate-ca:20',
  'gates:500',
  'gates:5000',
  'upgrade:20',
  'upgrade-no-soak:20',
  'upgrade-history:1000',
  'replace:5',
  'destroy:100',
  'backup:2048',
  'takeover',
  'clusters:1000',
  'clusters-vault:1000',
  'prepare:100',
  'values:100',
  'values:1000',
  'plan:100',
  'cold:5',
  'life:5',
  'life:50',
  'life:500',
  'help',
  'patch:2000',
  'rules:100',
];
/** These use only commands and workflows that every release has. */
const COMPARABLE = /^(boot|stored|up|prepare|plan|cold|help|roll|replace|destroy)(:|$)/;
const RUN = fileURLToPath(new URL('run.ts', import.meta.url));

const { values, positionals } = parseArgs({
  options: { runs: { type: 'string', default: '3' }, against: { type: 'string' }, topf: { type: 'string' } },
  allowPositionals: true,
});
const other = values.against && resolve(values.against, 'dist/cli/main.js');
if (other && !existsSync(other))
  throw new Error(`--against takes the folder of a built firstboot, and ${other} is missing.`);
const programs = [await ensureProgram('temporal'), await ensureProgram('talosctl')];
// The user's own Temporal and store must play no part.
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(TEMPORAL|VAULT|BAO|FIRSTBOOT)_/.test(name))),
  ...OFFLINE,
  BENCH_TOPF: values.topf && resolve(values.topf),
  TEMPORAL_CONFIG_FILE: '/dev/null',
  PATH: [...programs.map((path) => dirname(path)), process.env['PATH']].join(delimiter),
};

async function runOnce(name: string, build?: string): Promise<Figures> {
  const { stdout } = await execa(process.execPath, [...process.execArgv, RUN, name], {
    env: { ...env, BENCH_BUILD: build },
    extendEnv: false,
    stderr: 'inherit',
  });
  return JSON.parse(stdout);
}

console.log(
  `Floor: ${FLOOR_MS / 1000} s. ${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.version}.`,
);
const everyCase = [...EVERY_CASE, ...(values.topf ? ['topf:5', 'topf:100', 'topf-upgrade:20'] : [])];
for (const name of positionals.length > 0 ? positionals : everyCase) {
  const [ours, theirs]: [Figures[], Figures[]] = [[], []];
  // The builds take turns, so that a change in the host's load falls on both.
  while (ours.length < Number(values.runs)) {
    ours.push(await runOnce(name));
    if (other && COMPARABLE.test(name)) theirs.push(await runOnce(name, other));
  }
  console.log(`\n${name}, median of ${ours.length}\n${report(ours, theirs)}`);
}
