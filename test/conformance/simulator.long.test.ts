import { afterAll, beforeAll, describe } from '@jest/globals';
import { RELEASES, type TalosVersion } from '../../src/simulator/options.js';
import { type Simulator, startSimulator } from '../../src/simulator/simulator.js';
import { freshRange } from '../support/addresses.js';
import { freshSecrets } from '../support/configs.js';
import { nodesOf, parseNodesFile } from './nodes-file.js';
import { conformance } from './suite.js';

const RUNS: [version: TalosVersion, platform: string][] = [
  ['1.13', 'container'],
  ['1.13', 'metal'],
  ['1.12', 'metal'],
  ['1.14', 'metal'],
  ['1.13', 'nocloud'],
];

describe.each(RUNS)('simulated Talos %s on %s', (version, platform) => {
  const range = freshRange();
  const file = parseNodesFile(
    JSON.stringify({
      platform,
      timeout: '1m',
      talosVersion: RELEASES[version].tag,
      kubernetesVersion: 'v1.34.3',
      controlPlanes: [1, 2, 3].map((n) => ({ name: `cp${n}`, address: range.at(n) })),
      worker: { name: 'w1', address: range.at(4) },
      ...(platform === 'metal' && { install: { disk: '/dev/sda', image: `installer:${RELEASES[version].tag}` } }),
      ...(platform === 'container' && { restart: ['true'] }),
    }),
  );
  let sim: Simulator;
  beforeAll(async () => {
    const preinstalled = platform === 'nocloud';
    const machines = nodesOf(file).map(({ address }) => ({ address, platform, preinstalled }));
    sim = await startSimulator({ version, machines });
  });
  afterAll(() => sim.stop());

  conformance(file, {
    secrets: () => Promise.resolve(freshSecrets()),
    async restart({ address }) {
      sim.machine(address).reboot();
      await sim.until(() => sim.machine(address).stage !== 'rebooting');
    },
  });
});
