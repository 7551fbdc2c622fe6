// What a rule is, and what it is shown.
import type { Link } from '../../preflight/machine.js';
import type { Role } from '../../spec/fields.js';
import type { Spec } from '../../spec/schema.js';
import type { ConfigFacts, InstallTarget } from '../facts.js';
import type { ManifestFacts } from '../manifest.js';
import type { Component, ConfigSettings } from '../config-settings.js';
import type { Storage } from '../provision.js';
import { defaultKubernetes, parseVersion } from '../versions.js';

/** What cluster.yaml says of a node. A spec does not carry it, so only `prepare` and `validate` know it. */
export interface Declared {
  isOfBundle: boolean;
  /** Whether the file says that the node needs no DHCP. */
  addressFromPlatform?: boolean;
  /** Whether the file has patches for all nodes or for this one's role. */
  hasSharedPatches: boolean;
  /** Undefined for a config that another tool rendered. */
  rendered: Rendered | undefined;
}

export interface Rendered {
  cluster: string;
  endpoint: string;
  /** Whether the endpoint is this node's address, or a VIP that it shares. */
  servesEndpoint: boolean;
  talosVersion: string;
  kubernetesVersion: string;
  install: InstallTarget;
  /** The installImage or the schematic id, where the file has one. */
  installer: string | undefined;
  nameservers: readonly string[];
  vip: string | undefined;
  isStatic: boolean;
  isGatewayOffLink: boolean;
  /** Whether the file says which link gets the static address and the VIP. */
  namesLink: boolean;
  /** The user's own, in the order that they apply. */
  patches: readonly { documents: readonly unknown[]; written?: readonly unknown[] | undefined }[];
}

/** What the machine itself reports. Only preflight knows it, and only of a node that is to get a config. */
export interface Observed {
  links: Link[];
  resolvers: string[];
  /** Whether it is in maintenance mode, so that its /var starts empty. */
  isNew: boolean;
  secureBoot?: boolean | undefined;
  /** Whether it installs Talos when it gets its config. */
  installs?: boolean;
  bootedWithUki?: boolean | undefined;
  uuid?: string | undefined;
  /** Those that it uses now. */
  timeServers?: string[] | undefined;
  /** Undefined for a container, and where the install disk is not known. */
  storage?: Storage | undefined;
}

export interface RuleNode {
  name: string;
  role: Role;
  address: string;
  maintenanceAddress?: string | undefined;
  meshAddress?: string | undefined;
  facts: ConfigFacts;
  settings: ConfigSettings;
  talosVersion?: string | undefined;
  platform?: string | undefined;
  declared?: Declared | undefined;
  machine?: Observed | undefined;
  /** The endpoint in the config that it runs now. */
  liveEndpoint?: string | undefined;
  /** The CNIs that this config has Talos install. */
  liveCnis?: string[] | undefined;
}

export interface RuleCluster {
  /** The nodes whose config could be read. */
  nodes: readonly RuleNode[];
  /** Of all that are declared. */
  controlPlaneCount: number;
  /** The node whose config speaks for the cluster. */
  reference: RuleNode | undefined;
  mesh: Spec['mesh'];
  /** The manifest that firstboot applies. */
  cniManifest: ManifestFacts | undefined;
  /** What the `cni` of cluster.yaml asks for. `other`: it names only the DaemonSet to wait for. */
  declaredCni?: 'default' | 'manifest' | 'none' | 'other' | undefined;
  /** The one that is waited for, as `<namespace>/<name>`. */
  cniDaemonSet?: string | undefined;
}

export interface Fault {
  /** Completes "The config of <node> ...". It quotes nothing that may be a secret. */
  what: string;
  /** A sentence, without its full stop. */
  remedy: string;
  field?: string | undefined;
  /** The value or key at fault, by which its patch is found. It is never shown. */
  value?: string | undefined;
  /** The patch, where the rule itself knows it. */
  patch?: object | undefined;
  /** Makes it a warning under any rule: something that firstboot cannot see may make it work. */
  unsure?: boolean | undefined;
}

export interface Rule {
  name: string;
  /**
   * `always`: refused. `refuse`: refused, unless the node has that config already. `confirm`: the same, until the rule
   * is acknowledged. `warn`: a warning, until the rule is acknowledged.
   * A new rule is never `always`, since that could stop a running cluster.
   */
  level: 'always' | 'refuse' | 'confirm' | 'warn';
  /** The first call does what is the same for all nodes, so that a rule's cost is linear in them. */
  check(cluster: RuleCluster): (node: RuleNode) => Fault[];
}

export function rule(
  name: string,
  level: Rule['level'],
  check: (node: RuleNode, cluster: RuleCluster) => Fault[],
): Rule {
  return { name, level, check: (cluster) => (node) => check(node, cluster) };
}

export function when(condition: unknown, fault: Fault): Fault[] {
  return condition ? [fault] : [];
}

export const PATH = /^(\/[\w.:@-]+)+\/?$/;

/** A secret can be pasted anywhere, so the user's text is shown only where it has the form that its field calls for. */
export function shown(text: string | undefined, form: RegExp, otherwise: string): string {
  return text !== undefined && text.length <= 120 && form.test(text) ? text : otherwise;
}

export function controlPlanesOf({ nodes }: RuleCluster): RuleNode[] {
  return nodes.filter(({ role }) => role === 'controlplane');
}

/** Where etcd and Kubernetes reach the node. */
export function clusterAddressOf(node: RuleNode, { mesh }: RuleCluster): string {
  return (mesh?.clusterTraffic && node.meshAddress) || node.address;
}

/** The Talos that runs this config: a running node is upgraded to its installer's. */
export function talosOf({ settings, talosVersion, machine }: RuleNode): string | undefined {
  const tag = /:(v\d+\.\d+\.\d+)[^:/]*(@.*)?$/.exec(settings.installImage[0]?.value ?? '')?.[1];
  return machine?.isNew && !machine.installs ? (talosVersion ?? tag) : (tag ?? talosVersion);
}

/** Undefined where nothing tells. */
export function talosMinorOf(node: RuleNode): number | undefined {
  return parseVersion(talosOf(node))?.[1];
}

/** Whether this node's config decides how the component runs. A worker's decides only for its kubelet. */
export function runsOn({ role, settings }: RuleNode, component: Component): boolean {
  if (component === 'kubelet') return true;
  const isOff = settings.componentsOff.some(({ value }) => value === component);
  return role === 'controlplane' && !isOff && (component !== 'kube-proxy' || settings.kubeProxy.value);
}

/** Undefined where the node does not run the component. */
export function kubernetesVersionOf(node: RuleNode, component: Component): string | undefined {
  if (!runsOn(node, component)) return undefined;
  const named = node.facts.kubernetesVersions[component === 'kube-proxy' ? 'kube-apiserver' : component];
  return named ?? defaultKubernetes(talosOf(node) ?? '');
}
