import { randomUUID } from 'node:crypto';
import { at, list, text, texts, type Fields } from '../data.js';
import { drain } from '../kubernetes/talos-drain.js';
import type { Machine } from '../machine.js';
import { NESTED_VOLUMES } from '../storage.js';
import { ADMIN, type Method } from './method.js';
import { Status } from './status.js';

const MODES = ['all', 'system-disk', 'user-disks'] as const;

interface Reset {
  graceful: boolean;
  reboot: boolean;
  mode: (typeof MODES)[number];
  named: string[];
  /** A label that is named without `wipe` does not count, and without any label the whole system disk goes. */
  labels: string[];
  disks: string[];
}

function resetOf(request: Fields): Reset {
  const partitions = list(request, 'partitions');
  const labelsOf = (chosen: unknown[]): string[] => chosen.map((partition) => text(partition, 'label'));
  return {
    graceful: request['graceful'] === true,
    reboot: request['reboot'] === true,
    mode: MODES[Number(request['mode'] ?? 0)] ?? 'all',
    named: labelsOf(partitions),
    labels: labelsOf(partitions.filter((partition) => at(partition, 'wipe'))),
    disks: texts(request, 'disks'),
  };
}

function diskRefusal({ disks, stored }: Machine, path: string): string | undefined {
  const disk = disks.find((candidate) => candidate.dev_path === path);
  const why = disk
    ? disk.readonly
      ? 'is readonly'
      : path === stored.systemDisk && 'is the system disk'
    : "wasn't found";
  return why ? `reset user disk failed: device ${path} ${why}` : undefined;
}

function labelRefusal({ storage, version }: Machine, label: string, wiped: string[]): string | undefined {
  if (storage.systemLabels.includes(label)) return undefined;
  const nested = NESTED_VOLUMES.includes(label);
  if (nested && version === '1.14') {
    if (wiped.includes('EPHEMERAL')) return undefined;
    return `failed to reset: volume "${label}" resides on volume "EPHEMERAL", and therefore "${label}" cannot be wiped without wiping "EPHEMERAL"`;
  }
  if (label === 'ETCD' || label === 'STATE' || label === 'EPHEMERAL')
    return `failed to reset: volume "${label}" is not located`;
  return `failed to get volume status with label "${label}": resource VolumeStatuses.block.talos.dev(runtime/${label}@undefined) doesn't exist`;
}

function refusalOf(machine: Machine, { mode, named, labels, disks }: Reset): string | undefined {
  const invalid = 'reset failed: invalid input, wipe mode';
  if (mode === 'system-disk' && disks.length > 0)
    return `${invalid} SYSTEM_DISK doesn't support UserDisksToWipe parameter`;
  if (mode === 'user-disks' && named.length > 0)
    return `${invalid} USER_DISKS doesn't support SystemPartitionsToWipe parameter`;
  return [
    ...disks.map((disk) => diskRefusal(machine, disk)),
    ...named.map((label) => labelRefusal(machine, label, labels)),
  ].find(Boolean);
}

function wipe(machine: Machine, { reboot, mode, labels, disks }: Reset): void {
  const { storage, stored } = machine;
  machine.realm?.announced.delete(machine);
  if (reboot) machine.reboot(true, labels.length > 0 && !labels.includes('EFI') ? 'kexec' : 'firmware');
  else machine.halt('off', true);
  if (labels.length > 0) storage.eraseLabels(labels);
  else if (mode !== 'user-disks') storage.eraseDisk(stored.systemDisk);
  for (const disk of disks) storage.eraseDisk(disk);
  machine.record('wiped', [...labels, ...disks].join());
}

/** The leave is skipped, and the member stays listed, unless etcd has data and its service is running or has failed. */
function leaveEtcd(machine: Machine, next: () => void): void {
  const { etcd, sequencer } = machine;
  if (!etcd.hasFiles || etcd.crashing || (etcd.state !== 'running' && etcd.state !== 'failed')) return next();
  const leave = (): void => {
    const refusal = etcd.refusalToLeave;
    if (refusal) return sequencer.fail(`failed to leave cluster: ${refusal.error}`);
    etcd.leave();
    next();
  };
  if (etcd.refusalToLeave?.retried) sequencer.after(machine.times.etcdLeave, leave);
  else leave();
}

function run(machine: Machine, reset: Reset): void {
  // A container only stops: it does not leave etcd, and nothing is wiped.
  if (machine.mode === 'container') return machine.halt('off', true);
  const finish = (): void => machine.sequencer.unmount(() => wipe(machine, reset));
  if (reset.graceful) drain(machine, () => leaveEtcd(machine, finish));
  else finish();
}

export const reset: Method = {
  name: 'Reset',
  shape: 'enveloped',
  request: 'ResetRequest',
  reply: 'Text',
  roles: ADMIN,
  describe(request) {
    const { mode, labels, disks } = resetOf(request);
    return { changing: true, mode, subject: [...labels, ...disks].join() };
  },
  handle({ machine, request, send }) {
    const wanted = resetOf(request);
    const refusal = refusalOf(machine, wanted);
    if (refusal) throw new Status('Unknown', refusal);
    if (machine.faults.dropsResets) machine.record('dropped', 'resetting');
    send({
      text: machine.faults.dropsResets
        ? randomUUID()
        : machine.sequencer.start('resetting', () => run(machine, wanted)),
    });
  },
};
