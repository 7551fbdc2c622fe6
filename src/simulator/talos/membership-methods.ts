import { endpointOf } from '../config.js';
import { text } from '../data.js';
import type { EtcdCluster } from '../etcd-cluster.js';
import type { Machine } from '../machine.js';
import { decimal } from './etcd-methods.js';
import { ADMIN, controlPlaneConfig, type Context, type Method } from './method.js';
import { Status } from './status.js';

const BLOCKED_POLL_MS = 250;

const common = {
  shape: 'enveloped',
  request: 'Empty',
  reply: 'Bare',
  roles: ADMIN,
  describe: () => ({ changing: true }),
} as const;

const strayedLast = new WeakSet<Machine>();

/**
 * Talos picks at random among the control planes that it knows, and the endpoint is one of them even where it belongs to
 * another etcd cluster. Without discovery it is the only one. With it, every other call here goes astray.
 */
function strayPeer(machine: Machine): Machine | undefined {
  const peer = machine.config && machine.world.addressOwners.get(endpointOf(machine.config).host);
  if (!peer?.etcd.serving || peer.realm !== machine.realm || !machine.etcd.serving) return undefined;
  if (peer.etcd.data?.cluster === machine.etcd.data?.cluster) return undefined;
  if (strayedLast.delete(machine) && machine.config?.discovery) return undefined;
  strayedLast.add(machine);
  return peer;
}

/** These calls dial the etcd of every control plane, so they work from a node whose own is not running. */
async function anyEtcd({ machine, sleep }: Context, what: string): Promise<{ cluster: EtcdCluster; led: boolean }> {
  controlPlaneConfig(machine, what);
  for (;;) {
    const peers = machine.faults.etcdCutOff ? [] : (machine.realm?.controlPlanes ?? []);
    const etcd = [strayPeer(machine) ?? machine, ...peers].find((peer) => peer.etcd.serving)?.etcd;
    if (etcd?.data) return { cluster: etcd.data.cluster, led: etcd.leader !== undefined };
    await sleep(BLOCKED_POLL_MS);
  }
}

export const etcdRemoveMember: Method = {
  ...common,
  name: 'EtcdRemoveMemberByID',
  request: 'RemoveMemberRequest',
  describe: (request) => ({ changing: true, subject: BigInt(text(request, 'id')).toString(16).padStart(16, '0') }),
  async handle(context) {
    const { cluster, led } = await anyEtcd(context, 'etcd remove member');
    const id = text(context.request, 'id');
    const member = cluster.members.find((candidate) => decimal(candidate.id) === id);
    const failed = (why: string): Status =>
      new Status('Unknown', `failed to remove member: failed to remove member ${id}: ${why}`);
    if (!led) throw failed('etcdserver: no leader');
    if (!member) throw new Status('NotFound', `failed to remove member ${id}: etcdserver: member not found`);
    const refusal = cluster.refusalToRemove(member);
    if (refusal) throw failed(refusal);
    cluster.remove(member);
    member.machine.record('evicted');
    context.machine.realm?.settle();
    context.send({});
  },
};

export const etcdLeave: Method = {
  ...common,
  name: 'EtcdLeaveCluster',
  async handle({ machine, send, sleep }) {
    controlPlaneConfig(machine, 'etcd leave');
    if (machine.etcd.refusalToLeave?.retried) await sleep(machine.times.etcdLeave);
    const refusal = machine.etcd.refusalToLeave;
    if (refusal) throw new Status('Unknown', `failed to leave cluster: ${refusal.error}`);
    // Talos takes another cluster's "member not found" for success, and deletes its data.
    machine.etcd.leave({ staysListed: strayPeer(machine) !== undefined });
    send({});
  },
};

export const etcdForfeitLeadership: Method = {
  ...common,
  name: 'EtcdForfeitLeadership',
  reply: 'Text',
  async handle({ machine, send, sleep }) {
    controlPlaneConfig(machine, 'etcd forfeit leadership');
    const { etcd, times } = machine;
    if (!etcd.healthy) await sleep(times.etcdLeave);
    if (!etcd.healthy || !etcd.data)
      throw new Status('Unknown', 'failed to get local etcd member ID: context deadline exceeded');
    const { cluster, member } = etcd.data;
    const failed = (why: string): Status => new Status('Unknown', `failed to forfeit leadership: ${why}`);
    const stray = strayPeer(machine)?.etcd;
    if (stray && !stray.leader) throw failed('failed to list etcd members: etcdserver: no leader');
    if (stray) throw failed(`failed to find "${member.id}" in list of etcd members`);
    const heir = cluster.listed.find((other) => other !== member);
    if (!heir) throw failed('cannot forfeit leadership, only one member');
    if (cluster.leader !== member) return send({});
    if (heir.learner) throw failed('etcdserver: bad leader transferee');
    if (!cluster.isUp(heir)) {
      await sleep(times.etcdLeave);
      throw failed('etcdserver: request timed out, leader transfer took too long');
    }
    cluster.elect(heir);
    send({ text: heir.hostname });
  },
};
