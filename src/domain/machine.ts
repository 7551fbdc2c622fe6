// What answers at an address, as one look on one connection found it. None of it is secret.
import { at, documentsOfKind, listAt, textAt } from './config/tree.js';
import type { ControlPlaneEvidence, EtcdEvidence } from './etcd.js';
import type { Hardware } from './identity.js';
import type { Disk } from './preflight/disks.js';
import type { BlankMachine, MachineNetwork } from './preflight/machine.js';
import type { Problem } from './problems.js';
import type { NodeChange } from './roll/types.js';
import type { NodeRef } from './spec/views.js';
import type { NodeSoftware } from './upgrade/software.js';

export type Convergence =
  | { state: 'converged' }
  | { state: 'differs'; digest: string }
  | { state: 'install-failed' }
  | { state: 'waiting'; phase: string; reason: string };

/** What a running node's config is beside its pin. */
export interface Comparison {
  converged: boolean;
  change: NodeChange | undefined;
  /** Why it may not get its pin. */
  problems: Problem[];
  software: NodeSoftware | undefined;
}

/** A machine that has this cluster's config. */
export interface RunningMachine extends MachineNetwork {
  state: 'running';
  at: string;
  hardware: Hardware;
  platform: string | undefined;
  talosVersion: string | undefined;
  stage: string;
  disks: Disk[];
  systemDisk: string | undefined;
  /** Whether etcd has a partition of its own, and is not a folder of EPHEMERAL. */
  hasEtcdPartition: boolean;
  kubernetesName: string | undefined;
  etcdMemberId: string | undefined;
  /** Of the config that it runs. */
  digest: string;
  hostname: string | undefined;
  endpoint: string | undefined;
  cnis: string[] | undefined;
  volumes: DeclaredVolume[];
  /** Present for a control plane. */
  etcd?: EtcdEvidence | undefined;
  /** Present for a node that the spec declares. */
  comparison?: Comparison | undefined;
}

export type Machine =
  | RunningMachine
  | ({ state: 'maintenance' } & BlankMachine)
  | { state: 'foreign' }
  /** `silent`: nothing answers. `unreadable`: something does, and it cannot be told what. */
  | { state: 'silent' | 'unreadable'; reason: string };

/** In any other stage the node is on its way down, or is being installed, upgraded or reset. */
export function isUp(stage: string): boolean {
  return stage === 'running' || stage === 'booting';
}

export function etcdEvidence({ name, address }: NodeRef, machine: Machine | undefined): ControlPlaneEvidence {
  const unknown = (reason: string): ControlPlaneEvidence => ({ name, address, state: 'unknown', reason });
  if (!machine || 'reason' in machine) return unknown(machine?.reason ?? 'it was not asked');
  if (machine.state !== 'running') return { name, address, state: machine.state };
  return machine.etcd ? { name, address, ...machine.etcd } : unknown('it is a worker');
}

/** A user or raw volume that a reset of the node's system partitions costs, though it erases no data disk. */
export interface DeclaredVolume {
  /** As Talos labels it, such as u-data. */
  name: string;
  /** `locked`: each of its keys is salted from STATE. `directory`: it is a folder of EPHEMERAL. */
  lost: 'locked' | 'directory';
}

export function declaredVolumes(documents: readonly unknown[]): DeclaredVolume[] {
  return Object.entries({ UserVolumeConfig: 'u', RawVolumeConfig: 'r' }).flatMap(([kind, prefix]) =>
    documentsOfKind(documents, kind).flatMap((volume): DeclaredVolume[] => {
      const name = `${prefix}-${textAt(volume, 'name')}`;
      const keys = listAt(volume, 'encryption.keys');
      if (keys.length > 0 && keys.every((key) => at(key, 'lockToState') === true)) return [{ name, lost: 'locked' }];
      return at(volume, 'volumeType') === 'directory' ? [{ name, lost: 'directory' }] : [];
    }),
  );
}
