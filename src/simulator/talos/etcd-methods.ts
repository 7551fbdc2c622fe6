import type { EtcdCluster, Member } from '../etcd-cluster.js';
import { hostPort } from '../network.js';
import { controlPlaneConfig, READER, type Context, type Method } from './method.js';
import { Status } from './status.js';

const BLOCKED_POLL_MS = 250;
const roles = [...READER, 'os:etcd:backup'];
export const decimal = (id = '0'): string => BigInt(`0x${id}`).toString();

/** Talos gives its etcd client no deadline, so a call waits for as long as etcd is not running. */
export async function localEtcd(
  { machine, sleep }: Context,
  what: string,
): Promise<{ cluster: EtcdCluster; member: Member }> {
  controlPlaneConfig(machine, what);
  for (;;) {
    const { serving, data } = machine.etcd;
    if (serving && data) return data;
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
    if (!context.machine.etcd.leader) throw new Status('Unknown', 'etcdserver: no leader');
    const members = cluster.listed.map(({ id, hostname, addresses, learner }) => {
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
    const { leader, stale, version } = context.machine.etcd;
    const index = stale?.index ?? cluster.index;
    const alarms = [...cluster.alarms].map((alarm) => `memberID:${decimal(member.id)} alarm:${alarm} `);
    context.send({
      status: {
        id: decimal(member.id),
        leader: decimal(leader?.id),
        learner: member.learner,
        errors: [...(leader ? [] : ['etcdserver: no leader']), ...alarms],
        protocol: version,
        storage: cluster.storageVersion,
        dbSize: cluster.dbSize,
        dbSizeInUse: cluster.dbSize / 2,
        raftIndex: index,
        raftAppliedIndex: index,
        raftTerm: cluster.term,
      },
    });
  },
};

export const etcdAlarmList: Method = {
  name: 'EtcdAlarmList',
  shape: 'enveloped',
  request: 'Empty',
  reply: 'AlarmsReply',
  roles,
  async handle(context) {
    const { cluster, member } = await localEtcd(context, 'etcd alarm list');
    if (!context.machine.etcd.leader)
      throw new Status('Unknown', 'failed to list etcd alarms: etcdserver: request timed out');
    context.send({
      alarms: [...cluster.alarms].map((alarm) => ({ id: decimal(member.id), alarm: alarm === 'NOSPACE' ? 1 : 2 })),
    });
  },
};
