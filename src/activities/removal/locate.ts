import type { FaultKind, Reading, TalosCredentials, Target } from '../../adapters/talos/port.js';
import type { AppliedMember } from '../../domain/apply/applied.js';
import { describeHardware, isDistinctive } from '../../domain/apply/members.js';
import { textAt } from '../../domain/config/tree.js';
import { toMs } from '../../domain/duration.js';
import { type Hardware, sameHardware } from '../../domain/identity.js';
import { contentsOf, discoveredVolumeSchema } from '../../domain/preflight/disk-contents.js';
import { type Disk, diskSchema } from '../../domain/preflight/disks.js';
import type { Machine } from '../../domain/preflight/machine.js';
import { plannedDisk } from '../../domain/preflight/node-plan.js';
import type { Presence } from '../../domain/removal/types.js';
import type { ClusterAccess } from '../../domain/spec/views.js';
import { insecureTarget, nodeTarget } from '../node/calls.js';
import { hardwareOf, IDENTITY, SYSTEM_DISK } from '../node/hardware.js';
import { observeInsecurely, observeNode, platformNameOf, stageOf, versionOf } from '../node/observe.js';
import type { Step } from '../runtime/step.js';

const NAMES = [
  ...IDENTITY,
  ...SYSTEM_DISK,
  'volumes',
  'machineStatus',
  'version',
  'platform',
  'nodename',
  'etcdMember',
] as const;
const DOWN: FaultKind[] = ['refused', 'silent', 'dropped'];
const LONGEST_LOOK = '5s';

export interface Asking {
  step: Step;
  access: ClusterAccess;
  credentials: TalosCredentials;
}

/** A dead machine takes a call's whole time limit, and a guard's look must still be recent when it ends. */
export function impatient<Access extends ClusterAccess>(access: Access): Access {
  const { timeouts } = access;
  return toMs(timeouts.call) > toMs(LONGEST_LOOK)
    ? { ...access, timeouts: { ...timeouts, call: LONGEST_LOOK } }
    : access;
}

function disksOf(
  disks: readonly Disk[],
  system: string | undefined,
): Pick<Presence & { state: 'wiped' }, 'systemDisk' | 'dataDisks'> {
  const holding = disks.filter((it) => !it.cdrom && !it.readonly && it.contents?.holds !== 'nothing');
  const own = disks.find(({ dev_path }) => dev_path === system);
  return {
    systemDisk: own && plannedDisk(own),
    dataDisks: holding.filter((it) => it !== own && !it.dev_path.startsWith('/dev/loop')).map(plannedDisk),
  };
}

function running(at: string, resources: Reading<(typeof NAMES)[number]>['resources']): Presence {
  const volumes = resources.volumes.flatMap(({ spec }) => discoveredVolumeSchema.safeParse(spec).data ?? []);
  const disks = resources.disks
    .flatMap(({ spec }) => diskSchema.safeParse(spec).data ?? [])
    .map((disk) => ({ ...disk, contents: contentsOf(disk.dev_path, volumes) }));
  return {
    state: 'running',
    at,
    hardware: hardwareOf(resources),
    platform: platformNameOf(resources.platform),
    ...disksOf(disks, textAt(resources.systemDisk[0]?.spec, 'devPath')),
    stage: stageOf(resources.machineStatus),
    talosVersion: versionOf(resources.version),
    kubernetesName: /^[a-z0-9.-]{1,253}$/.exec(textAt(resources.nodename[0]?.spec, 'nodename') ?? '')?.[0],
    etcdMemberId: textAt(resources.etcdMember[0]?.spec, 'memberID')?.padStart(16, '0'),
  };
}

function inMaintenance({ disk }: AppliedMember, machine: Machine): Presence {
  const { uuid, serial, macs } = machine.identity;
  const recorded = machine.disks.find((it) => disk?.serial && it.serial === disk.serial);
  const disks = disksOf(machine.disks, machine.systemDisk ?? recorded?.dev_path);
  const { holds, volumes = [] } = disks.systemDisk?.contents ?? {};
  if (holds === 'unknown') return { state: 'unreadable', reason: 'it has not read its system disk yet' };
  // A reset by label spares user volumes, which are no part of the cluster.
  const state = volumes.some(({ label }) => label === 'EPHEMERAL' || label === 'ETCD') ? 'unbooted' : 'wiped';
  return { state, at: machine.at, hardware: { uuid, serial, macs }, platform: machine.platform, ...disks };
}

function otherMachine({ hardware }: AppliedMember, found: Hardware): Presence | undefined {
  if (!hardware || !isDistinctive(hardware) || sameHardware(hardware, found)) return undefined;
  const reason = `another machine has its address (expected ${describeHardware(hardware)}, found ${describeHardware(found) || 'no identity'})`;
  return { state: 'other', reason };
}

type Looking = Pick<Target, 'connection'> & { likelyBlank?: boolean };

async function atItsAddress(
  { step, access, credentials }: Asking,
  member: AppliedMember,
  { connection, likelyBlank }: Looking,
): Promise<Presence> {
  const target = { ...nodeTarget(step, access, member.role, member.address, credentials), connection };
  const found = await observeNode(step, target, NAMES, likelyBlank);
  switch (found.state) {
    case 'ours':
      return otherMachine(member, hardwareOf(found.resources)) ?? running(member.address, found.resources);
    case 'maintenance':
      return otherMachine(member, found.machine.identity) ?? inMaintenance(member, found.machine);
    case 'foreign':
      return { state: 'foreign', reason: "another cluster's machine has its address" };
    case 'unknown':
      return { state: DOWN.includes(found.kind) ? 'silent' : 'unreadable', reason: found.reason };
  }
}

/** Finds a member's own machine: at its address, or at the lease that it falls back to without its config. */
export async function locate(asking: Asking, member: AppliedMember, looking: Looking = {}): Promise<Presence> {
  const { step, access } = asking;
  const { address, maintenanceAddress: lease = address, hardware } = member;
  // Any machine may hold a lease, so only its hardware shows that it is this one.
  const identifiable = lease !== address && hardware && isDistinctive(hardware);
  const [found, atLease] = await Promise.all([
    atItsAddress(asking, member, looking),
    identifiable ? observeInsecurely(step, insecureTarget(step, access, lease)) : undefined,
  ]);
  const there = !('at' in found) && atLease?.state === 'maintenance' && !otherMachine(member, atLease.machine.identity);
  return there ? inMaintenance(member, atLease.machine) : found;
}
