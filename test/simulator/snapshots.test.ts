import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { sha256 } from '../../src/simulator/digest.js';
import { scratchFolders } from '../support/folders.js';
import { failsWith, startLab, type Lab } from './lab.js';
import { expectSameRequest, talos, to, valueOf } from './port.js';

const scratch = scratchFolders();
const MIB = 2 ** 20;

async function gather(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  const all: Buffer[] = [];
  for await (const chunk of chunks) all.push(chunk);
  return Buffer.concat(all);
}

async function snapshotOf(lab: Lab, n = 1): Promise<Buffer> {
  const result = await talos.snapshot(to(lab, n), gather);
  if (result.outcome !== 'whole') throw new Error(result.reason);
  return result.value;
}

const addConfigMap = ({ sim }: Lab, name: string) =>
  sim.kubernetes().put({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } }, 'default');
const configMaps = ({ sim }: Lab) =>
  sim
    .kubernetes()
    .objects.all('ConfigMap')
    .map(({ name }) => name);
const etcdOf = async (lab: Lab) => valueOf(await talos.services(to(lab, 1))).find(({ id }) => id === 'etcd');

async function emptyEtcd(lab: Lab, count = 1): Promise<void> {
  const machines = lab.sim.machines.slice(0, count);
  for (const machine of machines) machine.wipeEtcd();
  await lab.sim.until(() => machines.every(({ etcd }) => etcd.state === 'preparing'));
}

describe('a snapshot', () => {
  test("that talosctl saves is restored by firstboot, and later Nodes wait for their kubelet's restart", async () => {
    const lab = await startLab({ controlPlanes: 3, workers: 1, running: true });
    const { sim } = lab;
    const { uid } = sim.kubernetes();
    addConfigMap(lab, 'before');
    const path = join(scratch(), 'saved.db');
    expect((await lab.on(2, 'etcd snapshot', path)).stdout).toContain('snapshot info');
    addConfigMap(lab, 'after');
    const late = await sim.addMachine({ address: lab.at(5), config: lab.config(5) });
    await sim.until(() => late.nodeReady);
    await emptyEtcd(lab, 3);

    const file = readFileSync(path);
    const hash = sha256(file.subarray(0, -32));
    expect(await talos.uploadSnapshot(to(lab, 1), [file])).toEqual({ outcome: 'accepted', bytes: file.length, hash });
    expect(await talos.recover(to(lab, 1))).toMatchObject({ outcome: 'accepted' });
    await sim.until(() => sim.machines.slice(0, 4).every(({ nodeReady }) => nodeReady));
    await sim.until(() => sim.machine(lab.at(3)).etcd.healthy && sim.machine(lab.at(2)).etcd.healthy);
    expect([sim.kubernetes().uid, configMaps(lab)]).toEqual([uid, ['before']]);
    expect(await talos.recover(to(lab, 1))).toMatchObject({ outcome: 'exists' });

    expect(sim.kubernetes().nodes.has('w5')).toBe(false);
    expect((await lab.on(4, 'service kubelet restart')).code).toBe(0);
    expect(await talos.restartKubelet(to(lab, 5))).toEqual({ outcome: 'accepted' });
    await sim.until(() => sim.kubernetes().nodes.has('w5'));
    expectSameRequest(lab, 'ServiceRestart');
  });

  test('that firstboot takes is restored by talosctl, and a reboot in between forgets the recovery', async () => {
    const lab = await startLab({ running: true });
    const machine = lab.sim.machine(lab.at(1));
    const { uid } = lab.sim.kubernetes();
    const path = join(scratch(), 'taken.db');
    writeFileSync(path, await snapshotOf(lab));
    await emptyEtcd(lab);
    machine.setFaults({ etcdHeld: true });
    expect((await lab.on(1, 'bootstrap', '--recover-from', path)).code).toBe(0);
    expect(lab.sim.journal.calls.find(({ method }) => method === 'EtcdRecover')?.sha256).toBe(
      sha256(readFileSync(path)),
    );
    machine.reboot();
    machine.setFaults({ etcdHeld: false });
    await lab.sim.until(() => machine.etcd.state === 'preparing');

    expect(await talos.recover(to(lab, 1))).toMatchObject({ outcome: 'accepted' });
    await lab.sim.until(() => machine.etcd.healthy);
    expect(lab.sim.kubernetes().uid).toBe(uid);
    expectSameRequest(lab, 'Bootstrap');
  });

  test('that is cut or corrupt ends well on the wire, and its consumer never sees an end', async () => {
    const lab = await startLab({ running: true });
    const ended: string[] = [];
    for (const snapshot of ['cut', 'corrupt'] as const) {
      lab.sim.machine(lab.at(1)).setFaults({ snapshot });
      const result = await talos.snapshot(to(lab, 1), (chunks) => gather(chunks).then(() => ended.push(snapshot)));
      expect(result).toEqual({
        outcome: 'invalid',
        reason: expect.stringMatching(snapshot === 'cut' ? /cut short/ : /hash/),
      });
    }
    expect([ended, lab.sim.journal.calls.map(({ outcome }) => outcome)]).toEqual([[], ['OK', 'OK']]);
    expect((await lab.on(1, 'etcd snapshot', join(scratch(), 'corrupt.db'))).code).toBe(0);
    expectSameRequest(lab, 'EtcdSnapshot');
  });

  test('that stalls, loses its connection or is asked of a worker has failed', async () => {
    const lab = await startLab({ workers: 1, running: true });
    lab.sim.intercept({ method: 'EtcdSnapshot', times: 1, after: () => 'drop' });
    expect(await talos.snapshot(to(lab, 1), gather)).toMatchObject({ outcome: 'failed', kind: 'dropped' });
    expect(await talos.snapshot(to(lab, 2), gather)).toMatchObject({ outcome: 'failed', kind: 'unimplemented' });
    lab.sim.machine(lab.at(1)).setFaults({ snapshot: 'stalls' });
    expect(await talos.snapshot({ ...to(lab, 1), timeoutMs: 300 }, gather)).toMatchObject({ kind: 'silent' });
    const controller = new AbortController();
    lab.sim.intercept({ method: 'EtcdSnapshot', before: () => controller.abort(new Error('cancelled')) });
    await expect(talos.snapshot({ ...to(lab, 1), signal: controller.signal }, gather)).rejects.toThrow('cancelled');
  });

  test("comes no faster than it is taken, and its consumer's own error is thrown on", async () => {
    const lab = await startLab({ running: true });
    const machine = lab.sim.machine(lab.at(1));
    lab.sim.etcd(lab.at(1)).dbSize = 2048 * MIB;
    const stuck = talos.snapshot(to(lab, 1), async (chunks) => {
      await chunks[Symbol.asyncIterator]().next();
      for (let seen = -1; seen !== machine.etcd.snapshotBytesSent; await delay(200))
        seen = machine.etcd.snapshotBytesSent;
      throw new Error('disk full');
    });
    await expect(stuck).rejects.toThrow('disk full');
    expect(machine.etcd.snapshotBytesSent).toBeLessThan(32 * MIB);
  });

  test('of a member that is cut off is stale, which its progress shows', async () => {
    const lab = await startLab({ controlPlanes: 3, running: true });
    lab.sim.machine(lab.at(3)).setFaults({ etcdCutOff: true });
    addConfigMap(lab, 'newer');
    lab.sim.etcd(lab.at(1)).alarms.add('NOSPACE');
    const [current, stale] = [
      valueOf(await talos.etcdProgress(to(lab, 1))),
      valueOf(await talos.etcdProgress(to(lab, 3))),
    ];
    expect(current).toMatchObject({ leaderId: current.memberId, alarms: ['NOSPACE'], storageVersion: '3.6.0' });
    expect(stale).toMatchObject({ leaderId: undefined, appliedIndex: current.appliedIndex - 1 });
    expect([(await snapshotOf(lab, 1)).includes('newer'), (await snapshotOf(lab, 3)).includes('newer')]).toEqual([
      true,
      false,
    ]);
    expect((await lab.on(1, 'etcd alarm list')).stdout).toContain('NOSPACE');
  });
});

describe('a recovery', () => {
  test('from a wrong hash is accepted, fails later, and leaves a directory that has to be wiped', async () => {
    const lab = await startLab({ running: true });
    const file = await snapshotOf(lab);
    const path = join(scratch(), 'wrong.db');
    writeFileSync(path, file.fill(1, file.length - 4));
    await emptyEtcd(lab);
    expect((await lab.on(1, 'bootstrap', '--recover-from', path)).code).toBe(0);
    await lab.sim.until(() => lab.sim.machine(lab.at(1)).etcd.state === 'failed');
    expect(await etcdOf(lab)).toMatchObject({ state: 'Failed', cause: 'recovery-failed' });
    expect(await lab.on(1, 'bootstrap')).toMatchObject(failsWith('etcd data directory is not empty'));
    expect(lab.sim.clustersFormed).toBe(1);
  });

  test('has no file after an upload that is not whole, breaks off or finds no room', async () => {
    const lab = await startLab({ running: true });
    const machine = lab.sim.machine(lab.at(1));
    const file = await snapshotOf(lab);
    await emptyEtcd(lab);
    const uploads = () => lab.sim.journal.calls.filter(({ method }) => method === 'EtcdRecover');
    async function* unreadable(): AsyncGenerator<Buffer> {
      yield file;
      throw new Error('wrong key');
    }
    await expect(talos.uploadSnapshot(to(lab, 1), unreadable())).rejects.toThrow('wrong key');
    expect(await talos.uploadSnapshot(to(lab, 1), [file.subarray(0, -1)])).toMatchObject({ why: 'invalid' });
    machine.setFaults({ diskFull: true });
    expect(await talos.uploadSnapshot(to(lab, 1), [file])).toMatchObject({ outcome: 'refused', why: 'no-space' });
    await lab.sim.until(() => uploads().every(({ outcome }) => outcome !== 'pending'));
    expect(uploads().map(({ outcome }) => outcome)).toEqual(['Canceled', 'Canceled', 'Unknown']);

    await talos.recover(to(lab, 1));
    await lab.sim.until(() => machine.etcd.state === 'failed');
    expect(await etcdOf(lab)).toMatchObject({ cause: 'snapshot-unreadable' });
    expect(await talos.etcdDirectory(to(lab, 1))).toEqual({ ok: true, value: 'empty' });
  });

  test('is unknown when its reply is lost, and has changed nothing when the node was not reached', async () => {
    const lab = await startLab({ configured: true });
    lab.sim.intercept({ method: 'Bootstrap', after: () => 'drop' });
    expect(await talos.recover(to(lab, 1))).toMatchObject({ outcome: 'unknown' });
    lab.sim.machine(lab.at(1)).powerOff();
    expect(await talos.recover(to(lab, 9))).toEqual({ outcome: 'not-yet', reason: 'connection refused' });
  });
});
