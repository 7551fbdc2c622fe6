// What the rest of firstboot knows of Talos. No text in these types comes from talosctl or a node as it was printed.
import type { X509Certificate } from 'node:crypto';
import type { ClientHttp2Session } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import type { EtcdMember } from '../../domain/etcd.js';

/** The current context of a talosconfig, as PEM. */
export interface TalosCredentials {
  ca: string;
  crt: string;
  key: string;
}

export interface Opened {
  session: ClientHttp2Session;
  socket: TLSSocket;
}

export interface Connection {
  readonly isOpen: boolean;
  use<T>(target: Target, use: (opened: Opened) => Promise<Answer<T>>): Promise<Answer<T>>;
}

export interface Target {
  address: string;
  /** Without credentials the call is insecure, which only a machine in maintenance mode accepts. */
  credentials?: TalosCredentials | undefined;
  /** Over gRPC, a server with any other key is sent nothing. As in `ServerCertificate`. */
  certFingerprint?: string | undefined;
  /** Reads with credentials, and a change that has no stream, use this in place of a connection of their own. */
  connection?: Connection | undefined;
  timeoutMs: number;
  signal?: AbortSignal | undefined;
  /** The cluster. Processes are shared fairly between lanes. */
  lane: string;
}

export type AuthenticatedTarget = Target & { credentials: TalosCredentials };

export type FaultKind =
  | 'refused'
  | 'silent'
  | 'dropped'
  | 'unknown-authority'
  | 'wrong-name'
  | 'server-certificate-dates'
  | 'certificate-required'
  | 'client-rejected'
  | 'fingerprint-mismatch'
  | 'denied'
  | 'not-found'
  | 'unimplemented'
  | 'interrupted'
  | 'unreadable'
  | 'other';

export interface Fault {
  ok: false;
  kind: FaultKind;
  /** In our own words, and safe to show. */
  reason: string;
}

export type Answer<T> = { ok: true; value: T } | Fault;

export interface Resource {
  id: string;
  spec: unknown;
}

/** The resources that firstboot reads: namespace, type, and the id where only one is wanted. */
export const RESOURCES = {
  machineStatus: ['runtime', 'MachineStatuses.runtime.talos.dev', 'machine'],
  activeConfig: ['config', 'MachineConfigs.config.talos.dev', 'v1alpha1'],
  persistentConfig: ['config', 'MachineConfigs.config.talos.dev', 'persistent'],
  cri: ['runtime', 'Services.v1alpha1.talos.dev', 'cri'],
  unattendedInstall: ['runtime', 'UnattendedInstallStatuses.runtime.talos.dev'],
  etcdMember: ['etcd', 'EtcdMembers.etcd.talos.dev'],
  disks: ['runtime', 'Disks.block.talos.dev'],
  volumes: ['runtime', 'DiscoveredVolumes.block.talos.dev'],
  volumeStatuses: ['runtime', 'VolumeStatuses.block.talos.dev'],
  diagnostics: ['runtime', 'Diagnostics.runtime.talos.dev'],
  systemDisk: ['runtime', 'SystemDisks.block.talos.dev'],
  systemInformation: ['hardware', 'SystemInformations.hardware.talos.dev'],
  links: ['network', 'LinkStatuses.net.talos.dev'],
  addresses: ['network', 'AddressStatuses.net.talos.dev'],
  addressSpecs: ['network', 'AddressSpecs.net.talos.dev'],
  resolvers: ['network', 'ResolverStatuses.net.talos.dev'],
  timeServers: ['network', 'TimeServerStatuses.net.talos.dev'],
  platform: ['runtime', 'PlatformMetadatas.talos.dev'],
  securityState: ['runtime', 'SecurityStates.talos.dev'],
  version: ['runtime', 'Versions.runtime.talos.dev'],
  extensions: ['runtime', 'ExtensionStatuses.runtime.talos.dev'],
  staticPods: ['k8s', 'StaticPodStatuses.kubernetes.talos.dev'],
  manifests: ['controlplane', 'Manifests.kubernetes.talos.dev'],
  timeStatus: ['runtime', 'TimeStatuses.v1alpha1.talos.dev'],
  discoveredMembers: ['cluster', 'Members.cluster.talos.dev'],
  nodename: ['k8s', 'Nodenames.kubernetes.talos.dev'],
  kubeSpanPeers: ['kubespan', 'KubeSpanPeerStatuses.kubespan.talos.dev'],
} as const satisfies Record<string, readonly [string, string, string?]>;

export const BOOT_ID_FILE = '/proc/sys/kernel/random/boot_id';
export const ETCD_DIRECTORY = '/var/lib/etcd';

export type ResourceName = keyof typeof RESOURCES;

export interface Reading<Name extends ResourceName> {
  /** Empty only where the node says that it has no such resource, or does not know the type. */
  resources: Record<Name, Resource[]>;
  /** Of the server that answered an insecure read. */
  certificate?: ServerCertificate;
}

export interface ServerCertificate {
  /** The base64 SHA-256 of its public key. */
  fingerprint: string;
  /** The id of the key that signed it, in hex. */
  issuer?: string | undefined;
  /** When the node issued it, by the node's clock. */
  notBefore: number;
}

/** Reads resources from one node. Any read that fails fails them all. */
export type ResourceReader = <Name extends ResourceName>(
  target: Target,
  names: readonly Name[],
) => Promise<Answer<Reading<Name>>>;

export type ApplyMode = 'auto' | 'no-reboot' | 'reboot' | 'staged' | 'try';

export interface ApplyOptions {
  mode: ApplyMode;
  /** The machine must present this certificate, or it gets nothing. */
  certFingerprint?: string;
  dryRun?: boolean;
  tryTimeoutMs?: number;
}

export type ApplyResult =
  /** `effect` is the node's word, which in maintenance mode says nothing of the install that follows. */
  | { outcome: 'accepted'; effect: 'live' | 'reboot' | 'staged' | 'try' | 'unstated' }
  /** The node did not take it, for certain. */
  | { outcome: 'refused'; why: 'invalid' | 'needs-reboot' | 'mode' | 'busy' | 'denied' | 'not-reached'; reason: string }
  | { outcome: 'unknown'; reason: string };

export interface BootstrapResult {
  /** `not-yet` and `refused` changed nothing; `exists` means that the node holds etcd data. */
  outcome: 'accepted' | 'not-yet' | 'exists' | 'refused' | 'unknown';
  reason: string;
}

export interface EtcdStatus {
  memberId: string;
  /** Undefined while there is no leader. */
  leaderId: string | undefined;
  learner: boolean;
}

export interface EtcdService {
  state: string;
  /** It stopped trying to join, and tries again only after a reboot. */
  gaveUpJoining: boolean;
}

export type Validation =
  | { verdict: 'valid' }
  | { verdict: 'invalid'; reasons: string[] }
  | { verdict: 'unknown-kind'; kind: string }
  | { verdict: 'none'; reason: string };

export interface HealthRequest {
  controlPlanes: string[];
  workers: string[];
  waitMs: number;
  onWaiting?: (check: HealthCheck) => void;
}

/** A check that has not passed, and the addresses and hostnames that its reason mentions. */
export interface HealthCheck {
  check: string;
  /** Match these against known names before showing any: they are words of talosctl's output. */
  mentions: string[];
}

export type HealthResult =
  { verdict: 'healthy' } | ({ verdict: 'unhealthy' } & HealthCheck) | { verdict: 'none'; reason: string };

/** A node's state, which can be read over gRPC or through talosctl. */
export interface NodeReader {
  read: ResourceReader;
  bootId(target: AuthenticatedTarget): Promise<Answer<string>>;
  /** Those in a file. A key that is in it too goes no further. */
  certificates(target: AuthenticatedTarget, path: string): Promise<Answer<X509Certificate[]>>;
  etcdService(target: AuthenticatedTarget): Promise<Answer<EtcdService>>;
  etcdDirectory(target: AuthenticatedTarget): Promise<Answer<'empty' | 'data'>>;
  /** These two hang until the time limit while the node's etcd is not running. */
  etcdMembers(target: AuthenticatedTarget): Promise<Answer<EtcdMember[]>>;
  etcdStatus(target: AuthenticatedTarget): Promise<Answer<EtcdStatus>>;
}
