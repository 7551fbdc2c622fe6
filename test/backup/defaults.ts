import { existsSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { failureOf } from '../support/harness.js';
import { apply } from '../workflows/apply/support.js';
import { lab, scratch, service } from './shared.js';
import { backUp, backupsOf, calledOn, folderOf, offlineKey } from './support.js';

test.concurrent(
  'with no backup key a control plane reboots only after a snapshot, unless backup is false',
  async () => {
    const it = await lab({ running: true, spec: { roll: { allowDowntime: true } } });
    const needReboot = (value: string) =>
      it.pin('cp1', it.config('cp1', { patch: { machine: { env: { A: value } } } }));
    await needReboot('1');
    it.machine('cp1').setFaults({ snapshot: 'cut' });
    expect(await failureOf(apply(it))).toMatchObject({
      type: 'BackupFailed',
      message: expect.stringContaining('set backup: false'),
    });
    expect(it.sim.journal.changing).toEqual([]);

    it.machine('cp1').setFaults({ snapshot: undefined });
    it.sim.journal.clear();
    await apply(it);
    expect(it.sim.journal.calls.find((call) => call.changing || call.method === 'EtcdSnapshot')?.method).toBe(
      'EtcdSnapshot',
    );
    expect(await backupsOf(it, { check: 'latest' })).toMatchObject({
      location: folderOf(it),
      checked: { note: 'before the reboot of cp1' },
    });

    it.spec.backup = false;
    await needReboot('2');
    it.sim.journal.clear();
    await apply(it);
    expect([calledOn(it, 'EtcdSnapshot'), it.sim.journal.changing.length > 0]).toEqual([[], true]);
  },
);

test.concurrent('verify warns of backups on the disk of their only key, and the cluster is healthy', async () => {
  const it = await lab({ running: true });
  await apply(it);
  const verify = () => service.run('verifyCluster', it.spec);
  expect([(await verify()).backup, existsSync(folderOf(it))]).toEqual([undefined, false]);
  await backUp(it);
  expect(await verify()).toMatchObject({
    state: 'healthy',
    backup: { warning: expect.stringMatching(/their only key, in .* share a disk/) },
  });
  const { backup } = await backUp(it, { backup: { recipients: [offlineKey(scratch()).recipient] } });
  expect((await verify()).backup).toEqual({ newest: expect.objectContaining({ id: backup.id }) });
});
