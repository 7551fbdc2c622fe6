import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { sites } from '../cli/site.js';

const site = sites();

test.concurrent(
  'after firstboot rotate the file is as true as before, also in a checkout with the old lock file',
  async () => {
    const { cli, ...it } = await site({ workers: 1, file: { roll: { allowDowntime: true } } });
    const name = it.name;
    expect((await cli.run(['up', '--yes'])).code).toBe(0);
    const oldLock = cli.read('cluster.lock.json');
    expect(await cli.run(['rotate'])).toMatchObject({ code: 1, stderr: expect.stringContaining(`--confirm ${name}`) });
    const file = cli.read('cluster.yaml');
    cli.write('cluster.yaml', file.replace('allowDowntime: true', 'allowDowntime: false'));
    expect(await cli.run(['reboot', '--yes'])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/InvalidSpec.*another roll block/),
    });
    cli.write('cluster.yaml', file);
    const rotated = await cli.run(['rotate', '--confirm', name, '--output', 'new.yaml']);
    expect(rotated).toMatchObject({ code: 0, stdout: expect.stringContaining('Each export of the store is stale') });
    expect(parse(cli.read('new.yaml')).trustdinfo.token).toBe(
      parse((await cli.run(['config', 'w1', '--secrets'])).stdout.split('---')[0]).machine.token,
    );

    const newLock = cli.read('cluster.lock.json');
    expect(newLock).not.toBe(oldLock);
    expect((await cli.run(['verify'])).code).toBe(0);
    it.sim.journal.clear();
    for (const lock of [newLock, oldLock]) {
      cli.write('cluster.lock.json', lock);
      expect((await cli.run(['up', '--yes'])).code).toBe(0);
      expect([it.sim.journal.changing, cli.read('cluster.lock.json')]).toEqual([[], newLock]);
    }
  },
);
