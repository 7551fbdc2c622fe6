import { randomInt } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { devNull, tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { errorCode } from '../adapters/error-code.js';
import { readClusterFile } from '../cluster-file/read.js';
import type { ClusterFileInput } from '../cluster-file/schema.js';
import { prepare } from '../prepare/prepare.js';
import { type Simulator, startSimulator } from '../simulator/simulator.js';
import { changeCluster } from './runs/change.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, UsageError } from './session/call.js';
import type { Outcome } from './session/outcome.js';
import { useProgram, useStore } from './session/store.js';
import { listenRefusal } from './simulated-machines.js';
import { applyOutcome } from './terminal/result-view.js';

const NAMES = ['cp1', 'cp2', 'cp3', 'w1', 'w2'];
/** Slow enough to watch each phase. */
const TIMES = {
  install: 2000,
  reboot: 1000,
  services: 500,
  etcdStart: 500,
  etcdHealthy: 500,
  join: 500,
  apiServer: 1000,
  cni: 1000,
};
/** For a system whose loopback addresses have to be added one by one. */
const FIXED_SUBNET = '127.0.20';
const MOST_SUBNETS = 5;

/** A subnet is drawn at random, so that two demos do not meet. */
async function startMachines(): Promise<{ simulator: Simulator; addresses: string[] }> {
  const drawn = (): string => `127.${randomInt(1, 255)}.${randomInt(255)}`;
  for (let attempt = 1, subnet = drawn(); ; attempt += 1) {
    const addresses = NAMES.map((_, index) => `${subnet}.${251 - NAMES.length + index}`);
    const machines = addresses.map((address, index) => ({
      address,
      disks: [{ name: 'sda' }],
      times: { install: TIMES.install + 400 * index },
    }));
    try {
      return { simulator: await startSimulator({ times: TIMES, machines }), addresses };
    } catch (error) {
      if (subnet === FIXED_SUBNET || attempt === MOST_SUBNETS) throw listenRefusal(error, addresses);
      subnet = errorCode(error) === 'EADDRNOTAVAIL' ? FIXED_SUBNET : drawn();
    }
  }
}

function clusterOf(addresses: readonly string[]): ClusterFileInput {
  return {
    cluster: 'demo',
    endpoint: `https://${addresses[0]}:6443`,
    talosVersion: 'v1.12.6',
    kubernetesVersion: 'v1.34.3',
    installDisk: '/dev/sda',
    nodes: NAMES.map((name, index) => ({
      name,
      role: name.startsWith('cp') ? 'controlplane' : 'worker',
      address: addresses[index] ?? '',
    })),
  };
}

/** Libraries and child processes read the environment themselves, so all of it goes, but for PATH. */
function isolateIn(folder: string): void {
  for (const name of Object.keys(process.env)) if (name !== 'PATH') delete process.env[name];
  Object.assign(process.env, { HOME: folder, TMPDIR: folder, FIRSTBOOT_HOME: folder, TEMPORAL_CONFIG_FILE: devNull });
}

export async function demo(call: Call): Promise<Outcome> {
  const { out } = call;
  const staysUp = out.interactive && Boolean(process.stdout.isTTY) && !call.env['CI'];
  call.whenInterrupted('The demo has left nothing behind.');
  // An install may need the user's proxy and cache folder, which nothing after it sees.
  for (const name of ['temporal', 'talosctl'] as const) await useProgram(call, name);
  const scratch = await mkdtemp(join(tmpdir(), 'firstboot-demo-')).catch((error: unknown) => {
    throw new UsageError(
      `No folder can be made in ${tmpdir()} (${errorCode(error)}).`,
      'Set TMPDIR to one that you can write.',
    );
  });
  call.defer(() => rm(scratch, { recursive: true, force: true, maxRetries: 3 }));
  isolateIn(scratch);
  // The advice for an interrupted run does not hold for one that is thrown away.
  const session = { ...call, whenInterrupted: () => {} };

  out.note('Starting Temporal, the service and five simulated Talos machines, in a temporary folder.');
  return withTemporal(session, { worker: 'none', scratch }, async (temporal) => {
    const { simulator, addresses } = await startMachines();
    call.defer(() => simulator.stop());
    const path = join(scratch, 'cluster.yaml');
    await writeFile(path, stringify(clusterOf(addresses)));
    const preparing = prepare({ file: await readClusterFile(path), store: useStore(call), signal: call.signal });
    const [{ spec }] = await Promise.all([preparing, temporal.needWorker()]);
    const { result, lines } = await applyOutcome(
      changeCluster(session, temporal, 'applyCluster', spec, { spec, yes: true }),
    );

    const { journal, clustersFormed } = simulator;
    const received = {
      configs: journal.acceptedApplies.length,
      bootstraps: journal.acceptedBootstraps.length,
      etcdClusters: clustersFormed,
    };
    const outcome = {
      json: { ...result, received, uiUrl: temporal.uiUrl },
      lines: [
        ...lines,
        `The machines took ${received.configs} configs and ${received.bootstraps} bootstrap call, and formed ${received.etcdClusters} etcd cluster.`,
        staysUp
          ? `See every step at ${temporal.uiUrl}, then press Ctrl-C to remove the demo.`
          : `The web UI was at ${temporal.uiUrl}. On a terminal the demo stays up to show it.`,
      ],
    };
    const stopped = staysUp ? call.untilStopped() : undefined;
    out.result(outcome);
    await stopped;
    return outcome;
  });
}
