// From Talos 1.13 a node is installed before its drain, and a worker during the turn before its own.
import { expect, test } from '@jest/globals';
import { stepViews } from '../../../src/domain/plan/describe.js';
import { cluster, verify } from '../../removal/support.js';
import { failureOf } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { apply, commandsOf, startApply } from '../apply/support.js';
import { eventsIn, kubernetesName, pinVersions, plainInstaller, runningAt } from './support.js';

const OLD = { installer: plainInstaller('v1.13.9'), kubernetes: 'v1.35.2' };
const NEW = { ...OLD, installer: plainInstaller('v1.13.10') };
const WORKERS = ['w1', 'w2', 'w3', 'w4'];

async function upgrading(names = WORKERS): Promise<Lab> {
  const it = await cluster(runningAt(OLD, { workers: 4, spec: { roll: { allowDowntime: true } } }));
  await pinVersions(it, NEW, names);
  return it;
}

const nextBoots = (it: Lab) => WORKERS.map((name) => it.machine(name).talos.next);

/** Keeps w2 in its drain, with w3 installed. */
async function stuckAtSecond(it: Lab, roll = {}) {
  it.sim.kubernetes().addPod({ name: 'db', node: kubernetesName(it, 'w2'), labels: { app: 'db' } });
  it.sim.intercept({ method: 'POST', before: () => ({ status: 429, message: 'Too many requests' }) });
  const run = await startApply(it, { yes: true }, { roll: { ...it.spec.roll, ...roll } });
  await it.sim.until(() => nextBoots(it).join() === 'v1.13.10,v1.13.10,v1.13.10,v1.13.9');
  return run;
}

test.concurrent(
  'each node installs before its drain, and from the third worker on during the turn before',
  async () => {
    const it = await upgrading(['cp1', ...WORKERS]);
    for (const name of WORKERS) it.machine(name).setTimes({ reboot: 3000 });
    const { steps } = await it.service.run('planCluster', it.spec);
    const shown = stepViews(steps).flatMap(({ details }) => details);
    expect(shown.filter((line) => line.includes(`first pulls ${OLD.installer}`))).toHaveLength(5);
    await apply(it);
    const events = eventsIn(it, ['upgrade-installed', 'cordoned', 'uncordoned']);
    const before = (first: string, second: string): boolean =>
      events.includes(first) && events.indexOf(first) < events.indexOf(second);
    expect(WORKERS.filter((name) => before(`${name} upgrade-installed`, `${name} cordoned`))).toEqual(WORKERS);
    const pairs = [
      ['cp1', 'w1'],
      ['w1', 'w2'],
      ['w1', 'w3'],
      ['w2', 'w3'],
      ['w2', 'w4'],
      ['w3', 'w4'],
    ];
    expect(pairs.filter(([turn, next]) => before(`${next} upgrade-installed`, `${turn} uncordoned`))).toEqual([
      ['w2', 'w3'],
      ['w3', 'w4'],
    ]);
    const firstOf = async (name: string) =>
      (await commandsOf(it.service.client.workflow.getHandle(it.childId(name)), 'activities'))[0];
    expect(await Promise.all(WORKERS.map(firstOf))).toEqual(['installEarly', 'installEarly', 'drainNode', 'drainNode']);
    expect(WORKERS.map((name) => it.machine(name).talos)).toMatchObject(
      WORKERS.map(() => ({ running: 'v1.13.10', fallback: 'v1.13.9' })),
    );
  },
);

test.concurrent.each(['fails', 'is cancelled'])('a run that %s puts the running Talos back', async (how) => {
  const it = await upgrading();
  const run = await stuckAtSecond(it, how === 'fails' ? { drainTimeout: '5s' } : {});
  if (how !== 'fails') await run.cancel();
  await expect(run.result()).rejects.toThrow('Workflow execution');
  expect(nextBoots(it)).toEqual(['v1.13.10', 'v1.13.9', 'v1.13.9', 'v1.13.9']);
  it.sim.kubernetes().objects.delete('Pod', 'default', 'db');
  await apply(it);
  expect(WORKERS.map((name) => it.machine(name).talos.running)).toEqual(WORKERS.map(() => 'v1.13.10'));
});

test.concurrent(
  'after a run was ended by force, verify names what is installed, and setting the version back undoes it',
  async () => {
    const it = await upgrading();
    await (await stuckAtSecond(it)).terminate();
    const { problems } = await failureOf(verify(it));
    expect(problems.flatMap(({ node, message }) => (message.includes('at its next reboot') ? node : []))).toEqual([
      'w2',
      'w3',
    ]);
    await pinVersions(it, OLD, ['w2', 'w3', 'w4']);
    await apply(it);
    expect([nextBoots(it), (await verify(it)).state]).toEqual([
      ['v1.13.10', 'v1.13.9', 'v1.13.9', 'v1.13.9'],
      'healthy',
    ]);
  },
);
