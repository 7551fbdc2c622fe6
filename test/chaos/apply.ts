import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Lab } from '../support/lab.js';
import { until } from '../support/until.js';
import { CLI } from '../support/worker.js';
import type { Story } from './backups.js';

export interface Killable {
  kill(): Promise<unknown>;
  restart(): Promise<unknown>;
}

type Faults = () => (string | false)[] | Promise<(string | false)[]>;

/** Runs `firstboot up` with the lab's spec. After a kill it is simply run again, and its last run must succeed. */
export async function up(lab: Lab, faults: Faults): Promise<Awaited<ReturnType<Story>> & { cli: Killable }> {
  const { client, env, home } = lab.service;
  const file = join(home, 'spec.json');
  writeFileSync(file, JSON.stringify(lab.spec));
  const start = () => {
    const child = spawn(process.execPath, [CLI, 'up', '--yes', file], {
      env: { PATH: process.env['PATH'], HOME: home, ...env },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    let printed = '';
    child.stderr.on('data', (chunk) => (printed += chunk));
    return { child, ended: once(child, 'close').then(([code]) => ({ code, printed })) };
  };
  let running = start();
  const handle = client.workflow.getHandle(lab.id);
  const hasRun = async (): Promise<boolean> => Boolean(await handle.describe().catch(() => false));
  await until(async () => running.child.exitCode !== null || hasRun(), 120_000);
  if (!(await hasRun())) throw new Error(`up started no run: ${(await running.ended).printed}`);
  return {
    handle,
    cli: {
      kill: () => (running.child.kill('SIGKILL'), running.ended),
      restart: async () => (running = start()),
    },
    async faults() {
      const last = await running.ended;
      // On a slow host the command may start while Temporal is down, which it reports.
      const { code, printed } = /Temporal at \S+ cannot be reached/.test(last.printed) ? await start().ended : last;
      const [lock, applied] = await Promise.all([lab.get('state/lock'), lab.get('state/applied')]);
      return [
        code !== 0 && `up exited with ${code}: ${printed.slice(-600)}`,
        applied?.members.length !== lab.spec.nodes.length && 'the applied record lacks a node',
        lock === undefined && 'no run took the lock',
        ...(await faults()),
      ];
    },
  };
}

/** Every node gets a change that needs a reboot, and a worker is added. */
export async function beginRoll(lab: Lab): ReturnType<typeof up> {
  const { sim, spec } = lab;
  const rolled = [...spec.nodes];
  const controlPlanes = rolled.filter(({ role }) => role === 'controlplane');
  for (const { name } of rolled)
    await lab.pin(name, lab.config(name, { patch: { machine: { env: { EDITION: '2' } } } }));
  await lab.addNode('new');
  spec.roll = { allowDowntime: controlPlanes.length === 1 };

  const down = new Set<string>();
  let mostDown = 0;
  const downAtOnce = (): void => {
    for (const { address } of controlPlanes) {
      const reboot = sim.journal.changing.some((it) => it.machine === address && it.method === 'Reboot');
      if (reboot && sim.journal.eventsOf('came-back', address).length === 0) down.add(address);
      else down.delete(address);
    }
    mostDown = Math.max(mostDown, down.size);
  };
  sim.journal.clear();
  sim.journal.watch(downAtOnce);

  return up(lab, () => [
    mostDown !== 1 && `${mostDown} control planes were down at once`,
    sim.journal.bootstraps.length > 0 && 'a bootstrap was called',
    ...rolled.map(({ name, address }) => {
      const { length } = sim.journal.eventsOf('came-back', address);
      return length !== 1 && `${name} rebooted ${length} times`;
    }),
    ...spec.nodes.flatMap(({ name }) => [
      lab.machine(name).config !== lab.texts.get(name) && `${name} does not run its pin`,
      sim.kubernetes().node(name).unschedulable && `${name} is cordoned`,
    ]),
  ]);
}
