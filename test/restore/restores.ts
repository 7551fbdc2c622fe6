import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { encrypt, recipientOf } from '../../src/adapters/backup/age.js';
import { backedUp, BRIEF, lab, ownService } from '../backup/shared.js';
import {
  addConfigMap,
  alter,
  backUp,
  backupsOf,
  calledOn,
  configMaps,
  folderOf,
  loseEtcd,
  planRestore,
  restore,
  startRestore,
} from '../backup/support.js';
import { failureOf } from '../support/harness.js';
import type { Lab } from '../support/lab.js';
import { apply } from '../workflows/apply/support.js';

const ALL = ['cp1', 'cp2', 'cp3'];

function expectRestored(it: Lab, uid: string, maps = ['before']): void {
  expect([it.sim.kubernetes().uid, configMaps(it)]).toEqual([uid, maps]);
  expect(it.sim.journal.acceptedBootstraps.filter(({ recover }) => !recover)).toEqual([]);
}

async function expectRefused(it: Lab, run: Promise<unknown>, type: string, message: RegExp): Promise<void> {
  expect(await failureOf(run)).toMatchObject({ type, message: expect.stringMatching(message) });
  expect(it.sim.journal.changing).toEqual([]);
}

test.concurrent(
  'one control plane recovers and the rest join empty, after what ran was saved, and kubelets restart',
  async () => {
    const { it, backup, uid } = await backedUp({ controlPlanes: 3, workers: 1 });
    await expectRefused(it, restore(it), 'RestoreFailed', /still has its quorum.*--replace-running/);
    let recordedFirst: unknown;
    it.sim.intercept({ method: 'Reset', times: 1, before: async () => void (recordedFirst = await it.ledger()) });

    const result = await restore(it, { replaceRunning: true });
    expect(result).toMatchObject({
      snapshot: backup,
      recoveredOn: 'cp1',
      wiped: ALL,
      kubeSystemUid: uid,
      kubeletsRestarted: ['w1'],
    });
    expect(result.warnings).toEqual([expect.stringContaining('Restart them')]);
    expect(recordedFirst).toMatchObject({
      formatVersion: 2,
      state: 'restoring',
      restore: { snapshot: backup.id, hash: backup.hash },
    });
    expectRestored(it, uid);
    expect(
      ['Reset', 'EtcdRecover', 'Bootstrap', 'ServiceRestart'].map((method) => calledOn(it, method).toSorted()),
    ).toEqual([ALL, ['cp1'], ['cp1'], ['w1']]);
    expect(it.machine('cp3').etcd.members.toSorted()).toEqual(ALL);
    expect(await it.ledger()).toMatchObject({
      formatVersion: 1,
      state: 'confirmed',
      generation: 1,
      kubeSystemUid: uid,
      restore: { stage: 'done' },
    });
    const { backups, checked } = await backupsOf(it, { check: 'latest' });
    expect([backups, checked?.id]).toMatchObject([
      [{ id: result.saved[0], kind: 'before-restore' }, { id: backup.id }],
      backup.id,
    ]);
  },
);

test.concurrent('what a restore replaced can be restored in its turn, on Talos 1.14 too', async () => {
  const { it, uid } = await backedUp({ version: '1.14' });
  const { saved } = await restore(it, { replaceRunning: true });
  await restore(it, { replaceRunning: true, snapshot: saved[0] });
  expectRestored(it, uid, ['before', 'after']);
  expect(it.sim.journal.calls.find(({ method }) => method === 'Reset')?.subject).toBe('EPHEMERAL');
});

test.concurrent(
  'a cut, altered or foreign backup, or one made under other secrets, is refused before any wipe',
  async () => {
    const [{ it, backup }, other] = await Promise.all([backedUp(), backedUp()]);
    const [snapshot, manifest] = ['snapshot.age', 'json'].map((ending) =>
      join(folderOf(it), `${backup.id}.${ending}`),
    ) as [string, string];
    const refused = (message: RegExp, request = {}) =>
      expectRefused(it, restore(it, { replaceRunning: true, ...request }), 'SnapshotInvalid', message);
    const forged: Uint8Array[] = [];
    const recipients = [await recipientOf((await it.get('state/backup-key')).identity)];
    for await (const chunk of encrypt([Buffer.alloc(backup.bytes)], { recipients })) forged.push(chunk);
    const cases: [string, (bytes: Buffer) => Buffer | string, RegExp][] = [
      [snapshot, (bytes) => bytes.subarray(0, -100), /has \d+ bytes, and had/],
      [snapshot, (bytes) => bytes.fill(0, 5000, 5010), /does not decrypt/],
      [snapshot, () => Buffer.concat(forged), /not an etcd snapshot/],
      [manifest, (bytes) => bytes.toString().replace(backup.hash, 'a'.repeat(64)), /manifest that was altered/],
      [manifest, (bytes) => bytes.subarray(0, 50), /is not JSON/],
      [manifest, (bytes) => bytes.toString().replace('"formatVersion": 1', '"formatVersion": 2'), /newer firstboot/],
      [
        manifest,
        () =>
          readFileSync(join(folderOf(other.it), `${other.backup.id}.json`), 'utf8').replace(other.backup.id, backup.id),
        /another cluster/,
      ],
    ];
    for (const [path, change, message] of cases) {
      const undo = alter(path, change);
      await refused(message);
      undo();
    }
    await refused(/does not exist/, { snapshot: other.backup.id });

    const secretboxEncryptionSecret = randomBytes(32).toString('base64');
    await it.pin('cp1', it.config('cp1', { patch: { cluster: { secretboxEncryptionSecret } } }));
    await refused(/made under other secrets .*secretboxEncryptionSecret/);
    expect((await it.ledger()).state).toBe('confirmed');
  },
);

test.concurrent(
  'a recovery that a reboot forgets is sent again, and up in between makes no plain bootstrap',
  async () => {
    const { it, uid } = await backedUp({ controlPlanes: 3 });
    await loseEtcd(it);
    expect((await failureOf(apply(it))).message).toMatch(/^ClusterLost.*firstboot restore/);
    const cp1 = it.machine('cp1');
    const forget = async (): Promise<void> => {
      cp1.reboot();
      await it.sim.until(() => cp1.etcd.state === 'preparing');
    };
    cp1.setFaults({ etcdHeld: true });
    const run = await startRestore(it);
    await it.sim.until(() => calledOn(it, 'Bootstrap').length === 1);
    await forget();
    await it.sim.until(() => calledOn(it, 'Bootstrap').length === 2);
    await run.cancel();
    await run.result().catch(() => {});
    await forget();
    cp1.setFaults({ etcdHeld: false });

    for (const start of [() => apply(it), () => it.boot()])
      expect(await failureOf(start())).toMatchObject({
        type: 'RestoreFailed',
        message: expect.stringContaining('unfinished restore'),
      });
    expect(await planRestore(it)).toMatchObject({ mode: 'continue', wipes: [], problems: [] });
    it.machine('cp3').giveUpJoining();
    it.sim.intercept({ method: 'Bootstrap', after: () => 'drop' });
    await restore(it);
    expectRestored(it, uid);
    expect([calledOn(it, 'Bootstrap'), calledOn(it, 'Reset'), calledOn(it, 'Reboot')]).toEqual([
      ['cp1', 'cp1', 'cp1'],
      [],
      ['cp3'],
    ]);
  },
);

test.concurrent(
  "a recovery that is accepted and then fails gives the service's reason, and the next restore wipes again",
  async () => {
    const { it, uid } = await backedUp();
    await loseEtcd(it);
    it.sim.intercept({ method: 'EtcdRecover', times: 1, before: () => ({ code: 'Unavailable', message: 'busy' }) });
    it.sim.intercept({ method: 'Bootstrap', times: 1, before: () => it.machine('cp1').damageUpload() });
    expect(await failureOf(restore(it))).toMatchObject({
      type: 'RestoreFailed',
      message: expect.stringMatching(
        /cp1 .* took the snapshot, and its etcd failed: the recovery from the snapshot failed/,
      ),
    });
    expect(await restore(it)).toMatchObject({
      wiped: ['cp1'],
      warnings: [expect.stringMatching(/cp1 .* cannot be saved/)],
    });
    expectRestored(it, uid);
  },
);

test.concurrent('a control plane that does not answer stops a restore, until it is declared gone', async () => {
  const { it, uid } = await backedUp({ controlPlanes: 3, boots: true });
  for (const name of ['cp2', 'cp3']) it.machine(name).powerOff();
  await it.sim.until(() => !it.machine('cp1').etcd.healthy);
  const timeouts = BRIEF;
  await expectRefused(it, restore(it, { spec: { timeouts } }), 'EtcdUnresolved', /cp2 .* cannot be read/);
  const spec = { timeouts, nodes: [it.node('cp1')] };
  await expectRefused(it, restore(it, { spec, gone: ['cp2'] }), 'EtcdUnresolved', /cp3 .*--gone/);

  const result = await restore(it, { spec, gone: ['cp2', it.node('cp3').address] });
  expect(result).toMatchObject({
    wiped: ['cp1'],
    saved: [expect.any(String)],
    warnings: [expect.stringMatching(/deleted: cp2, cp3/)],
  });
  expectRestored(it, uid);
  expect([(await it.ledger()).controlPlanes, (await it.get('state/applied')).members]).toMatchObject([
    [{ name: 'cp1' }],
    [{ name: 'cp1' }],
  ]);
});

test.concurrent(
  'a cluster that was erased and rebuilt empty keeps its backups, and comes back on blank machines',
  async () => {
    const { it, backup, uid } = await backedUp({
      controlPlanes: 3,
      workers: 1,
      spec: { backup: { keep: { last: 1, daily: 0, weekly: 0 } } },
    });
    const erase = async (): Promise<void> => {
      for (const machine of it.sim.machines) machine.wipe();
      await it.sim.until(() => it.sim.machines.every(({ stage }) => stage === 'maintenance'));
    };
    await erase();
    await it.service.run('retireBootstrap', { spec: it.spec, expectedGeneration: 1, reason: 'by mistake' }, it.id);
    await apply(it);
    expect((await backUp(it)).pruned).toEqual([]);
    await erase();
    it.sim.journal.clear();

    expect(await restore(it, { snapshot: backup.id })).toMatchObject({
      wiped: [],
      installed: [...ALL, 'w1'],
      saved: [],
    });
    expectRestored(it, uid);
    expect((await it.service.run('verifyCluster', { cluster: it.name })).state).toBe('healthy');
  },
);

test.concurrent('a worker that is Ready only in the snapshot is awaited, and the advice for it works', async () => {
  const { it, uid } = await backedUp({ workers: 1, boots: true, times: { nodeGrace: 600_000 } });
  it.machine('w1').powerOff();
  await loseEtcd(it);
  const failure = await failureOf(restore(it, { spec: { timeouts: { ...BRIEF, cni: '5s' } } }));
  expect(it.sim.kubernetes().node('w1').ready).toBe(true);
  expect(failure).toMatchObject({
    type: 'CniTimeout',
    message: expect.stringMatching(/for w1 to report to the restored Kubernetes.*Power it on.*firstboot up/s),
  });
  it.machine('w1').powerOn();
  await apply(it);
  expectRestored(it, uid);
});

test.concurrent('the only control plane is restored although its /var does not mount', async () => {
  const { it, uid } = await backedUp();
  const cp1 = it.machine('cp1');
  cp1.setFaults({ corruptVar: true });
  cp1.reboot();
  await it.sim.until(() => cp1.stage === 'booting');
  expect(await restore(it)).toMatchObject({ wiped: ['cp1'] });
  expectRestored(it, uid);
});

test.concurrent('a control plane that has only lost its config is not given up unasked', async () => {
  const { it, uid } = await backedUp();
  it.machine('cp1').loseConfig();
  await it.sim.until(() => it.machine('cp1').stage === 'maintenance');
  await expectRefused(it, restore(it), 'DiskHoldsData', /may be newer than the snapshot/);
  await restore(it, { replaceRunning: true });
  expectRestored(it, uid);
});

test.concurrent(
  'a backup from before a Kubernetes upgrade shows both versions, and offers the pins of its time',
  async () => {
    const { it, backup } = await backedUp({ boots: true });
    const before = structuredClone(it.spec.nodes);
    const then = backup.versions.kubernetes!;
    const now = then.replace(/\d+$/, (patch) => String(Number(patch) + 1));
    await it.pin('cp1', it.texts.get('cp1')!.replaceAll(then, now));
    const { warnings } = await planRestore(it, { replaceRunning: true });
    expect(warnings[0]).toMatch(
      new RegExp(`from Kubernetes ${then}, and the pins have ${now}.*backups --spec --snapshot ${backup.id}`),
    );
    expect((await backupsOf(it, { spec: backup.id })).spec).toMatchObject({ nodes: before });
  },
);

test.concurrent(
  'containers are saved and left for the user to wipe, and the restore goes on once they are empty',
  async () => {
    const { it, uid } = await backedUp({ nodes: { cp1: { machine: { platform: 'container' } } } });
    await expectRefused(
      it,
      restore(it, { replaceRunning: true }),
      'RestoreFailed',
      /cannot wipe cp1 .*Nothing was wiped.*delete \/var\/lib\/etcd/,
    );
    expect([(await it.ledger()).state, (await backupsOf(it)).backups.length]).toEqual(['confirmed', 2]);
    await loseEtcd(it);
    await restore(it);
    expectRestored(it, uid);
  },
);

test.concurrent('a reset that never happens is a bounded wait, after which up keeps the running cluster', async () => {
  const { it } = await backedUp();
  it.machine('cp1').setFaults({ dropsResets: true });
  const failure = await failureOf(restore(it, { replaceRunning: true, spec: { timeouts: { converge: '3s' } } }));
  expect(failure.message).toMatch(/^RestoreFailed: Waited .* cp1 .* is a healthy etcd member/);
  await apply(it);
  expect([await it.ledger(), configMaps(it)]).toMatchObject([
    { formatVersion: 1, state: 'confirmed' },
    ['before', 'after'],
  ]);
});

test.concurrent('a workflow reset to before the wipe does not wipe the cluster that was restored', async () => {
  const { it, uid } = await backedUp();
  const run = await startRestore(it, { replaceRunning: true });
  await run.result();
  addConfigMap(it, 'since');
  it.sim.journal.clear();
  const events = (await run.fetchHistory()).events ?? [];
  const wipe = events.findIndex(
    (event) => event.activityTaskScheduledEventAttributes?.activityType?.name === 'emptyControlPlanes',
  );
  const { client } = it.service;
  await client.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: it.id },
    workflowTaskFinishEventId: events[wipe]?.activityTaskScheduledEventAttributes?.workflowTaskCompletedEventId ?? null,
    requestId: it.name,
  });
  await client.workflow
    .getHandle(it.id)
    .result()
    .catch(() => {});
  expect([calledOn(it, 'Reset'), calledOn(it, 'Bootstrap')]).toEqual([[], []]);
  expectRestored(it, uid, ['before', 'since']);
});

test.concurrent('a worker that is killed at the recovery call leads to the same recovery', async () => {
  const { it, uid } = await backedUp({ spec: { timeouts: { bootstrapResend: '2s' } } }, await ownService());
  await loseEtcd(it);
  it.sim.intercept({
    method: 'Bootstrap',
    times: 1,
    before: () => it.service.replaceWorker().then(() => 'drop' as const),
  });
  await restore(it);
  expectRestored(it, uid);
  expect(calledOn(it, 'Bootstrap')).toEqual(['cp1']);
});

test.concurrent('input that is not a restore is refused, and names the field', async () => {
  const it = await lab();
  await expectRefused(
    it,
    restore(it, { snapshot: '../other/20200101T000000Z-00000000' }),
    'InvalidSpec',
    /snapshot must be latest/,
  );
  await expectRefused(it, restore(it), 'SnapshotInvalid', /holds no good backup/);
});

test.concurrent('etcd data that gives no snapshot is not wiped until it is given up', async () => {
  const { it } = await backedUp({ controlPlanes: 3 });
  for (const name of ['cp2', 'cp3']) it.machine(name).wipeEtcd();
  it.sim.intercept({ method: 'EtcdStatus', before: () => ({ code: 'Unavailable', message: 'no leader' }) });
  await it.sim.until(() => ['cp2', 'cp3'].every((name) => it.machine(name).converged));
  it.sim.journal.clear();
  await expectRefused(it, restore(it), 'DiskHoldsData', /cp1 .* cannot be saved.*talosctl cp.*--replace-running/);
  expect((await planRestore(it, { replaceRunning: true })).problems).toEqual([]);
});
