// It erases machines, so its name keeps it out of every run but the one that main.ts starts after asking.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { talosctl } from '../simulator/lab.js';
import { parseNodesFile } from './nodes-file.js';
import { conformance } from './suite.js';

const file = parseNodesFile(process.env['FIRSTBOOT_TEST_NODES'] ?? '');
const say = (line: string): boolean => process.stderr.write(`${line}\n`);

async function run([program, ...args]: string[] = [], name: string): Promise<void> {
  if (program) await execa(program, [...args, name]);
}

const leftOut = conformance(file, {
  // jest says nothing until the last fact, which is many minutes away.
  trying: (title) => say(`${new Date().toTimeString().slice(0, 8)} ${title}`),
  async secrets() {
    return (await talosctl(['gen', 'secrets', '--talos-version=v1.12', '--output-file=-'])).stdout;
  },
  keep(talosconfig) {
    const path = join(mkdtempSync(join(tmpdir(), 'conformance-')), 'talosconfig');
    writeFileSync(path, talosconfig, { mode: 0o600 });
    say(`If the run stops early, reset the nodes with this talosconfig: ${path}`);
  },
  restart: ({ name }) => run(file.restart, name),
  brokenInstaller: (_node, fails) => file.spare?.faults?.[fails] ?? '',
  blank: ({ name }) => run(file.spare?.faults?.blank, name),
  eject: ({ name }) => run(file.spare?.faults?.eject, name),
});

say(`These nodes cannot show ${leftOut.length} facts:`);
for (const { title, needs } of leftOut) say(`  ${title} (needs ${needs})`);
