import { expect, test } from '@jest/globals';
import { failureOf, harness } from '../../support/harness.js';
import { until } from '../../support/until.js';

const { lab } = harness();
const SCHEMATIC = 'ab'.repeat(32);

test.concurrent('a disk with a file system is erased only once the node has allowDisk: [data]', async () => {
  const disks = [{ name: 'sda', holds: { filesystem: 'extfs', label: 'photos' } }];
  const it = await lab({ nodes: { cp1: { machine: { disks } } } });
  expect((await it.bootFailure()).problems).toMatchObject([
    { type: 'DiskHoldsData', node: 'cp1', message: expect.stringContaining('photos extfs') },
  ]);
  expect(it.sim.journal.changing).toEqual([]);

  it.node('cp1').allowDisk = ['data'];
  await it.boot();
  expect(it.machine('cp1').labelsOn('/dev/sda')).toContain('EPHEMERAL');
});

test.concurrent('a disk that gains data after the plan is not erased', async () => {
  const it = await lab();
  const fill = (): void => it.machine('cp1').setDisks([{ name: 'sda', holds: { filesystem: 'xfs' } }]);
  it.sim.intercept({
    when: ({ subject }) => subject?.startsWith('DiscoveredVolumes.') === true,
    times: 1,
    after: fill,
  });
  expect((await failureOf((await it.start()).result())).type).toBe('DiskHoldsData');
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent('an install that would lose a part of the booted schematic waits for acknowledge', async () => {
  const image = `factory.talos.dev/metal-installer/${SCHEMATIC}:v1.12.6`;
  const it = await lab({ nodes: { cp1: { machine: { image } } } });
  const overlay = { image: 'siderolabs/sbc-raspberrypi', name: 'rpi_generic' };
  it.sim.registry.addSchematic(SCHEMATIC, [], { overlay, kernelArgs: ['siderolink.api=grpc://h?jointoken=hush'] });
  expect((await it.bootFailure()).problems).toMatchObject([
    {
      message: expect.stringMatching(/lacks: the overlay rpi_generic, the kernel argument siderolink\.api\. /),
      next: expect.stringContaining(`schematic: ${SCHEMATIC}`),
    },
  ]);
  expect(it.sim.journal.changing).toEqual([]);

  await it.boot({ acknowledge: ['extensions-lost'] });
  expect(it.sim.journal.acceptedApplies).toHaveLength(1);
});

test.concurrent(
  'a control plane that a stopped run has installed holds up a bootstrap that would leave it out',
  async () => {
    const it = await lab({ times: { install: 3000 } });
    const [first, run] = [it.machine('cp1'), await it.start()];
    await until(async () => (await it.get('state/applied')).installing);
    await run.terminate();
    await it.sim.until(() => first.converged);

    it.spec.nodes = [];
    await it.addNode('cp1', { spec: { address: it.range.at(100) } });
    expect((await it.bootFailure()).problems).toMatchObject([
      { type: 'ClusterMismatch', next: expect.stringContaining(`declare it at ${first.address}`) },
    ]);
    expect([it.sim.journal.acceptedApplies.length, it.sim.journal.bootstraps]).toEqual([1, []]);
  },
);
