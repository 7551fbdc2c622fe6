import { expect, test } from '@jest/globals';
import { watching } from '../leaks/watched.js';
import { adopted } from '../workflows/verify/support.js';
import { addConfigMap } from './support.js';

const watch = watching();

test("a backup and a restore under the worker's policy show neither a key nor what etcd holds", async () => {
  const it = await watch(() => ({ running: true, spec: { backup: {} } }));
  const { lab, secrets } = it;
  await adopted(lab);
  addConfigMap(lab, secrets.mark("etcd's content"));
  expect(await it.run('backupCluster')).toMatchObject({ backup: { kind: 'good' } });
  const key = await lab.get('state/backup-key');
  secrets.mark('the backup key', key.identity.replace('AGE-SECRET-KEY-', ''));
  lab.machine('cp1').setFaults({ snapshot: 'corrupt' });
  expect(await it.run('backupCluster')).toMatchObject({ type: 'BackupFailed' });
  lab.machine('cp1').setFaults({ snapshot: undefined });
  expect(await it.run('restoreCluster', { spec: lab.spec, snapshot: 'latest', replaceRunning: true })).toMatchObject({
    healthy: true,
  });

  expect(await it.leaks()).toEqual([]);
}, 600_000);
