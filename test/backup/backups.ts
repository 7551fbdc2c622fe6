import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { newIdentity } from '../../src/adapters/backup/age.js';
import { sha256 } from '../../src/adapters/digest.js';
import { deleteSchedules, scheduleCluster, updateSchedules } from '../../src/adapters/temporal/schedules.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { failureOf } from '../support/harness.js';
import { until } from '../support/until.js';
import { backedUp, BRIEF, lab, scratch, service } from './shared.js';
import {
  addConfigMap,
  alter,
  backUp,
  backupCheck,
  backupsOf,
  calledOn,
  filesOf,
  folderOf,
  offlineKey,
} from './support.js';
import { recordPrepared } from '../../src/adapters/store/prepared.js';

test.concurrent(
  'a backup opens with plain age and an offline key, and nothing of it is on disk in the clear',
  async () => {
    const key = offlineKey(scratch());
    const it = await lab({ running: true, spec: { backup: { recipients: [key.recipient] } } });
    addConfigMap(it, 'plain-to-see');
    const { backup, location } = await backUp(it);
    expect([location, filesOf(it)]).toEqual([folderOf(it), [`${backup.id}.json`, `${backup.id}.snapshot.age`]]);
    expect(backup).toMatchObject({
      kind: 'good',
      node: 'cp1',
      versions: { etcd: '3.6.0', kubernetes: expect.any(String) },
    });
    const path = join(location, `${backup.id}.snapshot.age`);
    const snapshot = execFileSync('age', ['--decrypt', '--identity', key.file, path], { maxBuffer: 2 ** 28 });
    expect([snapshot.includes('plain-to-see'), sha256(snapshot.subarray(0, -32))]).toEqual([true, backup.hash]);
    for (const name of filesOf(it)) {
      expect(readFileSync(join(location, name)).includes('plain-to-see')).toBe(false);
      expect(statSync(join(location, name)).mode & 0o777).toBe(0o600);
    }
    expect(it.sim.journal.changing).toEqual([]);
    expect(await backupsOf(it, { check: 'latest' })).toMatchObject({
      checked: backup,
      backups: [{ ...backup, state: 'whole' }],
    });

    const { version: _, ...own } = await it.get('state/backup-key');
    await it.put('state/backup-key', { ...own, identity: await newIdentity() });
    expect(await failureOf(backupsOf(it, { check: 'latest' }))).toMatchObject({
      type: 'BackupFailed',
      message: expect.stringContaining('holds another key'),
    });
  },
);

test.concurrent(
  'a snapshot that is cut short or has a wrong hash is never stored, and another control plane is tried',
  async () => {
    const it = await lab({ controlPlanes: 3, running: true });
    const [cp1, cp2, cp3] = it.sim.machines;
    cp2!.setFaults({ snapshot: 'cut' });
    cp3!.setFaults({ snapshot: 'corrupt' });
    const { backup, warnings } = await backUp(it);
    expect([backup.node, warnings]).toEqual([
      'cp1',
      [expect.stringMatching(/cp2 .*cut short/), expect.stringMatching(/cp3 .*hash/)],
    ]);

    cp1!.setFaults({ snapshot: 'cut' });
    expect((await failureOf(backUp(it, { backup: { keep: { last: 1 } } }))).type).toBe('BackupFailed');
    expect(filesOf(it)).toEqual([`${backup.id}.json`, `${backup.id}.snapshot.age`]);
  },
);

test.concurrent(
  'a member without quorum gives only a marked last resort, which is kept once and is never latest',
  async () => {
    const { it, backup } = await backedUp({ controlPlanes: 3, spec: { timeouts: BRIEF } });
    it.machine('cp1').setFaults({ etcdCutOff: true });
    expect((await backUp(it)).backup.node).not.toBe('cp1');
    expect(calledOn(it, 'EtcdSnapshot')).not.toContain('cp1');

    for (const name of ['cp2', 'cp3']) it.machine(name).powerOff();
    for (const _ of [1, 2])
      expect((await failureOf(backUp(it))).message).toMatch(/cp1 .* has no etcd leader.* last resort/);
    const { backups, checked } = await backupsOf(it, { check: 'latest' });
    expect(backups).toMatchObject([{ kind: 'last-resort', node: 'cp1' }, { kind: 'good' }, { id: backup.id }]);
    expect(checked?.id).toBe(backups[1]?.id);
  },
);

test.concurrent(
  'while backups fail none is pruned and verify says why, and a good one prunes only its own cluster',
  async () => {
    const { it, backup: first } = await backedUp();
    const folder = folderOf(it);
    const manifest = JSON.parse(readFileSync(join(folder, `${first.id}.json`), 'utf8'));
    const stranger = '20200101T000000Z-00000000';
    const others = {
      [`${stranger}.json`]: JSON.stringify({ ...manifest, id: stranger, idHash: 'f'.repeat(64) }),
      [`${stranger}.snapshot.age`]: 'x',
      'notes.txt': 'mine',
    };
    const abandoned = `20200101T000000Z-${first.id.slice(-8)}.snapshot.age`;
    for (const [name, text] of Object.entries({ ...others, [abandoned]: 'x', [`${abandoned}.part`]: 'x' }))
      writeFileSync(join(folder, name), text);
    expect((await backupsOf(it)).backups).toMatchObject([
      { id: first.id, state: 'whole' },
      { id: stranger, state: 'foreign' },
    ]);
    expect(await backupCheck(it)).toMatchObject({ outcome: 'pass', backup: { newest: { id: first.id } } });

    const backup = { every: '1s', keep: { last: 1, daily: 0, weekly: 0 } };
    it.machine('cp1').setFaults({ snapshot: 'corrupt' });
    await failureOf(backUp(it, { backup }));
    await until(() => Date.now() - Date.parse(first.takenAt) > 2000);
    expect(await backupCheck(it, { backup })).toMatchObject({
      outcome: 'fail',
      findings: [{ message: expect.stringMatching(/old, and one is due every 1s. The last attempt failed: .*hash/) }],
    });
    expect(filesOf(it)).toContain(`${first.id}.snapshot.age`);

    it.machine('cp1').setFaults({ snapshot: undefined });
    const { backup: second, pruned } = await backUp(it, { backup });
    expect(pruned).toEqual([first.id]);
    expect(filesOf(it)).toEqual([...Object.keys(others), `${second.id}.json`, `${second.id}.snapshot.age`].toSorted());

    alter(join(folder, `${second.id}.snapshot.age`), (bytes) => bytes.subarray(1));
    expect(await backupCheck(it)).toMatchObject({
      outcome: 'fail',
      findings: [{ message: expect.stringContaining('no good backup') }],
    });
    rmSync(folder, { recursive: true });
    writeFileSync(folder, '');
    expect(await backupCheck(it)).toMatchObject({ outcome: 'unknown' });
  },
);

test.concurrent('a plan that reboots a control plane takes a snapshot first, and stops if it cannot', async () => {
  const { it } = await backedUp({ spec: { roll: { allowDowntime: true } } });
  const apply = () =>
    service.client.workflow.execute('applyCluster', {
      taskQueue: service.taskQueue,
      workflowId: it.id,
      args: [it.spec, { yes: true }],
    });
  const kinds = async (changes = {}) =>
    (await service.run('planCluster', { ...it.spec, ...changes })).steps.map(({ kind }: { kind: string }) => kind);
  await it.pin('cp1', it.config('cp1', { patch: { machine: { sysctls: { 'vm.swappiness': '7' } } } }));
  expect(await kinds()).not.toContain('snapshot');
  await it.pin('cp1', it.config('cp1', { patch: { machine: { env: { A: 'b' } } } }));
  expect([(await kinds()).slice(0, 2), (await kinds({ backup: false }))[0]]).toEqual([
    ['snapshot', 'update'],
    'update',
  ]);

  it.machine('cp1').setFaults({ snapshot: 'cut' });
  expect((await failureOf(apply())).type).toBe('BackupFailed');
  expect(it.sim.journal.changing).toEqual([]);
  it.machine('cp1').setFaults({ snapshot: undefined });
  it.sim.journal.clear();
  await apply();
  const calls = it.sim.journal.calls.filter((call) => call.changing || call.method === 'EtcdSnapshot');
  expect(calls[0]?.method).toBe('EtcdSnapshot');
  expect((await backupsOf(it)).backups[0]).toMatchObject({ note: 'before the reboot of cp1' });
});

test.concurrent('the schedule backup/<name> follows the backup block, also before that has been applied', async () => {
  const it = await lab({ running: true });
  await it.boot();
  const { client, taskQueue } = service;
  const to = scratch();
  const spec = parseSpec({ ...it.spec, backup: { to, every: '6h' } });
  await recordPrepared(service.store, spec);
  const backupOf = (changes: { id: string }[]) => changes.find(({ id }) => id === `backup/${it.name}`);
  try {
    expect(backupOf(await scheduleCluster(client, { spec, applied: true }, taskQueue, 600_000))).toMatchObject({
      action: 'created',
      everyMs: 6 * 3_600_000,
    });
    await until(async () => (await backupsOf(it, {}, { backup: spec.backup })).backups.length > 0);
    expect(
      backupOf(await updateSchedules(client, parseSpec({ ...it.spec, backup: { every: '2h' } }), taskQueue)),
    ).toMatchObject({ action: 'updated', everyMs: 2 * 3_600_000 });
    expect(backupOf(await updateSchedules(client, parseSpec(it.spec), taskQueue))).toMatchObject({
      action: 'deleted',
    });
  } finally {
    await deleteSchedules(client, it.spec);
  }
});
