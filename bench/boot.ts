import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowHandle } from '@temporalio/client';
import type { Lab } from '../test/support/lab.js';
import { AFTER_BOOTSTRAP_MS, FLOOR_MS, TO_CONVERGE_MS } from './floor.js';
import { assertOneCluster, ClusterFolder } from './cluster-folder.js';
import type { Figures, Stack } from './stack.js';

type Cluster = Pick<Lab, 'sim' | 'spec'>;

/** From the workflow's start to its result, by the server's clock. */
async function spanOf(run: WorkflowHandle): Promise<[start: number, end: number]> {
  await run.result();
  const { startTime, closeTime } = await run.describe();
  return [startTime.getTime(), closeTime!.getTime()];
}

/** The time over the floor, cut at the calls that the machines received. The parts add up to the whole. */
function phasesOf(lab: Cluster, [start, end]: [number, number]): Figures {
  const { journal } = lab.sim;
  const controlPlanes = lab.spec.nodes.filter(({ role }) => role === 'controlplane').map(({ address }) => address);
  const applied = Math.max(
    ...journal.acceptedApplies.filter(({ machine }) => controlPlanes.includes(machine)).map(({ time }) => time),
  );
  const bootstrapped = journal.acceptedBootstraps[0]!.time;
  const healthBegan = journal.calls.find(({ method }) => method === 'HealthCheck')!.time;
  return {
    'over the floor: preflight and apply, s': (applied - start) / 1000,
    'over the floor: convergence to bootstrap, s': (bootstrapped - applied - TO_CONVERGE_MS) / 1000,
    'over the floor: workers and CNI gate, s': (healthBegan - bootstrapped - AFTER_BOOTSTRAP_MS) / 1000,
    'over the floor: health and result, s': (end - healthBegan) / 1000,
  };
}

/** A first boot; then, on the healthy cluster, a second run and a verify. */
async function bootAndLookAgain(stack: Stack, lab: Cluster): Promise<Figures> {
  const start = (): Promise<WorkflowHandle> =>
    stack.service.start('firstBoot', lab.spec, `cluster/${lab.spec.cluster}`);
  let run!: WorkflowHandle;
  const usage = await stack.measure(async () => (run = await start()).result());
  const span = await spanOf(run);
  assertOneCluster(lab.sim, lab.spec.nodes);
  const figures = {
    'first boot, x floor': (span[1] - span[0]) / FLOOR_MS,
    ...phasesOf(lab, span),
    ...usage,
    ...(await stack.histories(run)),
  };

  lab.sim.journal.clear();
  const again = await spanOf(await start());
  const verify = await spanOf(await stack.service.start('verifyCluster', lab.spec));
  assert.deepEqual(lab.sim.journal.changing, []);
  return {
    ...figures,
    'second run, x floor': (again[1] - again[0]) / FLOOR_MS,
    'verify, x floor': (verify[1] - verify[0]) / FLOOR_MS,
  };
}

/** From a cluster.yaml that `firstboot prepare` has been run on. */
export async function boot(stack: Stack, nodes: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, nodes);
  await folder.firstboot('prepare');
  return bootAndLookAgain(stack, { spec: folder.lock(), sim: await folder.machines() });
}

/** From configs that were stored by hand, which the worker has to validate. */
export async function stored(stack: Stack, nodes: number): Promise<Figures> {
  return bootAndLookAgain(stack, await stack.lab(nodes));
}

/** The whole command, which also renders the configs, on a worker that is running. */
export async function up(stack: Stack, nodes: number): Promise<Figures> {
  const folder = new ClusterFolder(stack, nodes);
  const sim = await folder.machines();
  const { seconds } = await folder.firstboot('up', '--yes');
  assertOneCluster(sim, folder.nodes);
  return { 'firstboot up, x floor': (1000 * seconds) / FLOOR_MS };
}

/** Clusters of five nodes at once, on two workers, one of which is killed as the control planes converge. */
export async function fleet(stack: Stack, clusters: number): Promise<Figures> {
  const victim = stack.service.worker;
  await stack.service.addWorker();
  const labs: Lab[] = [];
  while (labs.length < clusters) labs.push(await stack.lab(5));
  const runs = await Promise.all(labs.map((lab) => lab.start()));
  await labs[0]!.sim.until(() => labs.some(({ sim }) => sim.journal.bootstraps.length > 0), 10 * FLOOR_MS);
  await victim.signal('SIGKILL');
  const spans = await Promise.all(runs.map(spanOf));
  for (const { sim, spec } of labs) assertOneCluster(sim, spec.nodes);
  return {
    'completed with one bootstrap': spans.length,
    'slowest, x floor': Math.max(...spans.map(([start, end]) => end - start)) / FLOOR_MS,
  };
}

/** From killing a worker in the middle of a wait until its replacement, started at once, asks the machine again. */
export async function takeover(stack: Stack): Promise<Figures> {
  const lab = await stack.lab(5, { times: {}, nodes: { cp1: { machine: { faults: { criHeld: true } } } } });
  await lab.start();
  await lab.statusWhen(
    ({ nodes }) =>
      nodes.slice(1).every(({ phase }) => phase === 'converged') && nodes[0]?.waitingFor?.includes('runtime'),
  );
  await sleep(3000 + Math.random() * 2500);
  await stack.service.worker.signal('SIGKILL');
  const killedAt = Date.now();
  await stack.service.addWorker();
  lab.sim.journal.clear();
  await lab.sim.until(() => lab.sim.journal.calls.length > 0, 120_000);
  return { 'replacement carries on after, s': (Date.now() - killedAt) / 1000 };
}
