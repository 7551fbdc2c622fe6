// npm run bench [-- --runs N] [case[:size] ...]. It reads /proc, so it needs Linux.
import { availableParallelism, cpus } from 'node:os';
import { delimiter, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { execa } from 'execa';
import { ensureProgram } from '../src/adapters/programs/ensure.js';
import { FLOOR_MS } from './floor.js';
import { report } from './report.js';
import type { Figures } from './stack.js';

const EVERY_CASE = [
  'boot:5',
  'baseline:5',
  'boot:100',
  'baseline:100',
  'boot:1000',
  'fleet:20',
  'roll:20',
  'replace:5',
  'destroy:100',
  'backup:2048',
  'takeover',
  'commands',
  'clusters:1000',
  'clusters-vault:1000',
  'patch:2000',
  'rules:100',
];
const RUN = fileURLToPath(new URL('run.ts', import.meta.url));

const { values, positionals } = parseArgs({
  options: { runs: { type: 'string', default: '3' } },
  allowPositionals: true,
});
const programs = [await ensureProgram('temporal'), await ensureProgram('talosctl')];
// The user's own Temporal and store must play no part.
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(TEMPORAL|VAULT|BAO|FIRSTBOOT)_/.test(name))),
  TEMPORAL_CONFIG_FILE: '/dev/null',
  PATH: [...programs.map((path) => dirname(path)), process.env['PATH']].join(delimiter),
};

console.log(
  `Floor: ${FLOOR_MS / 1000} s. ${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.version}.`,
);
for (const name of positionals.length > 0 ? positionals : EVERY_CASE) {
  const runs: Figures[] = [];
  while (runs.length < Number(values.runs)) {
    const { stdout } = await execa(process.execPath, [...process.execArgv, RUN, name], {
      env,
      extendEnv: false,
      stderr: 'inherit',
    });
    runs.push(JSON.parse(stdout));
  }
  console.log(`\n${name}, median of ${runs.length}\n${report(runs)}`);
}
