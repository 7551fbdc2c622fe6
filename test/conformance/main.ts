// npm run conformance [-- nodes.yaml]
import { spawnSync } from 'node:child_process';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { Command } from 'commander';
import { MIB, readText } from '../../src/cluster-file/text.js';
import { nodesOf, type NodesFile, parseNodesFile } from './nodes-file.js';

const CONSENT = 'erase';

const command = new Command('npm run conformance --')
  .description('Checks what firstboot assumes of a Talos node. With no file, the nodes are simulated.')
  .argument('[file]', 'describes real nodes, which are erased: see docs/maintainers/conformance.md')
  .option('--confirm <word>', `"${CONSENT}" answers the question, where there is no terminal`)
  .parse();

async function read(path: string): Promise<NodesFile> {
  // npm runs a script in the package's folder, and the path is the caller's.
  const content = await readText(resolve(process.env['INIT_CWD'] ?? '.', path), MIB);
  if (!content.read) return command.error(`${path} ${content.why}.`);
  try {
    return parseNodesFile(content.text);
  } catch (error) {
    return command.error(`${path}:\n${(error as Error).message}`);
  }
}

async function ask(): Promise<string> {
  if (!process.stdin.isTTY) command.error(`There is no terminal on which to ask. To go on, add: --confirm ${CONSENT}`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return terminal.question(`Type "${CONSENT}" to go on: `).finally(() => terminal.close());
}

function jest(args: string[], env: Record<string, string> = {}): void {
  const { status } = spawnSync(process.execPath, ['scripts/test.js', 'all', '--verbose', ...args], {
    stdio: 'inherit',
    env: { ...process.env, ...env },
  });
  process.exitCode = status ?? 1;
}

const [path] = command.args;
if (path === undefined) jest(['test/conformance/simulator.long.test.ts']);
else {
  const file = await read(path);
  const what =
    file.platform === 'container'
      ? 'its volumes, which are of no use afterwards'
      : (file.install?.disk ?? 'its system disk');
  console.error('This makes a throwaway cluster of these nodes, breaks it, and erases:');
  for (const { name, address } of nodesOf(file)) console.error(`  ${name} (${address}): ${what}`);
  const answer = command.opts<{ confirm?: string }>().confirm ?? (await ask());
  if (answer.trim() !== CONSENT) command.error(`The answer was not "${CONSENT}". No node was contacted.`);
  jest(['--testMatch', '**/conformance/real-nodes.ts'], { FIRSTBOOT_TEST_NODES: JSON.stringify(file) });
}
