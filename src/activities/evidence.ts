// What each control plane shows of its etcd.
import type { AuthenticatedTarget, Resource } from '../adapters/talos/port.js';
import { SharedConnection } from '../adapters/talos/shared-connection.js';
import { canonicalAddress } from '../domain/address.js';
import { listAt, textAt } from '../domain/config/tree.js';
import type { ControlPlaneEvidence, EtcdEvidence } from '../domain/etcd.js';
import type { NodeRef } from '../domain/spec/views.js';
import { talosctlOn } from '../domain/verify/report.js';
import { type Cluster, dial } from './cluster.js';
import { observeNode, readBoot } from './observe.js';
import { etcdMemberIdOf, hasEtcdPartition, platformNameOf } from './resources.js';

/** Before these states the volume may not be mounted, and in any other etcd may be about to write. */
const STATES_AT_REST = ['Preparing', 'Failed', 'Finished'];
const STATES_BEFORE_MOUNT = ['Initialized', 'Starting', 'Waiting'];

function discoveredControlPlanes(members: Resource[]): string[][] {
  return members
    .filter(({ spec }) => ['controlplane', 'init'].includes(textAt(spec, 'machineType') ?? ''))
    .map(({ spec }) => listAt(spec, 'addresses').flatMap((address) => canonicalAddress(String(address)) ?? []));
}

/** Talos registers etcd once its volumes are mounted, and tries a mount for ever. */
async function examineMounts(cluster: Cluster, target: AuthenticatedTarget): Promise<EtcdEvidence | undefined> {
  const { mounts } = await cluster.talos.kernelLog(target, { config: '' });
  const label = ['EPHEMERAL', 'ETCD'].find((it) => mounts.has(it));
  const answer = label && (await cluster.talos.read(target, ['volumes']));
  if (!answer || !answer.ok) return undefined;
  const reason = `its volume ${label} does not mount`;
  if (label === 'ETCD' || !hasEtcdPartition(answer.value.resources.volumes))
    return { state: 'unknown', reason, unmountable: true };
  const reset = talosctlOn('reset --graceful=false --reboot --system-labels-to-wipe EPHEMERAL', target);
  return { state: 'unknown', reason: `${reason}. To give up /var and keep etcd's partition, run: ${reset}` };
}

async function examineDisk(
  cluster: Cluster,
  target: AuthenticatedTarget,
  resources: Record<'discoveredMembers' | 'platform', Resource[]>,
): Promise<EtcdEvidence> {
  const unknown = (reason: string): EtcdEvidence => ({ state: 'unknown', reason });
  const service = await cluster.talos.etcdService(target);
  const unmounted = !service.ok && service.kind === 'not-found' && (await examineMounts(cluster, target));
  if (unmounted) return unmounted;
  if (!service.ok) return unknown(`its etcd service does not show (${service.reason})`);
  const { state, gaveUpJoining } = service.value;
  if (STATES_BEFORE_MOUNT.includes(state))
    return unknown('its etcd service has not started, and waits for time sync, the network or its disk');
  const [directory, bootId] = await Promise.all([
    cluster.talos.etcdDirectory(target),
    readBoot(cluster.talos, target, platformNameOf(resources.platform)),
  ]);
  if (!directory.ok) return unknown(`its etcd directory cannot be listed (${directory.reason})`);
  if (directory.value === 'data') return { state: 'data' };
  if (!STATES_AT_REST.includes(state)) return unknown(`its etcd service is in the state ${state}`);
  const discovered = discoveredControlPlanes(resources.discoveredMembers);
  return bootId.ok
    ? { state: 'empty', bootId: bootId.value, discovered, gaveUpJoining }
    : unknown(`its boot id cannot be read (${bootId.reason})`);
}

export const EVIDENCE = ['etcdMember', 'discoveredMembers', 'platform'] as const;

/** What a control plane of ours shows of its etcd. `target` has the connection on which `resources` were read. */
export async function examineEtcd(
  cluster: Cluster,
  target: AuthenticatedTarget,
  resources: Record<(typeof EVIDENCE)[number], Resource[]>,
): Promise<EtcdEvidence> {
  // This resource exists only while the local etcd is healthy: its presence proves membership, its absence nothing.
  const memberId = etcdMemberIdOf(resources.etcdMember);
  if (memberId === undefined) return examineDisk(cluster, target, resources);
  const members = await cluster.talos.etcdMembers(target);
  return { state: 'member', memberId, members: members.ok ? members.value : undefined };
}

async function examine(cluster: Cluster, target: AuthenticatedTarget): Promise<EtcdEvidence> {
  const observed = await observeNode(cluster, target, EVIDENCE);
  if (observed.state === 'unknown') return { state: 'unknown', reason: observed.reason };
  return observed.state === 'ours' ? examineEtcd(cluster, target, observed.resources) : { state: observed.state };
}

/** Asks each control plane directly. */
export async function gatherEvidence(
  cluster: Cluster,
  controlPlanes: readonly NodeRef[],
): Promise<ControlPlaneEvidence[]> {
  await cluster.credentials();
  return Promise.all(
    controlPlanes.map(async ({ name, address }) => {
      const target = await dial(cluster, address);
      return {
        name,
        address,
        ...(await SharedConnection.during((connection) => examine(cluster, { ...target, connection }))),
      };
    }),
  );
}

/** How many control planes have a healthy etcd. It is one read for each, so it can be asked often. */
export async function countMembers(cluster: Cluster, controlPlanes: readonly NodeRef[]): Promise<number> {
  const answers = await Promise.all(
    controlPlanes.map(async ({ address }) => cluster.talos.read(await dial(cluster, address), ['etcdMember'])),
  );
  return answers.filter((answer) => answer.ok && answer.value.resources.etcdMember.length > 0).length;
}

const GLANCE_MS = 250;
/** A full look makes six calls to each control plane, so two of them are at least this far apart. */
const FULL_LOOK_MS = 3000;

/** The pause between two full looks. It ends early once `wanted` of the control planes have a healthy etcd. */
export async function pauseForMembers(
  cluster: Cluster,
  wait: { controlPlanes: readonly NodeRef[]; wanted: number; ms: number },
): Promise<void> {
  const ms = Math.max(wait.ms, FULL_LOOK_MS);
  const end = cluster.now() + ms;
  do await cluster.sleep(Math.min(ms, Math.max(GLANCE_MS, (cluster.now() - cluster.startedAt) / 50)));
  while (cluster.now() < end && (await countMembers(cluster, wait.controlPlanes)) < wait.wanted);
}
