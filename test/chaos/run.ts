import { setTimeout as sleep } from 'node:timers/promises';
import { Lab } from '../support/lab.js';
import { Service } from '../support/service.js';
import { startPrivateTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';
import { startVault } from '../support/vault.js';
import { beginRoll, type Killable, up } from './apply.js';
import { beginBackup, beginRestore, type Story } from './backups.js';
import { type ChaosPlan, type Job, type Kill, PHASES } from './plan.js';
import { childrenOf, isRunning } from './processes.js';
import { beginDestroy, beginRemove, beginReplace } from './removals.js';
import { beginRotation } from './rotation.js';
import { beginUpgrade } from './upgrades.js';

export interface ChaosResult {
  /** With the phase that the job was in at each. */
  kills: { victim: Kill['victim']; phase: string }[];
  /** Empty if every promise held. */
  faults: string[];
  /** The end of the workers' log, after a fault. */
  log?: string;
}

const HANGS_AFTER_MS = 480_000;

function noneLeft(pids: number[]): Promise<boolean> {
  return until(() => !pids.some(isRunning), 20_000).catch(() => false);
}

async function killWorker({ worker }: Service, faults: string[]): Promise<void> {
  // A stopped worker starts no process between the listing and its death.
  process.kill(worker.pid, 'SIGSTOP');
  const children = childrenOf(worker.pid);
  await worker.signal('SIGKILL');
  if (!(await noneLeft(children))) faults.push('a process outlived the killed worker');
}

function bootFaults({ sim, spec }: Lab): (string | false)[] {
  const applies = spec.nodes.map(({ name, address }) => ({
    name,
    count: sim.journal.acceptedApplies.filter(({ machine }) => machine === address).length,
  }));
  return [
    sim.clustersFormed !== 1 && `${sim.clustersFormed} clusters formed`,
    sim.journal.acceptedBootstraps.length !== 1 &&
      `${sim.journal.acceptedBootstraps.length} bootstrap calls were accepted`,
    ...applies.map(({ name, count }) => count !== 1 && `${name} was applied ${count} times`),
  ];
}

const beginBoot: Story = async (lab) => ({ handle: await lab.start(), faults: async () => bootFaults(lab) });
const STORIES: Record<Job, (lab: Lab) => Promise<Awaited<ReturnType<Story>> & { cli?: Killable }>> = {
  boot: beginBoot,
  up: (lab) => up(lab, () => bootFaults(lab)),
  roll: beginRoll,
  backup: beginBackup,
  restore: beginRestore,
  remove: beginRemove,
  replace: beginReplace,
  destroy: beginDestroy,
  upgrade: beginUpgrade,
  rotate: beginRotation,
};

async function faultsAtTheEnd(lab: Lab, job: Job, ofTheJob: (string | false)[]): Promise<string[]> {
  const { service } = lab;
  const ledger = await lab.ledger();
  const open: string[] = [];
  for await (const { workflowId } of service.client.workflow.list()) {
    const { status } = await service.client.workflow.getHandle(workflowId).describe();
    if (status.name === 'RUNNING') open.push(workflowId);
  }
  return [
    ...ofTheJob,
    ledger?.state !== (job === 'destroy' ? 'retired' : 'confirmed') && `the ledger is ${ledger?.state ?? 'absent'}`,
    open.length > 0 && `${open.join(', ')} is still open`,
    !(await noneLeft(childrenOf(service.worker.pid))) && 'a process is left under the worker',
  ].filter((fault) => fault !== false);
}

/** One job, with a Temporal server, a Vault and a worker of its own. */
export async function chaosRun(plan: ChaosPlan): Promise<ChaosResult> {
  const result: ChaosResult = { kills: [], faults: [] };
  const service = new Service();
  const endings: (() => Promise<unknown>)[] = [];
  try {
    const temporal = await startPrivateTemporal({}, (output) => {
      result.faults.push(`Temporal ended by itself: ${output}`);
      // Calls to it are retried for as long as it is down.
      temporal.restart().catch(() => service.close());
    });
    endings.push(() => temporal.stop());
    const vault = await startVault('file');
    endings.push(
      () => vault.stop(),
      () => service.close(),
    );
    await service.open({ env: { TEMPORAL_ADDRESS: temporal.address, ...vault.env() } });
    const { version, controlPlanes, workers } = plan;
    const times = {
      install: 500,
      reboot: 500,
      etcdStart: 300,
      etcdHealthy: 300,
      apiServer: 500,
      cni: 500,
      healthCheck: 50,
    };
    const lab = new Lab(service, {
      version,
      controlPlanes,
      workers,
      times,
      running: plan.job !== 'boot' && plan.job !== 'up',
      spec: { timeouts: { bootstrapResend: '10s' } },
    });
    endings.push(async () => lab.sim?.stop());
    const { journal } = (await lab.open()).sim;
    const story = await STORIES[plan.job](lab);
    const { handle, cli } = story;
    endings.push(async () => cli?.kill());
    const victims = {
      cli: cli!,
      worker: { kill: () => killWorker(service, result.faults), restart: () => service.addWorker() },
      temporal,
      store: vault,
    };

    const phases = PHASES[plan.job];
    let status: string | undefined;
    const ended = until(async () => {
      const { name } = (await handle.describe()).status;
      return name === 'RUNNING' ? sleep(300, undefined) : name;
    }, HANGS_AFTER_MS)
      .catch(() => 'HANGING')
      .then((name) => (status = name));

    for (const { victim, phase, afterMs, downMs } of plan.kills) {
      const begun = new Promise<void>((resolve) => {
        const look = (): void => (phases[phase]!(journal) ? resolve() : undefined);
        journal.watch(look);
        look();
      });
      await Promise.race([begun, ended]);
      if (afterMs > 0) await sleep(afterMs);
      if (status) break;
      result.kills.push({ victim, phase: Object.keys(phases).findLast((name) => phases[name]!(journal))! });
      await victims[victim].kill();
      await sleep(downMs);
      await victims[victim].restart();
    }

    if ((await ended) === 'HANGING') result.faults.push(`the run has not ended after ${HANGS_AFTER_MS / 1000} s`);
    else await handle.result().catch((error) => result.faults.push(`the run failed: ${error.cause?.message ?? error}`));
    result.faults.push(...(await faultsAtTheEnd(lab, plan.job, await story.faults())));
  } catch (error) {
    result.faults.push(`the chaos run itself broke: ${String(error)}`);
  } finally {
    for (const end of endings.toReversed()) await end();
  }
  return result.faults.length > 0 ? { ...result, log: service.log().split('\n').slice(-30).join('\n') } : result;
}
