import { unwatchFile, watchFile } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ClusterFile, readClusterFile } from '../cluster-file/read.js';
import { parseVersion } from '../domain/config/versions.js';
import { listOf, throwIfAny } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import { RELEASES } from '../simulator/options.js';
import { type Simulator, startSimulator, type TalosVersion } from '../simulator/simulator.js';
import type { Call } from './session/call.js';
import { troublesOf } from './session/failure.js';
import type { Outcome } from './session/outcome.js';
import { loadClusterFile } from './session/target.js';
import { declaredMachines, listenRefusal } from './simulated-machines.js';
import { count, problemLines, table } from './terminal/text.js';
import { Longhorn } from '../simulator/kubernetes/longhorn.js';

/** Slow enough to watch each phase. */
const TIMES = {
  install: 1500,
  reboot: 800,
  services: 400,
  etcdStart: 300,
  etcdHealthy: 300,
  join: 300,
  apiServer: 600,
  cni: 600,
};

const WATCH_MS = 300;

function versionOf(file: ClusterFile): TalosVersion {
  const minor = parseVersion(file.content.talosVersion)?.slice(0, 2).join('.') ?? '1.12';
  const known = Object.keys(RELEASES);
  if (!known.includes(minor))
    throwIfAny([
      file.problemAt({ path: ['talosVersion'], message: `is not one that is simulated: ${known.join(', ')}` }),
    ]);
  return minor as TalosVersion;
}

/** A node that is added to the file gets its machine, so that growing can be rehearsed. A renamed one keeps its own. */
function followFile(call: Call, path: string, simulator: Simulator, served: Set<string>): void {
  const addNew = async (): Promise<void> => {
    for (const [name, machine] of await declaredMachines(await readClusterFile(path))) {
      const known = served.has(name) || served.has(machine.address);
      served.add(name).add(machine.address);
      if (known) continue;
      await simulator.addMachine(machine).catch((error: unknown) => {
        served.delete(name);
        served.delete(machine.address);
        throw listenRefusal(error, [machine.address]);
      });
      call.out.note(`Simulating ${name} at ${machine.address}.`);
    }
  };
  const complain = (error: unknown): void =>
    call.out.note('The simulated machines stay as they are:', ...problemLines(troublesOf(error)));
  const look = (): void => void addNew().catch(complain);
  watchFile(path, { interval: WATCH_MS }, look);
  // The watch misses a change that came before its own first look.
  setTimeout(look, WATCH_MS);
  call.defer(() => unwatchFile(path));
}

const REBUILD_MS = 10_000;

/** Gives the cluster a volume once its Nodes are there, with a replica on each of the last three. */
async function addVolume(call: Call, simulator: Simulator, addresses: readonly string[]): Promise<void> {
  while (!addresses.every((it) => simulator.machine(it).nodeReady))
    await sleep(WATCH_MS, undefined, { signal: call.signal });
  const nodes = addresses.slice(-3).map((it) => simulator.machine(it).hostname.toLowerCase());
  new Longhorn(simulator.kubernetes(), REBUILD_MS).addVolume('data', nodes);
  call.out.note(`Simulating a Longhorn volume with replicas on ${listOf(nodes)}. See its gate with: firstboot reboot`);
}

export async function simulate(call: Call<{ longhorn?: boolean }>): Promise<Outcome> {
  const file = await loadClusterFile(call.args[0]);
  const declared = await declaredMachines(file);
  const machines = [...declared.values()];
  const simulator = await startSimulator({ version: versionOf(file), times: TIMES, machines }).catch(
    (error: unknown) => {
      throw listenRefusal(
        error,
        machines.map(({ address }) => address),
      );
    },
  );
  call.defer(() => simulator.stop());
  followFile(call, file.path, simulator, new Set([...declared].flatMap(([name, { address }]) => [name, address])));
  if (call.options.longhorn)
    addVolume(
      call,
      simulator,
      machines.map(({ address }) => address),
    ).catch(() => {});
  if (file.content.nodes.some(({ identity }) => identity?.certFingerprint)) {
    call.out.warn(
      'A certFingerprint cannot be simulated, so the nodes that declare one will be refused as WrongMachine.',
    );
  }

  const rows = [...declared].map(([name, { address, disks }]) => {
    const { uuid, mac } = simulator.machine(address);
    return { name, address, uuid, mac, disk: disks[0] ? `/dev/${disks[0].name.replace('/dev/', '')}` : 'none' };
  });
  const outcome = {
    json: { cluster: file.access.cluster, machines: rows },
    lines: [
      ...table(
        ['MACHINE', 'ADDRESS', 'MAC', 'DISK'],
        rows.map(({ name, address, mac, disk }) => [name, address, mac, disk]),
      ),
      `Simulating ${count(rows.length, 'machine')} in maintenance mode until this is stopped. Next: firstboot up ${shellWord(file.path)}`,
    ],
  };
  const stopped = call.untilStopped();
  call.out.result(outcome);
  await stopped;
  return outcome;
}
