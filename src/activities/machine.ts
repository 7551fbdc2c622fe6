// The two readings of a configured machine: its config's state, which waits poll, and all of it, which plans go by.
import { digestOf } from '../adapters/digest.js';
import { rollRecord } from '../adapters/store/catalog.js';
import type { AuthenticatedTarget, FaultKind, Reading } from '../adapters/talos/port.js';
import { configOf, RUNNING_IMAGE, runningImageOf } from '../adapters/talos/running.js';
import { SharedConnection } from '../adapters/talos/shared-connection.js';
import { documentsIn } from '../adapters/talos/yaml.js';
import type { AppliedMember } from '../domain/applied.js';
import { cnisOf } from '../domain/config/cnis.js';
import { settingsOf } from '../domain/config/config-settings.js';
import { factsOf } from '../domain/config/facts.js';
import { textAt } from '../domain/config/tree.js';
import { type Convergence, declaredVolumes, isUp, type Machine, type RunningMachine } from '../domain/machine.js';
import { leaseOf, presenceOf } from '../domain/removal/presence.js';
import type { Presence } from '../domain/removal/types.js';
import { type ConfigState, openPart, type RollRecord } from '../domain/roll/record.js';
import type { Partition } from '../domain/roll/volumes.js';
import type { Role } from '../domain/spec/fields.js';
import type { SpecNode } from '../domain/spec/schema.js';
import type { RunningImage } from '../domain/upgrade/installer.js';
import { type Named, namedIn } from '../domain/upgrade/software.js';
import { type Cluster, dial, insecureTarget } from './cluster.js';
import { examineEtcd } from './evidence.js';
import { type Observation, observeInsecurely, observeNode } from './observe.js';
import {
  bootedImageOf,
  CONVERGENCE,
  convergenceOf,
  disksOf,
  etcdMemberIdOf,
  hardwareOf,
  hasEtcdPartition,
  IDENTITY,
  NETWORK,
  networkOf,
  platformNameOf,
  stageOf,
  versionOf,
} from './resources.js';

/** A configured node, as one read found it. Its two texts are secrets. */
export interface NodeState extends ConfigState {
  state: 'running';
  activeText: string;
  savedText: string | undefined;
  stage: string;
  talosVersion: string | undefined;
  platform: string | undefined;
  etcdMember: boolean;
  partitions: Partition[];
  convergence: Convergence;
}

const STATE = [...CONVERGENCE, 'persistentConfig', 'version', 'platform', 'etcdMember', 'volumes'] as const;
const WHOLE = [
  ...new Set([...STATE, ...RUNNING_IMAGE, ...IDENTITY, ...NETWORK, 'disks', 'systemDisk', 'nodename'] as const),
];
const DOWN: FaultKind[] = ['refused', 'silent', 'dropped'];

export type NotRunning = Exclude<Machine, RunningMachine>;

function notRunning(observed: Exclude<Observation<never>, { state: 'ours' }>): NotRunning {
  if (observed.state === 'maintenance') return { state: 'maintenance', ...observed.machine };
  if (observed.state === 'foreign') return observed;
  return { state: DOWN.includes(observed.kind) ? 'silent' : 'unreadable', reason: observed.reason };
}

async function stateOf(
  cluster: Cluster,
  target: AuthenticatedTarget,
  resources: Reading<(typeof STATE)[number]>['resources'],
  { pin, record }: { pin: string; record: RollRecord | undefined },
): Promise<NodeState | NotRunning> {
  const [activeText, savedText] = [configOf(resources.activeConfig), configOf(resources.persistentConfig)];
  if (activeText === undefined) return { state: 'unreadable', reason: 'it does not report its config' };
  const stage = stageOf(resources.machineStatus);
  // Read after the stage: an unchanged boot id then proves that the stage was this boot's.
  const [sent, upgrade] = [openPart(record)?.sent, record?.upgrade];
  const rebooted = sent?.what === 'reboot' || (upgrade !== undefined && upgrade.state !== 'done');
  const bootId = rebooted && isUp(stage) ? await cluster.talos.bootId(target) : undefined;
  if (bootId && !bootId.ok) return notRunning({ state: 'unknown', ...bootId });
  return {
    state: 'running',
    record,
    activeText,
    savedText,
    active: digestOf(activeText),
    saved: savedText === undefined ? undefined : digestOf(savedText),
    bootId: bootId?.value,
    stage,
    talosVersion: versionOf(resources.version),
    platform: platformNameOf(resources.platform),
    etcdMember: resources.etcdMember.length > 0,
    partitions: resources.volumes.flatMap(({ spec }) => {
      const label = textAt(spec, 'partition_label');
      return label ? { label, holds: textAt(spec, 'name') ?? '' } : [];
    }),
    convergence: convergenceOf(resources, pin),
  };
}

export async function readNodeState(
  cluster: Cluster,
  target: AuthenticatedTarget,
  pin: string,
  record: RollRecord | undefined,
): Promise<NodeState | NotRunning> {
  const read = async (): Promise<NodeState | NotRunning> => {
    const observed = await observeNode(cluster, target, STATE);
    return observed.state === 'ours'
      ? stateOf(cluster, target, observed.resources, { pin, record })
      : notRunning(observed);
  };
  const found = await read();
  // The config is read before the boot id, so after a reboot it may be the earlier boot's.
  const rebooted = found.state === 'running' && found.bootId !== undefined && found.bootId !== record?.sent?.bootId;
  return rebooted && found.active !== pin ? read() : found;
}

export interface Asking {
  role: Role;
  /** The node that the machine may be, whose pin and roll record it is held against. */
  node?: SpecNode | undefined;
  /** Spares a machine in maintenance mode a failed handshake. */
  likelyBlank?: boolean;
  /** Also examines a control plane's etcd. */
  withEtcd?: boolean;
}

/** `state` holds the texts of its configs, which are secrets. */
export type Sighting =
  { machine: NotRunning } | { machine: RunningMachine; state: NodeState; image: RunningImage | undefined };

/** All that there is to know of the machine at an address, on one connection. */
export async function readMachine(
  cluster: Cluster,
  address: string,
  connection: SharedConnection,
  asking: Asking,
): Promise<Sighting> {
  const { role, node, likelyBlank } = asking;
  const withEtcd = asking.withEtcd && role === 'controlplane';
  const target = { ...(await dial(cluster, address, role)), connection };
  const observed = await observeNode(cluster, target, withEtcd ? [...WHOLE, 'discoveredMembers'] : WHOLE, likelyBlank);
  if (observed.state !== 'ours') return { machine: notRunning(observed) };
  const { resources } = observed;
  const [record, etcd] = await Promise.all([
    node && rollRecord(cluster.store, cluster.spec, node).read(),
    withEtcd ? examineEtcd(cluster, target, resources) : undefined,
  ]);
  const state = await stateOf(cluster, target, resources, { pin: node?.configDigest ?? '', record: record?.value });
  if (state.state !== 'running') return { machine: state };
  const { platform, talosVersion, stage, active: digest } = state;
  const { hostname, endpoint, cnis, volumes } = namedBy(state.activeText, role);
  const machine: RunningMachine = {
    state: 'running',
    at: address,
    hardware: hardwareOf(resources),
    ...networkOf(resources),
    disks: disksOf(resources) ?? [],
    systemDisk: textAt(resources.systemDisk[0]?.spec, 'devPath'),
    hasEtcdPartition: hasEtcdPartition(resources.volumes),
    kubernetesName: /^[a-z0-9.-]{1,253}$/.exec(textAt(resources.nodename[0]?.spec, 'nodename') ?? '')?.[0],
    etcdMemberId: etcdMemberIdOf(resources.etcdMember),
    platform,
    talosVersion,
    stage,
    digest,
    hostname,
    endpoint,
    cnis,
    volumes,
    etcd,
  };
  const image = runningImageOf(resources);
  return { machine, state, image: image && { ...image, otherAdditions: bootedImageOf(resources).otherAdditions } };
}

/** What answers at an address that may be anybody's, as a lease is. It is shown no credentials. */
export async function readBlankMachine(cluster: Cluster, address: string): Promise<NotRunning> {
  return notRunning(await observeInsecurely(cluster, insecureTarget(cluster, cluster.spec, address)));
}

/** Finds a member's own machine: at its address, or at the lease that it falls back to without its config. */
export async function locate(
  cluster: Cluster,
  member: AppliedMember,
  on?: { connection: SharedConnection; likelyBlank: boolean },
): Promise<Presence> {
  if (!on) return SharedConnection.during((connection) => locate(cluster, member, { connection, likelyBlank: false }));
  const lease = leaseOf(member);
  const [{ machine }, leased] = await Promise.all([
    readMachine(cluster, member.address, on.connection, { role: member.role, likelyBlank: on.likelyBlank }),
    lease === undefined ? undefined : readBlankMachine(cluster, lease),
  ]);
  return presenceOf(
    member,
    new Map([[member.address, machine], ...(lease && leased ? [[lease, leased] as const] : [])]),
  );
}

type ConfigSummary = Named & Pick<RunningMachine, 'hostname' | 'endpoint' | 'cnis' | 'volumes'>;

const MOST_REMEMBERED = 4096;

const remembered = new Map<string, ConfigSummary>();

/** Every plan and verify asks this of every node, and parsing a config costs more than reading it. */
export function namedBy(config: string, role: Role): ConfigSummary {
  const key = `${role} ${digestOf(config)}`;
  const known = remembered.get(key);
  if (known) return known;
  const documents = documentsIn(config);
  const { hostname, endpoint } = factsOf(documents);
  const summary = structuredClone({
    ...namedIn(documents, role),
    hostname,
    endpoint,
    cnis: cnisOf(settingsOf(documents)),
    volumes: declaredVolumes(documents),
  });
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  remembered.set(key, summary);
  return summary;
}
