// A user whose store is not the one that the cluster was built with.
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { offlineKey } from '../backup/support.js';
import { scratchFolders } from '../support/folders.js';
import { sites } from './site.js';

const newSite = sites();
const scratch = scratchFolders();

test('plan makes no keys for machines that have others, and an import leaves the lock file current', async () => {
  const site = await newSite();
  const { cli } = site;
  await site.up();
  site.fields['patches'] = [{ machine: { sysctls: { 'vm.swappiness': '7' } } }];
  site.save();
  await site.up();
  const key = offlineKey(scratch());
  expect((await cli.run(['store', 'export', 'keys.age', '--recipient', key.recipient])).code).toBe(0);
  const lock = cli.read('cluster.lock.json');

  const laptop = { env: { FIRSTBOOT_HOME: scratch() } };
  const advised = { code: 1, stderr: expect.stringContaining('firstboot store import') };
  expect(await cli.run(['plan'], laptop)).toMatchObject(advised);
  rmSync(join(cli.folder, 'cluster.lock.json'));
  expect(await cli.run(['plan'], laptop)).toMatchObject(advised);
  expect(existsSync(join(laptop.env.FIRSTBOOT_HOME, 'store/secret/talos', site.name))).toBe(false);

  cli.write('cluster.lock.json', lock);
  expect(await cli.run(['store', 'import', 'keys.age', '--identity', key.file], laptop)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('firstboot schedule'),
  });
  expect([(await cli.run(['prepare', '--check'], laptop)).code, (await cli.run(['plan'], laptop)).code]).toEqual([
    0, 0,
  ]);
});
