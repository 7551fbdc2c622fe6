import { randomUUID } from 'node:crypto';
import { list, text } from '../data.js';
import type { Machine } from '../machine.js';
import { RELEASES } from '../options.js';
import { applyConfiguration } from './apply.js';
import { bootstrap } from './bootstrap.js';
import { getResource, listResources } from './cosi.js';
import { clientConfiguration, kubeconfig } from './credentials.js';
import { etcdMemberList, etcdRemoveMember, etcdStatus } from './etcd-methods.js';
import { healthCheck } from './health.js';
import { timestamp } from './messages.js';
import { ADMIN, OPERATOR, READER, type Method } from './method.js';
import { servicesOf } from './services.js';
import { Status } from './status.js';

const simple = { shape: 'enveloped', request: 'Empty', roles: READER } as const;
const since113 = (machine: Machine): boolean => machine.version !== '1.12';
const missing = (verb: string, path: string): Status =>
  new Status('Unknown', `${verb} ${path}: no such file or directory`);

const version: Method = {
  ...simple,
  name: 'Version',
  reply: 'VersionReply',
  inMaintenance: since113,
  handle: ({ machine, send }) =>
    send({
      version: {
        tag: RELEASES[machine.version].tag,
        sha: 'simulated',
        goVersion: 'go1.25',
        os: 'linux',
        arch: 'amd64',
      },
      platform: { name: machine.platform, mode: machine.mode },
      features: { rbac: true },
    }),
};

const time: Method = {
  ...simple,
  name: 'Time',
  reply: 'TimeReply',
  inMaintenance: since113,
  handle({ machine: { faults }, send }) {
    const server = 'time.cloudflare.com';
    if (faults.clockUnsynced) throw new Status('Unknown', `error querying NTP server "${server}": i/o timeout`);
    send({ server, local: timestamp(Date.now() + (faults.clockOffsetMs ?? 0)), remote: timestamp(Date.now()) });
  },
};

const serviceList: Method = {
  ...simple,
  name: 'ServiceList',
  reply: 'ServicesReply',
  inMaintenance: since113,
  handle({ machine, send }) {
    const ts = timestamp(machine.bootedAt);
    const services = servicesOf(machine).map(({ id, state, healthy, event }) => ({
      id,
      state,
      events: { events: [{ msg: event, state, ts }] },
      health: {
        unknown: healthy === undefined,
        healthy,
        lastChange: ts,
        lastMessage: healthy === false ? event.replace('Health check failed: ', '') : '',
      },
    }));
    send({ services });
  },
};

const listFiles: Method = {
  name: 'List',
  shape: 'stream',
  request: 'PathRequest',
  reply: 'FileReply',
  roles: READER,
  describe: (request) => ({ subject: text(request, 'path') }),
  handle({ machine: { etcd, bootedAt }, request, send }) {
    const path = text(request, 'path').replace(/\/+$/, '');
    if (path !== '/var/lib/etcd' || etcd.state === 'waiting') throw missing('lstat', path);
    const directory = { isDir: true, mode: 2 ** 31 + 0o700, size: 20, modified: timestamp(bootedAt).seconds };
    send({ ...directory, name: path, relativeName: '.' });
    if (etcd.data) send({ ...directory, name: `${path}/member`, relativeName: 'member' });
  },
};

const read: Method = {
  name: 'Read',
  shape: 'stream',
  request: 'PathRequest',
  reply: 'Data',
  roles: ADMIN,
  describe: (request) => ({ subject: text(request, 'path') }),
  handle({ machine, request, send }) {
    const path = text(request, 'path');
    if (path !== '/proc/sys/kernel/random/boot_id') throw missing('stat', path);
    send({ bytes: Buffer.from(`${machine.bootId}\n`) });
  },
};

const reboot: Method = {
  ...simple,
  name: 'Reboot',
  reply: 'Text',
  roles: OPERATOR,
  describe: () => ({ changing: true }),
  handle({ machine, send }) {
    if (machine.mode === 'container')
      throw new Status('FailedPrecondition', 'method is not supported in container mode');
    machine.shutDown(() => machine.reboot());
    send({ text: randomUUID() });
  },
};

const reset: Method = {
  ...simple,
  name: 'Reset',
  request: 'ResetRequest',
  reply: 'Text',
  roles: ADMIN,
  describe: () => ({ changing: true }),
  handle({ machine, request, send }) {
    const labels = list(request, 'partitions').map((partition) => text(partition, 'label'));
    const { etcd } = machine;
    send({ text: randomUUID() });
    machine.shutDown(() => {
      // A container only stops: it does not leave etcd, and nothing is wiped.
      if (machine.mode === 'container') return machine.halt('off', true);
      if (request['graceful'] && etcd.data) {
        // A member that cannot leave fails the sequence, which ends in a reboot with nothing erased.
        if (!etcd.healthy || etcd.data.cluster.members.length === 1) return machine.reboot();
        etcd.data.cluster.remove(etcd.data.member);
        etcd.data = undefined;
      }
      if (request['reboot']) machine.reboot();
      else machine.halt('off', true);
      if (labels.length === 0) machine.storage.eraseDisk(machine.stored.systemDisk);
      else machine.storage.eraseLabels(labels);
      machine.record('wiped', labels.join());
    });
  },
};

const machineService = [
  applyConfiguration,
  bootstrap,
  version,
  serviceList,
  listFiles,
  read,
  reboot,
  reset,
  etcdMemberList,
  etcdStatus,
  etcdRemoveMember,
  kubeconfig,
  clientConfiguration,
];

export const METHODS: Record<string, Method> = {
  ...Object.fromEntries(machineService.map((method) => [`/machine.MachineService/${method.name}`, method])),
  '/time.TimeService/Time': time,
  '/cluster.ClusterService/HealthCheck': healthCheck,
  '/cosi.resource.State/Get': getResource,
  '/cosi.resource.State/List': listResources,
};
