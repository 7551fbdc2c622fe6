import { expect, jest, test } from '@jest/globals';
import { harness } from '../support/harness.js';
import { sites } from './site.js';

jest.setTimeout(600_000);
const newSite = sites();
const { service } = harness(async () => ({ workerEnv: { FIRSTBOOT_REQUIRE_PREPARED: 'true' } }));

test('new versions in the file are planned, and their upgrade is paused and continued', async () => {
  const site = await newSite({ env: service.env, workers: 1, file: { roll: { allowDowntime: true, soak: '1s' } } });
  const { cli, name, sim } = site;
  await site.up();
  expect(await cli.run(['continue'])).toMatchObject({ stderr: expect.stringContaining('No roll or upgrade') });
  Object.assign(site.fields, { talosVersion: 'v1.12.9', kubernetesVersion: 'v1.35.2' });
  site.save();
  expect(await cli.run(['plan', '--markdown'])).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/Talos v1.12.6 to v1.12.9[^]*v1.34.3 to v1.35.2[^]*2 reboots/),
  });

  sim.intercept({ method: 'Upgrade', times: 1, before: () => cli.run(['pause']).then(() => {}) });
  const up = cli.run(['up', '--yes']);
  await service.statusWhen(`cluster/${name}`, ({ phase }) => phase === 'paused');
  expect((await cli.run(['status'])).stdout).toContain(`firstboot continue ${name}`);
  expect(sim.journal.eventsOf('upgrade-installed')).toHaveLength(1);
  expect((await cli.run(['continue'])).code).toBe(0);
  expect(await up).toMatchObject({ code: 0, stdout: expect.stringContaining('Upgraded cp1, w1.') });
  expect([(await cli.run(['verify'])).code, (await cli.run(['plan'])).code]).toEqual([0, 0]);
});
