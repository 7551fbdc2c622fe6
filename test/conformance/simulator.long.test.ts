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

const INSTALLER = 'registry.test/installer';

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
      ...(platform === 'metal' && {
        install: { disk: '/dev/sda', image: `${INSTALLER}:${RELEASES[version].tag}` },
        spare: {
          name: 'spare',
          address: range.at(5),
          upgradeTo: `${INSTALLER}:v${version}.20`,
          faults: { install: 'simulated', boot: 'simulated', blank: ['true'], eject: ['true'] },
        },
      }),
      ...(platform === 'container' && { restart: ['true'] }),
    }),
  );
  let sim: Simulator;
  beforeAll(async () => {
    const preinstalled = platform === 'nocloud';
    const fromIso = { medium: 'first' as const, timeServers: [range.at(6)] };
    const machines = nodesOf(file).map((node) => ({
      address: node.address,
      platform,
      preinstalled,
      ...(node === file.spare && fromIso),
    }));
    sim = await startSimulator({ version, machines });
    sim.registry.remove('-missing');
    if (!file.spare) return;
    // A real install takes long enough for its log to be read, so one that is to fail waits for that call.
    const spare = sim.machine(file.spare.address);
    spare.setFaults({ installHeld: version !== '1.12' });
    const release = (): void => void setTimeout(() => spare.setFaults({ installHeld: false }), 100);
    sim.intercept({ method: 'Dmesg', machine: spare.address, before: release });
  });
  afterAll(() => sim.stop());

  conformance(file, {
    secrets: () => Promise.resolve(freshSecrets()),
    async restart({ address }) {
      sim.machine(address).reboot();
      await sim.until(() => sim.machine(address).stage !== 'rebooting');
    },
    brokenInstaller({ address }, fails) {
      sim
        .machine(address)
        .setFaults(fails === 'install' ? { install: 'fails-late', installHeld: true } : { upgrade: 'reverts' });
      return file.spare?.upgradeTo ?? '';
    },
    blank({ address }) {
      sim.machine(address).setFaults({ install: undefined });
      return Promise.resolve(sim.machine(address).wipe());
    },
    eject({ address }) {
      sim.machine(address).ejectMedium();
      return Promise.resolve(sim.machine(address).reboot());
    },
  });
});
