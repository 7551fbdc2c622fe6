import { expect, test } from '@jest/globals';
import { harness } from '../support/harness.js';
import { type Site, sites } from './site.js';

const newSite = sites();
const { service } = harness();

const sentTo = ({ sim }: Site): string[] =>
  sim.journal.acceptedApplies
    .filter(({ dryRun }) => !dryRun)
    .map(({ machine }) => machine)
    .sort();
const addressesOf = ({ nodes }: Site): string[] => nodes.map(({ address }) => address).sort();
const lockOf = ({ cli }: Site) => JSON.parse(cli.read('cluster.lock.json'));

test.concurrent(
  'up adds a node to a grown file, rolls a changed one that plan has left unpinned, keeps the schedules current, and stops at a staged node',
  async () => {
    const site = await newSite({ workers: 1, env: service.env });
    const { cli, sim } = site;
    await site.up();
    expect((await cli.run(['schedule', '--every', '1d'])).code).toBe(0);

    sim.journal.clear();
    await site.addWorker('w2');
    expect(await site.up()).toMatchObject({
      bootstrap: 'already',
      nodes: [{ action: 'unchanged' }, { action: 'unchanged' }, { action: 'applied' }],
    });
    expect(sim.journal.changing.map(({ machine }) => machine)).toEqual([site.address('w2')]);

    sim.journal.clear();
    site.fields.patches = { worker: [{ machine: { sysctls: { 'vm.swappiness': '17' } } }] };
    site.save();
    const pins = async () => [
      cli.read('cluster.lock.json'),
      await service.store.read({ mount: 'secret', key: `talos/${site.name}/nodes/w1` }),
    ];
    const scheduled = await pins();
    expect(await cli.run(['plan'])).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('Changes on w1, w2:\n  machine.sysctls\n'),
      stderr: expect.stringContaining('Stored 2 drafts for this plan'),
    });
    expect(await pins()).toEqual(scheduled);

    const asking = cli.startOnTerminal(['up']);
    await asking.shows(/update 2 nodes, with 0 reboots[^]*Go ahead/);
    const cp1 = sim.machine(site.address('cp1'));
    const pinned = cp1.config!;
    cp1.editConfig(() => `${pinned}\n# edited by hand\n`);
    asking.type('y\n');
    expect(await asking.ended).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('no longer as the plan showed'),
    });
    cp1.editConfig(() => pinned);

    const changed = await cli.run(['up', 'cluster.lock.json', '--yes']);
    expect(changed).toMatchObject({ code: 0, stdout: expect.stringContaining('Updated w1, w2.') });
    expect(changed.stderr).toMatch(/update, no reboot[^]*Changes on w1, w2:\n {2}machine\.sysctls\n/);
    expect(sentTo(site)).toEqual([site.address('w1'), site.address('w2')]);
    const { action } = await service.client.schedule.getHandle(`verify/${site.name}`).describe();
    expect(action.args).toEqual([{ cluster: site.name }]);
    await cli.run(['schedule', '--delete']);

    Object.assign(site.nodes[1]!, { mode: 'staged', patches: [{ machine: { sysctls: { 'vm.swappiness': '18' } } }] });
    site.save();
    const staged = await cli.run(['up', '--yes']);
    expect(staged).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('w1 will run the new config only after a reboot'),
    });
    expect(staged.stderr).not.toContain('ConfigDrift');
  },
  600_000,
);

test.concurrent(
  'a sixth node changes only peer lists, and an interrupted rotation resumes with the same key, all with no reboot',
  async () => {
    const site = await newSite({
      controlPlanes: 3,
      workers: 2,
      env: service.env,
      file: { mesh: { type: 'wireguard' }, roll: { workerBatch: 3 } },
    });
    const { cli, sim } = site;
    await site.up();
    const five = site.nodes.map(({ address }) => sim.machine(address));
    const boots = five.map(({ bootId }) => bootId);
    const meshOf = (): { publicKey: string }[] => lockOf(site).nodes.map(({ mesh }: { mesh: unknown }) => mesh);
    const before = meshOf();

    await site.addWorker('w3');
    const grown = await cli.run(['up', '--yes']);
    expect(grown).toMatchObject({
      code: 0,
      stderr: expect.stringContaining(
        'Changes on cp1, cp2, cp3, w1, w2:\n  WireguardConfig/wg0.peers\n  mesh peers to add: w3\n\n',
      ),
    });
    expect(meshOf().slice(0, 5)).toEqual(before);

    sim.journal.clear();
    let letThrough = (): void => {};
    const held = new Promise<void>((resolve) => (letThrough = resolve));
    sim.intercept({
      method: 'ApplyConfiguration',
      machine: site.address('cp2'),
      when: ({ dryRun }) => !dryRun,
      before: () => held,
    });
    const first = cli.start(['mesh', 'rotate', 'w1', '--yes']);
    await sim.until(() => sentTo(site).length > 0);
    await first.signal('SIGKILL');
    letThrough();
    const { publicKey } = meshOf()[3]!;
    expect(publicKey).not.toBe(before[3]!.publicKey);

    const second = await cli.run(['mesh', 'rotate', 'w1', '--yes', '--json']);
    expect(second.json()).toMatchObject({ publicKey, resumed: true, finished: true });
    expect([...new Set(sentTo(site))]).toEqual(addressesOf(site));
    expect(sim.machine(site.address('cp3')).config).toContain(publicKey);
    expect(five.map(({ bootId }) => bootId)).toEqual(boots);
    expect((await cli.run(['verify'])).code).toBe(0);
  },
  600_000,
);
