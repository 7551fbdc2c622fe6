// Each command in the life of one cluster, on machines that take almost no time, so that what is left is firstboot's own.
import { stringify } from 'yaml';
import { QUICK_TIMES } from '../src/simulator/options.js';
import { ClusterFolder } from './cluster-folder.js';
import { median } from './report.js';
import type { Figures, Stack } from './stack.js';

/** Racks as groups, with labels, a variable and a patch that every node fills in. */
function inRacks({ file, nodes }: ClusterFolder, swappiness: number): string {
  const racks = ['a', 'b', 'c'];
  const patch = { machine: { certSANs: ['${{ node.name + "." + vars.rack + ".example.com" }}'] } };
  return stringify({
    ...file,
    roll: { workerBatch: Math.ceil(nodes.length / 5) },
    patches: {
      all: [...(file.patches?.all ?? []), patch, { machine: { sysctls: { 'vm.swappiness': `${swappiness}` } } }],
    },
    groups: Object.fromEntries(racks.map((rack) => [rack, { vars: { rack }, labels: { 'example.com/rack': rack } }])),
    nodes: nodes.map((node, index) => ({ ...node, groups: [racks[index % racks.length]] })),
  });
}

export async function life(stack: Stack, count: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, count);
  const figures: Figures = {};
  const time = async (name: string, work: () => Promise<unknown>): Promise<void> => {
    const began = performance.now();
    await work();
    figures[`${name}, s`] = (performance.now() - began) / 1000;
  };
  const command = (line: string, name = line.replace(/ --(yes|confirm bench)/, '')): Promise<void> =>
    time(name, () => folder.firstboot(...line.split(' ')));
  const workflow = (type: string): Promise<void> =>
    time(`the workflow ${type}`, async () => (await stack.service.start(type, folder.lock())).result());

  for (const name of ['cluster.yaml', 'before.yaml']) folder.write(name, inRacks(folder, 10));
  const sim = await folder.machines({ times: QUICK_TIMES });
  for (const line of ['validate', 'prepare']) await command(line);
  await command('plan', 'plan of a first boot');
  await command('up --yes', 'up, a first boot');
  await command('up --yes', 'up, with nothing to do');
  for (const line of ['plan', 'verify', 'status', 'history', 'clusters', 'kubeconfig', 'config w1', 'renew', 'backup'])
    await command(line);
  for (const type of ['planCluster', 'verifyCluster', 'renewCredentials', 'backupCluster']) await workflow(type);
  folder.write('cluster.yaml', inRacks(folder, 20));
  await command('diff --base before.yaml', 'diff');
  await command('up --yes', 'up, a live change');
  for (const line of ['reboot --node w1 --yes', 'hold w1 --yes', 'release w1 --yes', 'shutdown --confirm bench'])
    await command(line);
  for (const machine of sim.machines) machine.powerOn();
  await command('start');
  sim.machine(folder.nodes.at(-1)!.address).setFaults({ silent: true });
  await command(`destroy --confirm bench --gone ${folder.nodes.at(-1)!.name}`, 'destroy, with one machine dead');
  return figures;
}

/** With no server running, so that each command starts the embedded one and a service, and stops both. */
export async function cold(stack: Stack, count: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, count, { TEMPORAL_ADDRESS: undefined });
  await folder.machines({ times: QUICK_TIMES });
  await folder.firstboot('up', '--yes');
  const figures: Figures = {};
  for (const name of ['verify', 'status', 'plan']) {
    const seconds = [];
    while (seconds.length < 5) seconds.push((await folder.firstboot(name)).seconds);
    figures[`${name} from a cold start, s`] = median(seconds);
  }
  return figures;
}
