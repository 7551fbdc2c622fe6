import { expect, jest, test } from '@jest/globals';
import { sites } from '../cli/site.js';
import { harness } from '../support/harness.js';

jest.setTimeout(600_000);

const newSite = sites();
const { service } = harness();

test('the three commands show what they erase, ask for the name, and keep the mesh and the lock file current', async () => {
  const site = await newSite({ controlPlanes: 3, workers: 1, env: service.env, file: { mesh: { type: 'wireguard' } } });
  const { cli, sim, name } = site;
  await site.up();
  const w1 = sim.machine(site.address('w1'));
  w1.setDisks([{ name: 'sda' }, { name: 'sdb', holds: { filesystem: 'xfs' } }]);
  sim.kubernetes().addPod({ name: 'db', node: 'w1', volumes: ['local'] });
  sim.journal.clear();
  const lock = cli.read('cluster.lock.json');

  site.nodes.pop();
  site.save();
  expect(await cli.run(['remove', 'w1'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`--confirm ${name}`),
  });
  expect(await cli.run(['destroy', '--confirm', 'prod'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("not the cluster's name"),
  });
  const asking = cli.startOnTerminal(['remove', 'w1']);
  await asking.shows(
    /its config and \/var on \/dev\/sda[^]*claim default\/db-0[^]*--wipe-disk \/dev\/sdb[^]*Type the cluster's name/,
  );
  asking.type('yes\n');
  expect((await asking.ended).code).toBe(1);
  expect([sim.journal.changing, cli.read('cluster.lock.json')]).toEqual([[], lock]);

  const removed = await cli.run(['remove', 'w1', '--confirm', name]);
  expect(removed).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Updated the mesh peers of cp1, cp2, cp3.'),
  });
  expect([w1.stage, sim.machine(site.address('cp2')).config?.includes(w1.address)]).toEqual(['maintenance', false]);
  expect((await cli.run(['plan'])).code).toBe(0);

  // The endpoint is cp1's address, so Kubernetes is out of reach while that is replaced.
  const replaced = await cli.run(['replace', 'cp1', '--confirm', name, '--json']);
  expect([replaced.code, replaced.json()]).toEqual([0, expect.objectContaining({ healthy: true })]);
  expect((await cli.run(['verify'])).code).toBe(0);

  expect(await cli.run(['destroy', '--confirm', name])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('3 machines erased'),
  });
  expect(await site.up()).toMatchObject({ bootstrap: 'performed' });
});
