import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { afterAll } from '@jest/globals';
import { parse } from 'yaml';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { init } from '../../src/init/init.js';
import { type MachineOptions, type Simulator, startSimulator } from '../../src/simulator/simulator.js';
import { Workplace } from '../prepare/support.js';
import { freshRange } from '../support/addresses.js';
import { freshSecrets } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { harness } from '../support/harness.js';

type Range = ReturnType<typeof freshRange>;

/** Simulated machines, and the way from `init` through `prepare` to a run on them. */
export function sites() {
  const { service, lab } = harness();
  const scratch = scratchFolders();
  const started: Simulator[] = [];
  afterAll(() => Promise.all(started.map((sim) => sim.stop())));

  async function site(describe: (range: Range) => Partial<MachineOptions>[]) {
    const range = freshRange();
    const machines = describe(range).map((machine, index) => ({ address: range.at(11 + index), ...machine }));
    const sim = await startSimulator({ machines });
    started.push(sim);
    const cluster = `lab-${randomBytes(4).toString('hex')}`;
    const place = new Workplace(scratch(), service.store, `talos/${cluster}`);
    await place.put('secrets', { secrets: freshSecrets() });
    const path = `${scratch()}/cluster.yaml`;
    const addresses = machines.map(({ address }) => address);
    const initialized = await init({ path, cluster, addresses, controlPlanes: 1, talos: createTalos() });
    const text = readFileSync(path, 'utf8');
    const run = async (type: string, spec: unknown) => (await service.start(type, spec, `cluster/${cluster}`)).result();
    return { sim, range, place, initialized, text, file: parse(text), run };
  }
  return { site, lab, service };
}
