import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { newIdentity, recipientOf } from '../src/adapters/backup/age.js';
import { ensureProgram } from '../src/adapters/programs/ensure.js';
import { backUp, loseEtcd, restore } from '../test/backup/support.js';
import type { Lab } from '../test/support/lab.js';
import type { Figures, Stack } from './stack.js';
import { residentMb, usageOf } from './usage.js';

const MIB = 2 ** 20;
const LOOK_MS = 50;

/** What a person would do by hand, onto the same disk. */
async function byHand({ folder }: Stack, lab: Lab, recipient: string): Promise<number> {
  const [talosconfig, plain, encrypted] = ['talosconfig', 'etcd.db', 'etcd.db.age'].map((name) =>
    join(folder, name),
  ) as [string, string, string];
  const { address } = lab.node('cp1');
  const age = await ensureProgram('age');
  writeFileSync(talosconfig, lab.configs.talosconfig);
  const began = performance.now();
  await execa('talosctl', ['--talosconfig', talosconfig, '-e', address, '-n', address, 'etcd', 'snapshot', plain]);
  await execa(age, ['--recipient', recipient, '--output', encrypted, plain]);
  const seconds = (performance.now() - began) / 1000;
  for (const path of [plain, encrypted]) rmSync(path);
  return seconds;
}

/** The time of `work`, how far the worker's memory rises in it, and the longest silence of any of its activities. */
async function watched(name: string, lab: Lab, workflowId: string, work: () => Promise<unknown>): Promise<Figures> {
  const { worker, client } = lab.service;
  const [began, cpu, idleMb] = [performance.now(), usageOf(worker.pid), residentMb(worker.pid)];
  let [peakMb, silentMs, endedAt] = [idleMb, 0, 0];
  const working = work().finally(() => (endedAt = performance.now()));
  working.catch(() => {});
  for (let look = 0; !endedAt; look += 1) {
    peakMb = Math.max(peakMb, residentMb(worker.pid));
    const described = look % 20 === 10 ? await client.workflow.getHandle(workflowId).describe() : undefined;
    for (const { lastHeartbeatTime, lastStartedTime, attempt } of described?.raw.pendingActivities ?? []) {
      if ((attempt ?? 1) > 1) throw new Error(`An activity of the ${name} was retried.`);
      const last = lastHeartbeatTime ?? lastStartedTime;
      if (last) silentMs = Math.max(silentMs, Date.now() - Number(last.seconds) * 1000 - (last.nanos ?? 0) / 1e6);
    }
    await sleep(LOOK_MS);
  }
  await working;
  return {
    [`${name} s`]: (endedAt - began) / 1000,
    [`${name}, worker CPU s`]: usageOf(worker.pid, cpu).cpuSeconds,
    [`${name}, MB added to the worker`]: peakMb - idleMb,
    [`${name}, longest time without a heartbeat s`]: silentMs / 1000,
  };
}

/** A snapshot of that many MiB, against `talosctl etcd snapshot` and then `age`; and its restore. */
export async function backup(stack: Stack, mebibytes: number): Promise<Figures> {
  const recipient = await recipientOf(await newIdentity());
  const lab = await stack.lab(3, { running: true, times: {}, spec: { backup: { recipients: [recipient] } } });
  // A first backup loads the workflow's code, which is not what a snapshot's size costs.
  await lab.boot();
  await backUp(lab);
  lab.sim.etcd(lab.node('cp1').address).dbSize = mebibytes * MIB;
  const baseline = await byHand(stack, lab, recipient);
  const taken = await watched('backup', lab, 'backup', () => stack.service.run('backupCluster', lab.spec, 'backup'));
  await loseEtcd(lab);
  return {
    'talosctl, then age s': baseline,
    'backup over talosctl and age': taken['backup s']! / baseline,
    ...taken,
    ...(await watched('restore', lab, lab.id, () => restore(lab))),
  };
}
