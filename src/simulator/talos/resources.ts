import type { Fields } from '../data.js';
import type { Machine } from '../machine.js';
import type { TalosVersion } from '../options.js';
import { toBase64, type Pair } from '../pki.js';
import { addresses, addressSpecs, discovered, kubespanPeers, links, resolvers } from './network-resources.js';
import { servicesOf } from './services.js';
import { SOFTWARE_RESOURCES } from './software-resources.js';

export interface ResourceType {
  type: string;
  namespace: string;
  aliases?: string[];
  /** Spec fields that the table shows. */
  columns?: string[];
  sensitive?: boolean;
  since?: TalosVersion;
  /** Specs by id. An undefined one does not exist. */
  read: (machine: Machine) => Record<string, Fields | Fields[] | string | undefined>;
}

export function machineStatus(machine: Machine): Fields {
  const { stage, clock, node } = machine;
  const unhealthy = servicesOf(machine)
    .filter((service) => !service.healthy)
    .map((service) => service.id);
  const conditions = [
    !clock.synced && { name: 'time', reason: 'time is not synced' },
    unhealthy.length > 0 && { name: 'services', reason: unhealthy.map((id) => `${id} not healthy`).join(', ') },
    stage === 'running' &&
      !node?.ready && {
        name: 'nodeReady',
        reason: `node "${machine.hostname}" ${node ? 'is not ready' : 'status is not available yet'}`,
      },
  ];
  const unmetConditions = stage === 'booting' || stage === 'running' ? conditions.filter(Boolean) : [];
  return { stage, status: { ready: unmetConditions.length === 0, unmetConditions } };
}

function members(machine: Machine): Record<string, Fields> {
  return Object.fromEntries(
    discovered(machine).map((peer) => {
      const { hostname = '', addresses = [], controlPlane = false } = machine.realm?.announced.get(peer) ?? {};
      const spec = {
        nodeId: peer.nodeId,
        addresses,
        hostname,
        machineType: controlPlane ? 'controlplane' : 'worker',
        operatingSystem: `Talos (${peer.tag})`,
        ...(controlPlane ? { controlPlane: { apiServerPort: 6443 } } : {}),
      };
      return [hostname, spec];
    }),
  );
}

const DIAGNOSTICS = {
  'kubelet-csr': 'kubelet server certificate rotation is enabled, but CSR is not approved',
  'address-overlap': 'host and Kubernetes pod/service CIDR addresses overlap',
};

const rootSecrets = ({ crt, key }: Pair): Fields => ({ issuingCA: { crt: toBase64(crt), key: toBase64(key) } });

const diskId = (path: string): string => path.replace('/dev/', '');

export const RESOURCE_TYPES: ResourceType[] = [
  ...SOFTWARE_RESOURCES,
  {
    type: 'MachineConfigs.config.talos.dev',
    namespace: 'config',
    sensitive: true,
    read: ({ config, persistent }) => ({ persistent: persistent?.text, v1alpha1: config?.text }),
  },
  {
    type: 'OSRootSecrets.secrets.talos.dev',
    namespace: 'secrets',
    sensitive: true,
    read: ({ config }) => ({ os: config && rootSecrets(config.ca) }),
  },
  {
    type: 'KubernetesRootSecrets.secrets.talos.dev',
    namespace: 'secrets',
    sensitive: true,
    read: ({ config }) => ({ k8s: config?.controlPlane ? rootSecrets(config.kubernetesCa) : undefined }),
  },
  {
    type: 'MachineTypes.config.talos.dev',
    namespace: 'config',
    read: ({ config }) => ({ 'machine-type': config?.type ?? 'unknown' }),
  },
  {
    type: 'MachineStatuses.runtime.talos.dev',
    namespace: 'runtime',
    columns: ['stage', 'status.ready'],
    read: (machine) => ({ machine: machineStatus(machine) }),
  },
  {
    type: 'Services.v1alpha1.talos.dev',
    namespace: 'runtime',
    aliases: ['svc'],
    columns: ['running', 'healthy'],
    read: (machine) =>
      Object.fromEntries(
        servicesOf(machine)
          .filter(({ state }) => state === 'Running')
          .map(({ id, healthy }) => [id, { running: true, healthy: healthy ?? false, unknown: healthy === undefined }]),
      ),
  },
  {
    type: 'EtcdMembers.etcd.talos.dev',
    namespace: 'etcd',
    columns: ['memberID'],
    read: ({ etcd }) => ({ local: etcd.healthy ? { memberID: etcd.data?.member.id } : undefined }),
  },
  {
    type: 'Disks.block.talos.dev',
    namespace: 'runtime',
    columns: ['pretty_size', 'readonly', 'transport', 'model'],
    read: ({ disks, storage }) =>
      Object.fromEntries(
        [...disks, ...storage.opened.map(([disk]) => disk)].map((disk) => [diskId(disk.dev_path), disk]),
      ),
  },
  {
    type: 'DiscoveredVolumes.block.talos.dev',
    namespace: 'runtime',
    columns: ['type', 'pretty_size', 'name', 'label', 'partition_label'],
    read: ({ storage }) => storage.discovered,
  },
  {
    type: 'SystemDisks.block.talos.dev',
    namespace: 'runtime',
    columns: ['diskID'],
    read: ({ stored: { systemDisk } }) => ({
      'system-disk': systemDisk ? { diskID: diskId(systemDisk), devPath: systemDisk } : undefined,
    }),
  },
  {
    type: 'SystemInformations.hardware.talos.dev',
    namespace: 'hardware',
    columns: ['serialnumber', 'uuid'],
    read: ({ hardware: { serial, uuid }, mode }) => ({
      systeminformation:
        mode === 'container'
          ? undefined
          : {
              manufacturer: 'firstboot',
              productName: 'Simulated machine',
              serialnumber: serial || undefined,
              uuid: uuid || undefined,
            },
    }),
  },
  {
    type: 'PlatformMetadatas.talos.dev',
    namespace: 'runtime',
    columns: ['platform'],
    read: ({ platform, slots }) => ({ platformmetadata: { platform: slots.running.platform ?? platform } }),
  },
  {
    type: 'SecurityStates.talos.dev',
    namespace: 'runtime',
    columns: ['secureBoot'],
    read: ({ secureBoot, slots, mode }) => ({
      securitystate: { secureBoot, bootedWithUKI: (mode !== 'container' && !slots.grub) || undefined },
    }),
  },
  {
    type: 'VolumeStatuses.block.talos.dev',
    namespace: 'runtime',
    columns: ['phase'],
    read: ({ storage }) => storage.statuses,
  },
  {
    type: 'Diagnostics.runtime.talos.dev',
    namespace: 'runtime',
    columns: ['message'],
    read: ({ faults: { diagnostic } }) => (diagnostic ? { [diagnostic]: { message: DIAGNOSTICS[diagnostic] } } : {}),
  },
  {
    type: 'TimeServerStatuses.net.talos.dev',
    namespace: 'network',
    aliases: ['timeservers'],
    columns: ['timeServers'],
    read: ({ clock }) => ({ timeservers: { timeServers: clock.servers } }),
  },
  { type: 'AddressSpecs.net.talos.dev', namespace: 'network', read: addressSpecs },
  {
    type: 'ResolverStatuses.net.talos.dev',
    namespace: 'network',
    aliases: ['resolvers'],
    columns: ['dnsServers'],
    read: resolvers,
  },
  {
    type: 'LinkStatuses.net.talos.dev',
    namespace: 'network',
    aliases: ['link', 'links'],
    columns: ['type', 'kind', 'hardwareAddr'],
    read: links,
  },
  {
    type: 'AddressStatuses.net.talos.dev',
    namespace: 'network',
    aliases: ['address', 'addresses'],
    columns: ['address', 'linkName'],
    read: addresses,
  },
  {
    type: 'HostnameStatuses.net.talos.dev',
    namespace: 'network',
    aliases: ['hostname'],
    columns: ['hostname'],
    read: ({ hostname, config }) => ({
      hostname: { hostname, domainname: config?.hostname.slice(hostname.length + 1) ?? '' },
    }),
  },
  {
    type: 'Nodenames.kubernetes.talos.dev',
    namespace: 'k8s',
    columns: ['nodename'],
    read: ({ hostname, config }) => ({
      nodename: config && { nodename: hostname.toLowerCase(), hostnameVersion: '1', skipNodeRegistration: false },
    }),
  },
  {
    type: 'Versions.runtime.talos.dev',
    namespace: 'runtime',
    columns: ['version'],
    read: ({ tag }) => ({ version: { version: tag } }),
  },
  {
    type: 'TimeStatuses.v1alpha1.talos.dev',
    namespace: 'runtime',
    columns: ['synced'],
    read: ({ clock, mode }) => ({
      node: { synced: clock.synced, epoch: 0, syncDisabled: mode === 'container' },
    }),
  },
  { type: 'Members.cluster.talos.dev', namespace: 'cluster', columns: ['hostname', 'machineType'], read: members },
  {
    type: 'Infos.cluster.talos.dev',
    namespace: 'cluster',
    columns: ['clusterId', 'clusterName'],
    read: ({ config }) => ({ current: config && { clusterId: config.clusterId, clusterName: config.clusterName } }),
  },
  {
    type: 'Identities.cluster.talos.dev',
    namespace: 'cluster',
    aliases: ['identity'],
    columns: ['nodeId'],
    read: ({ config, nodeId }) => ({ local: config && { nodeId } }),
  },
  {
    type: 'KubeSpanPeerStatuses.kubespan.talos.dev',
    namespace: 'kubespan',
    columns: ['label', 'endpoint', 'state'],
    read: kubespanPeers,
  },
  {
    type: 'BootIDs.runtime.talos.dev',
    namespace: 'runtime',
    since: '1.14',
    columns: ['bootID'],
    read: ({ kernelBootId }) => ({ 'boot-id': { bootID: kernelBootId } }),
  },
  {
    type: 'UnattendedInstallStatuses.runtime.talos.dev',
    namespace: 'runtime',
    since: '1.14',
    columns: ['phase'],
    read: ({ unattended }) => ({ 'unattended-install': unattended }),
  },
];
