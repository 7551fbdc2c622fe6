import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { backupListLines } from '../../src/cli/terminal/backup-view.js';
import { failureOf } from '../support/harness.js';
import { apply } from '../workflows/apply/support.js';
import { backedUp, service } from './shared.js';
import { backUp, backupCheck, backupsOf, configMaps, folderOf, loseEtcd, planRestore, restore } from './support.js';

const ONE = { backup: { keep: { last: 1, daily: 0, weekly: 0 } } };

test.concurrent("latest is of the ledger's life, whether another's backups are older or newer", async () => {
  const { it, backup: first, uid } = await backedUp({ spec: ONE });
  await loseEtcd(it);
  await service.run('retireBootstrap', { spec: it.spec, expectedGeneration: 1, reason: 'by mistake' }, it.id);
  await apply(it);
  expect(await failureOf(restore(it, { replaceRunning: true }))).toMatchObject({
    type: 'SnapshotInvalid',
    message: expect.stringContaining(`${first.id} is of another life`),
  });
  expect(await backupCheck(it)).toMatchObject({
    outcome: 'fail',
    findings: [{ message: expect.stringContaining("no good backup of the cluster's life") }],
  });

  const { backup: empty } = await backUp(it);
  await restore(it, { snapshot: first.id, replaceRunning: true });
  const list = await backupsOf(it, { check: 'latest' });
  expect([list.checked?.id, (await backupCheck(it)).backup?.newest?.id]).toEqual([first.id, first.id]);
  const rowOf = (id: string) =>
    backupListLines(list)
      .map((line) => JSON.stringify(line))
      .find((it) => it.startsWith(`["${id}`));
  expect([rowOf(first.id), rowOf(empty.id)]).toEqual([
    expect.stringContaining('this'),
    expect.stringContaining(`other (${empty.kubeSystemUid?.slice(0, 8)})`),
  ]);

  await loseEtcd(it);
  expect((await failureOf(apply(it))).message).toMatch(/^ClusterLost.*firstboot restore --snapshot latest/);
  await restore(it);
  expect([it.sim.kubernetes().uid, configMaps(it)]).toEqual([uid, ['before']]);
});

test.concurrent('latest is not guessed from a ledger that is out of date, or that names no life', async () => {
  const { it } = await backedUp();
  const { version: _, ...exported } = await it.ledger();
  await loseEtcd(it);
  await service.run('retireBootstrap', { spec: it.spec, expectedGeneration: 1, reason: 'a trial' }, it.id);
  await apply(it);
  await backUp(it);
  const refusal = async () => (await failureOf(backupsOf(it, { spec: 'latest' }))).message;
  await it.put(it.ledgerPath, exported);
  expect(await refusal()).toContain('a later life of this cluster than the ledger knows');
  await it.put(it.ledgerPath, { ...exported, kubeSystemUid: undefined });
  expect(await refusal()).toContain('several lives');
});

test.concurrent('a backup dated in the future is not latest, takes no place in keep, and fails verify', async () => {
  const { it, backup } = await backedUp({ spec: ONE });
  const path = (name: string) => join(folderOf(it), name);
  const id = `29990101T000000Z-${backup.id.slice(-8)}`;
  const manifest = JSON.parse(readFileSync(path(`${backup.id}.json`), 'utf8'));
  writeFileSync(path(`${id}.json`), JSON.stringify({ ...manifest, id, takenAt: '2999-01-01T00:00:00.000Z' }));
  renameSync(path(`${backup.id}.snapshot.age`), path(`${id}.snapshot.age`));
  rmSync(path(`${backup.id}.json`));

  const two = { backup: { keep: { ...ONE.backup.keep, last: 2 } } };
  await backUp(it, two);
  const { backup: newest, pruned } = await backUp(it, two);
  expect(pruned).toEqual([]);
  expect(await planRestore(it)).toMatchObject({
    snapshot: { id: newest.id },
    warnings: expect.arrayContaining([expect.stringMatching(`${id} is dated .* in the future`)]),
  });
  expect(await backupCheck(it)).toMatchObject({
    outcome: 'fail',
    findings: [{ message: expect.stringMatching(`${id} .* in the future`) }],
    backup: { newest: { id: newest.id } },
  });
});

test.concurrent('a backup that ends after a restore has chosen its snapshot does not prune it', async () => {
  const { it, backup, uid } = await backedUp({ spec: ONE });
  let pruned: string[] | undefined;
  // The restore's first snapshot is its copy of what runs, which comes before the ledger says `restoring`.
  it.sim.intercept({ method: 'EtcdSnapshot', times: 1, before: async () => void ({ pruned } = await backUp(it)) });
  await restore(it, { snapshot: backup.id, replaceRunning: true });
  expect([pruned, it.sim.kubernetes().uid, configMaps(it)]).toEqual([[], uid, ['before']]);
});
