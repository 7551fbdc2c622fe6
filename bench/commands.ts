import { execa } from 'execa';
import { median } from './report.js';
import { ClusterFolder } from './cluster-folder.js';
import { BUILD, type Figures, type Stack } from './stack.js';

/** Into an empty store, and again with nothing changed. */
export async function prepare(stack: Stack, nodes: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, nodes);
  const [first, again] = [await folder.firstboot('prepare'), await folder.firstboot('prepare')];
  return {
    'prepare, s': first.seconds,
    'prepare, CPU s': first.cpuSeconds,
    'prepare again, s': again.seconds,
    'prepare again, CPU s': again.cpuSeconds,
  };
}

async function planOf(what: string, stack: Stack, folder: ClusterFolder): Promise<Figures> {
  let command!: Awaited<ReturnType<ClusterFolder['firstboot']>>;
  const usage = await stack.measure(async () => (command = await folder.firstboot('plan')));
  return {
    [`plan of ${what}, s`]: command.seconds,
    [`plan of ${what}, CPU s`]: command.cpuSeconds + usage['CPU s without the simulator']!,
    [`plan of ${what}, simulator CPU s`]: usage['simulator CPU s']!,
  };
}

/** Of a prepared cluster.yaml. A worker remembers the configs that passed, so each plan gets a new one. */
export async function plan(stack: Stack, nodes: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, nodes);
  await folder.firstboot('prepare');
  const blank = await folder.machines();
  const before = await planOf('a first boot', stack, folder);
  await blank.stop();
  await Promise.all([folder.machines({ running: true }), stack.service.replaceWorker('SIGTERM')]);
  return { ...before, ...(await planOf('a running cluster', stack, folder)) };
}

export async function help(): Promise<Figures> {
  const [bare, ours]: [number[], number[]] = [[], []];
  // Node parses these certificates at every start, which would pad both times and flatter their ratio.
  const options = { env: { NODE_EXTRA_CA_CERTS: undefined } };
  for (let round = 0; round < 21; round += 1) {
    bare.push((await execa(process.execPath, ['-e', '0'], options)).durationMs);
    ours.push((await execa(process.execPath, [BUILD, '--help'], options)).durationMs);
  }
  return { '--help, x node -e 0': median(ours) / median(bare) };
}
