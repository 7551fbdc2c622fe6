import { text } from '../data.js';
import type { EtcdCluster, Member } from '../etcd-cluster.js';
import { hostPort } from '../network.js';
import { ADMIN, controlPlaneConfig, READER, type Context, type Method } from './method.js';
import { Status } from './status.js';

const BLOCKED_POLL_MS = 250;
const roles = [...READER, 'os:etcd:backup'];
const decimal = (id = '0'): string => BigInt(`0x${id}`).toString();

/** Talos gives its etcd client no deadline, so a call waits for as long as etcd is not running. */
async function localEtcd({ machine, sleep }: Context, what: string): Promise<{ cluster: EtcdCluster; member: Member }> {
  controlPlaneConfig(machine, what);
  for (;;) {
    const { state, data } = machine.etcd;
    if (state === 'running' && data?.cluster.members.includes(data.member)) return data;
    await sleep(BLOCKED_POLL_MS);
  }
}

export const etcdMemberList: Method = {
  name: 'EtcdMemberList',
  shape: 'enveloped',
  request: 'Empty',
  reply: 'MembersReply',
  roles,
  async handle(context) {
    const { cluster, member: own } = await localEtcd(context, 'member list');
    if (own.learner) throw new Status('Unknown', 'etcdserver: rpc not supported for learner');
    if (!cluster.leader) throw new Status('Unknown', 'etcdserver: no leader');
    const members = cluster.members
      .toSorted((a, b) => (a.id < b.id ? -1 : 1))
      .map(({ id, hostname, addresses, learner }) => {
        const urls = (port: number): string[] => addresses.map((address) => `https://${hostPort(address, port)}`);
        return { id: decimal(id), hostname, peerUrls: urls(2380), clientUrls: urls(2379), learner };
      });
    context.send({ names: members.map((member) => member.hostname), members });
  },
};

export const etcdStatus: Method = {
  name: 'EtcdStatus',
  shape: 'enveloped',
  request: 'Empty',
  reply: 'StatusReply',
  roles,
  async handle(context) {
    const { cluster, member } = await localEtcd(context, 'etcd status');
    const { leader } = cluster;
    context.send({
      status: {
        id: decimal(member.id),
        leader: decimal(leader?.id),
        learner: member.learner,
        errors: leader ? [] : ['etcdserver: no leader'],
        protocol: '3.6.8',
        storage: '3.6.0',
        dbSize: 2e6,
        dbSizeInUse: 1e6,
        raftIndex: 9,
        raftAppliedIndex: 9,
        raftTerm: 2,
      },
    });
  },
};

export const etcdRemoveMember: Method = {
  name: 'EtcdRemoveMemberByID',
  shape: 'enveloped',
  request: 'RemoveMemberRequest',
  reply: 'Bare',
  roles: ADMIN,
  describe: () => ({ changing: true }),
  async handle(context) {
    const { cluster } = await localEtcd(context, 'etcd remove member');
    if (!cluster.leader) throw new Status('Unknown', 'etcdserver: no leader');
    const member = cluster.members.find(({ id }) => decimal(id) === text(context.request, 'id'));
    if (!member) throw new Status('NotFound', 'etcdserver: member not found');
    cluster.remove(member);
    member.machine.record('evicted');
    context.machine.realm?.settle();
    context.send({});
  },
};
