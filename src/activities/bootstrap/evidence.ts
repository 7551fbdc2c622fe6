import type { AuthenticatedTarget, Resource, TalosCredentials } from '../../adapters/talos/port.js';
import { SharedConnection } from '../../adapters/talos/shared-connection.js';
import { canonicalAddress } from '../../domain/address.js';
import { listAt, textAt } from '../../domain/config/tree.js';
import type { ControlPlaneEvidence, EtcdEvidence } from '../../domain/etcd.js';
import type { NodeRef, ClusterAccess } from '../../domain/spec/views.js';
import { readBoot } from '../node/boot.js';
import { controlTarget } from '../node/calls.js';
import { observeNode, platformNameOf } from '../node/observe.js';
import type { Step } from '../runtime/step.js';

/** Before these states the volume may not be mounted, and in any other etcd may be about to write. */
const STATES_AT_REST = ['Preparing', 'Failed', 'Finished'];
const STATES_BEFORE_MOUNT = ['Initialized', 'Starting', 'Waiting'];

function discoveredControlPlanes(members: Resource[]): string[][] {
  return members
    .filter(({ spec }) => ['controlplane', 'init'].includes(textAt(spec, 'machineType') ?? ''))
    .map(({ spec }) => listAt(spec, 'addresses').flatMap((address) => canonicalAddress(String(address)) ?? []));
}

async function examineDisk(
  step: Step,
  target: AuthenticatedTarget,
  resources: Record<'discoveredMembers' | 'platform', Resource[]>,
): Promise<EtcdEvidence> {
  const unknown = (reason: string): EtcdEvidence => ({ state: 'unknown', reason });
  const service = await step.talos.etcdService(target);
  if (!service.ok) return unknown(`its etcd service does not show (${service.reason})`);
  const { state, gaveUpJoining } = service.value;
  if (STATES_BEFORE_MOUNT.includes(state))
    return unknown('its etcd service has not started, and waits for time sync, the network or its disk');
  const [directory, bootId] = await Promise.all([
    step.talos.etcdDirectory(target),
    readBoot(step.talos, target, platformNameOf(resources.platform)),
  ]);
  if (!directory.ok) return unknown(`its etcd directory cannot be listed (${directory.reason})`);
  if (directory.value === 'data') return { state: 'data' };
  if (!STATES_AT_REST.includes(state)) return unknown(`its etcd service is in the state ${state}`);
  const discovered = discoveredControlPlanes(resources.discoveredMembers);
  return bootId.ok
    ? { state: 'empty', bootId: bootId.value, discovered, gaveUpJoining }
    : unknown(`its boot id cannot be read (${bootId.reason})`);
}

async function examine(step: Step, target: AuthenticatedTarget): Promise<EtcdEvidence> {
  const observed = await observeNode(step, target, ['etcdMember', 'discoveredMembers', 'platform']);
  if (observed.state === 'unknown') return { state: 'unknown', reason: observed.reason };
  if (observed.state !== 'ours') return { state: observed.state };
  // This resource exists only while the local etcd is healthy: its presence proves membership, its absence nothing.
  const [member] = observed.resources.etcdMember;
  if (!member) return examineDisk(step, target, observed.resources);
  const members = await step.talos.etcdMembers(target);
  const memberId = (textAt(member.spec, 'memberID') ?? '').padStart(16, '0');
  return { state: 'member', memberId, members: members.ok ? members.value : undefined };
}

/** Asks each control plane directly. */
export function gatherEvidence(
  step: Step,
  access: ClusterAccess,
  credentials: TalosCredentials,
  controlPlanes: readonly NodeRef[],
): Promise<ControlPlaneEvidence[]> {
  return Promise.all(
    controlPlanes.map(async ({ name, address }) => ({
      name,
      address,
      ...(await SharedConnection.during((connection) =>
        examine(step, { ...controlTarget(step, access, address, credentials), connection }),
      )),
    })),
  );
}

/** How many control planes have a healthy etcd. It is one read for each, so it can be asked often. */
export async function countMembers(
  step: Step,
  access: ClusterAccess,
  credentials: TalosCredentials,
  controlPlanes: readonly NodeRef[],
): Promise<number> {
  const answers = await Promise.all(
    controlPlanes.map(({ address }) =>
      step.talos.read(controlTarget(step, access, address, credentials), ['etcdMember']),
    ),
  );
  return answers.filter((answer) => answer.ok && answer.value.resources.etcdMember.length > 0).length;
}

const GLANCE_MS = 250;
/** A full look makes six calls to each control plane, so two of them are at least this far apart. */
const FULL_LOOK_MS = 3000;

/** The pause between two full looks. It ends early once `wanted` of the control planes have a healthy etcd. */
export async function pauseForMembers(
  step: Step,
  access: ClusterAccess,
  credentials: TalosCredentials,
  wait: { controlPlanes: readonly NodeRef[]; wanted: number; ms: number },
): Promise<void> {
  const ms = Math.max(wait.ms, FULL_LOOK_MS);
  const end = step.now() + ms;
  do await step.sleep(Math.min(ms, Math.max(GLANCE_MS, (step.now() - step.startedAt) / 50)));
  while (step.now() < end && (await countMembers(step, access, credentials, wait.controlPlanes)) < wait.wanted);
}
