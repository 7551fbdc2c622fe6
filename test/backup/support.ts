import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { WorkflowHandle } from '@temporalio/client';
import type { BackupList, BackupResult } from '../../src/domain/backup/manifest.js';
import type { BackupQuery } from '../../src/domain/backup/query.js';
import type { RestoreInput, RestoreResult } from '../../src/domain/restore/types.js';
import type { SpecInput } from '../../src/domain/spec/schema.js';
import type { VerifyReport } from '../../src/domain/verify/report.js';
import type { Simulator } from '../../src/simulator/simulator.js';
import type { Lab } from '../support/lab.js';

type Restore = Partial<Omit<RestoreInput, 'spec'>> & { spec?: Partial<SpecInput> };

export function backUp(it: Lab, changes: Partial<SpecInput> = {}): Promise<BackupResult> {
  return it.service.run('backupCluster', { ...it.spec, ...changes });
}

export async function backupsOf(
  it: Lab,
  query: BackupQuery = {},
  changes: Partial<SpecInput> = {},
): Promise<BackupList> {
  const { client, taskQueue } = it.service;
  const args = [{ ...it.spec, ...changes }, query];
  return client.workflow.execute('listBackups', { taskQueue, workflowId: `list/${it.name}`, args });
}

export async function backupCheck(it: Lab, changes = {}) {
  const report: VerifyReport = await it.service
    .run('verifyCluster', { ...it.spec, ...changes })
    .catch(({ cause }) => cause.details[0].report);
  return { ...report.checks.find(({ check }) => check === 'backup'), backup: report.backup };
}

const inputOf = (it: Lab, { spec, ...request }: Restore) => ({
  snapshot: 'latest',
  ...request,
  spec: { ...it.spec, ...spec },
});

export function startRestore(it: Lab, request: Restore = {}): Promise<WorkflowHandle> {
  return it.service.start('restoreCluster', inputOf(it, request), it.id);
}

export async function restore(it: Lab, request: Restore = {}): Promise<RestoreResult> {
  return (await startRestore(it, request)).result();
}

export function planRestore(it: Lab, request: Restore = {}) {
  return it.service.run('planRestore', inputOf(it, request));
}

export const folderOf = (it: Lab): string => join(it.service.home, 'backups', it.name);
export const filesOf = (it: Lab): string[] => readdirSync(folderOf(it)).toSorted();

export function alter(path: string, change: (bytes: Buffer) => Buffer | string): () => void {
  const before = readFileSync(path);
  writeFileSync(path, change(Buffer.from(before)));
  return () => writeFileSync(path, before);
}

/** A key pair from the real age-keygen. */
export function offlineKey(folder: string): { file: string; recipient: string } {
  const file = join(folder, 'key.txt');
  execFileSync('age-keygen', ['-o', file], { stdio: 'ignore' });
  return { file, recipient: execFileSync('age-keygen', ['-y', file], { encoding: 'utf8' }).trim() };
}

export function addConfigMap({ sim }: { sim: Simulator }, name: string): void {
  sim.kubernetes().put({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } }, 'default');
}

export function configMaps({ sim }: { sim: Simulator }): string[] {
  const all = sim.kubernetes().objects.all('ConfigMap');
  return all.filter(({ namespace }) => namespace === 'default').map(({ name }) => name);
}

/** Erases etcd on every control plane at once, and waits for them to come back empty. */
export async function loseEtcd(it: Lab): Promise<void> {
  const machines = it.spec.nodes.filter(({ role }) => role === 'controlplane').map(({ name }) => it.machine(name));
  for (const machine of machines) machine.wipeEtcd();
  await it.sim.until(() => machines.every(({ etcd }) => etcd.state === 'preparing'));
  it.sim.journal.clear();
}

/** The machines that carried out a call. */
export function calledOn(it: Lab, method: string): string[] {
  const calls = it.sim.journal.calls.filter((call) => call.method === method && call.accepted);
  return calls.map(({ machine }) => it.spec.nodes.find(({ address }) => address === machine)?.name ?? machine);
}
