import { text } from '../data.js';
import type { Machine } from '../machine.js';
import { issue } from '../pki.js';
import { applyConfiguration } from './apply.js';
import { bootstrap } from './bootstrap.js';
import { getResource, listResources, watchResource } from './cosi.js';
import { clientConfiguration, kubeconfig } from './credentials.js';
import { etcdAlarmList, etcdMemberList, etcdStatus } from './etcd-methods.js';
import { events } from './events.js';
import { healthCheck } from './health.js';
import { dmesg, logs } from './logs.js';
import { etcdForfeitLeadership, etcdLeave, etcdRemoveMember } from './membership-methods.js';
import { timestamp } from './messages.js';
import { ADMIN, OPERATOR, READER, refuseInContainer, type Method } from './method.js';
import { reset } from './reset.js';
import { servicesOf } from './services.js';
import { etcdRecover, etcdSnapshot } from './snapshot-methods.js';
import { Status } from './status.js';
import { imagePull, legacyImagePull, legacyUpgrade, lifecycleUpgrade, rollback } from './upgrade-methods.js';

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
        tag: machine.tag,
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
  handle({ machine: { faults, clock }, send }) {
    const [server] = clock.servers;
    if (!clock.synced) throw new Status('Unknown', `error querying NTP server "${server}": i/o timeout`);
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
    const services = servicesOf(machine).map(({ id, state, healthy, event, time: at }) => ({
      id,
      state,
      events: { events: [{ msg: event, state, ts: at ? timestamp(at) : ts }] },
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
  handle({ machine: { etcd, bootedAt, version: release }, request, send }) {
    const path = text(request, 'path').replace(/\/+$/, '');
    const removed = etcd.state === 'left' && release !== '1.14';
    if (path !== '/var/lib/etcd' || etcd.state === 'waiting' || removed) throw missing('lstat', path);
    const directory = { isDir: true, mode: 2 ** 31 + 0o700, size: 20, modified: timestamp(bootedAt).seconds };
    send({ ...directory, name: path, relativeName: '.' });
    if (etcd.hasFiles) send({ ...directory, name: `${path}/member`, relativeName: 'member' });
  },
};

const FILES = new Map<string, (machine: Machine) => string | undefined>([
  ['/proc/sys/kernel/random/boot_id', ({ kernelBootId }) => `${kernelBootId}\n`],
  ['/etc/kubernetes/pki/ca.crt', ({ kubelet }) => kubelet.config?.kubernetesCAs.join('')],
  [
    '/var/lib/kubelet/pki/kubelet-client-current.pem',
    ({ kubelet, hostname }) => {
      const pair = kubelet.issuer && issue(kubelet.issuer, { usage: 'client', commonName: `system:node:${hostname}` });
      return pair && pair.crt + pair.key;
    },
  ],
]);

const read: Method = {
  name: 'Read',
  shape: 'stream',
  request: 'PathRequest',
  reply: 'Data',
  roles: ADMIN,
  describe: (request) => ({ subject: text(request, 'path') }),
  handle({ machine, request, send }) {
    const path = text(request, 'path');
    const content = FILES.get(path)?.(machine);
    if (content === undefined) throw missing('stat', path);
    send({ bytes: Buffer.from(content) });
  },
};

const reboot: Method = {
  ...simple,
  name: 'Reboot',
  request: 'RebootRequest',
  reply: 'Text',
  roles: OPERATOR,
  describe: (request) => ({ changing: true, ...(request['mode'] === 1 && { powercycle: true }) }),
  handle({ machine, request, send }) {
    refuseInContainer(machine);
    send({ text: machine.shutDown(() => machine.reboot(true, request['mode'] === 1 ? 'firmware' : 'kexec')) });
  },
};

const shutdown: Method = {
  ...simple,
  name: 'Shutdown',
  request: 'ShutdownRequest',
  reply: 'Text',
  roles: OPERATOR,
  describe: (request) => ({ changing: true, subject: request['force'] ? 'force' : 'drain' }),
  handle({ machine, send }) {
    refuseInContainer(machine);
    const { sequencer } = machine;
    send({ text: sequencer.start('shutting down', () => sequencer.unmount(() => machine.halt('off', true)), true) });
  },
};

const serviceRestart: Method = {
  ...simple,
  name: 'ServiceRestart',
  request: 'ServiceRequest',
  reply: 'Text',
  roles: OPERATOR,
  describe: (request) => ({ changing: true, subject: text(request, 'id') }),
  handle({ machine, request, send }) {
    const id = text(request, 'id');
    if (!machine.servicesUp || !servicesOf(machine).some((service) => service.id === id))
      throw new Status('Unknown', `service "${id}" not defined`);
    if (id !== 'kubelet') throw new Status('Unknown', `service "${id}" doesn't support restart operation via API`);
    machine.kubelet.restart();
    send({ text: `Service "${id}" restarted` });
  },
};

/** `talosctl reset` asks for this to see that maintenance mode is back. */
const disks: Method = {
  ...simple,
  name: 'Disks',
  reply: 'DisksReply',
  inMaintenance: () => true,
  handle: ({ machine, send }) => send({ disks: machine.disks.map((disk) => ({ ...disk, path: disk.dev_path })) }),
};

const machineService = [
  applyConfiguration,
  bootstrap,
  version,
  serviceList,
  listFiles,
  read,
  reboot,
  shutdown,
  reset,
  etcdMemberList,
  etcdStatus,
  etcdRemoveMember,
  etcdAlarmList,
  etcdLeave,
  etcdForfeitLeadership,
  etcdSnapshot,
  etcdRecover,
  serviceRestart,
  legacyImagePull,
  legacyUpgrade,
  rollback,
  events,
  dmesg,
  logs,
  kubeconfig,
  clientConfiguration,
];

export const METHODS: Record<string, Method> = {
  ...Object.fromEntries(machineService.map((method) => [`/machine.MachineService/${method.name}`, method])),
  '/machine.ImageService/Pull': imagePull,
  '/machine.LifecycleService/Upgrade': lifecycleUpgrade,
  '/storage.StorageService/Disks': disks,
  '/time.TimeService/Time': time,
  '/cluster.ClusterService/HealthCheck': healthCheck,
  '/cosi.resource.State/Get': getResource,
  '/cosi.resource.State/List': listResources,
  '/cosi.resource.State/Watch': watchResource,
};
