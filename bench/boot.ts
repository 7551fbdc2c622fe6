import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { WorkflowHandle } from '@temporalio/client';
import { execa } from 'execa';
import type { Lab } from '../test/support/lab.js';
import { AFTER_BOOTSTRAP_MS, FLOOR_MS, TO_CONVERGE_MS } from './floor.js';
import type { Figures, Stack } from './stack.js';

function assertOneCluster({ sim, spec }: Lab): void {
  assert.deepEqual(
    [sim.journal.acceptedApplies.length, sim.journal.acceptedBootstraps.length, sim.clustersFormed],
    [spec.nodes.length, 1, 1],
  );
}

/** From the workflow's start to its result, by the server's clock. */
async function spanOf(run: WorkflowHandle): Promise<[start: number, end: number]> {
  await run.result();
  const { startTime, closeTime } = await run.describe();
  return [startTime.getTime(), closeTime!.getTime()];
}

/** The time over the floor, cut at the calls that the machines received. The parts add up to the whole. */
function phasesOf(lab: Lab, [start, end]: [number, number]): Figures {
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
export async function boot(stack: Stack, nodes: number): Promise<Figures> {
  const lab = await stack.lab(nodes);
  let run!: WorkflowHandle;
  const usage = await stack.measure(async () => (run = await lab.start()).result());
  const span = await spanOf(run);
  assertOneCluster(lab);
  const figures = {
    'first boot, x floor': (span[1] - span[0]) / FLOOR_MS,
    ...phasesOf(lab, span),
    ...usage,
    ...(await stack.histories(run)),
  };

  lab.sim.journal.clear();
  const again = await spanOf(await lab.start());
  const verify = await spanOf(await stack.service.start('verifyCluster', lab.spec));
  assert.deepEqual(lab.sim.journal.changing, []);
  return {
    ...figures,
    'second run, x floor': (again[1] - again[0]) / FLOOR_MS,
    'verify, x floor': (verify[1] - verify[0]) / FLOOR_MS,
  };
}

export async function baseline(stack: Stack, nodes: number): Promise<Figures> {
  const lab = await stack.lab(nodes);
  writeFileSync(join(stack.folder, 'talosconfig'), lab.configs.talosconfig);
  for (const { name, address } of lab.spec.nodes)
    writeFileSync(join(stack.folder, `${address}.yaml`), lab.texts.get(name)!);
  const addresses = (role: string): string =>
    lab.spec.nodes
      .filter((node) => node.role === role)
      .map(({ address }) => address)
      .join();
  const script = fileURLToPath(new URL('baseline.sh', import.meta.url));
  const { durationMs } = await execa('sh', [script, stack.folder, addresses('controlplane'), addresses('worker')], {
    timeout: 20 * FLOOR_MS,
  });
  assertOneCluster(lab);
  return { 'shell script, x floor': durationMs / FLOOR_MS };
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
  labs.forEach(assertOneCluster);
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
