import { randomUUID } from 'node:crypto';
import { text, type Fields } from '../data.js';
import type { Machine } from '../machine.js';
import type { StepTimes } from '../options.js';
import type { World } from '../world.js';
import type { DeprecatedApi } from './deprecated-apis.js';
import { kindsOf } from './kinds.js';
import { applyNodeConfig, registerTaints } from './node-labels.js';
import { Objects, type Stored } from './objects.js';
import { uncordonAtBoot } from './talos-drain.js';
import { addVolumes, type VolumeKind } from './volumes.js';

const CNI_SIGNS = /cilium|calico|flannel|canal|weave|kube-router|kube-ovn|antrea|cni/;

export class KubeNode {
  readonly uid = randomUUID();
  readonly createdAt = Date.now();
  addresses: string[] = [];
  bootId = '';
  kubeletVersion = '';
  osImage = '';
  registeredAt = 0;
  looksReadyUntil = 0;
  resourceVersion = 1;
  unschedulable = false;
  /** Besides the one that a cordon brings. */
  taints: { key: string; value?: string | undefined; effect: string }[] = [];
  labels: Fields = {};
  annotations: Fields = {};
  machine: Machine | undefined;
  /** Overrides the Ready condition. */
  forcedReady: boolean | undefined;

  constructor(
    readonly cluster: Kubernetes,
    readonly name: string,
  ) {}

  get kubeletUp(): boolean {
    const { machine } = this;
    if (!machine) return this.forcedReady === true;
    return machine.node === this && machine.kubelet.reports && !machine.faults.nodeNotReady;
  }

  get ready(): boolean {
    if (this.machine?.node !== this && Date.now() < this.looksReadyUntil) return true;
    const cni = this.cluster.cni;
    return this.forcedReady ?? (cni !== undefined && this.runs(cni, cni.createdAt));
  }

  /** Whether a DaemonSet's pod of the given age is ready here. Worked out on demand, so that it needs no timer. */
  runs(daemonSet: Stored, since: number): boolean {
    const key = `${daemonSet.namespace}/${daemonSet.name}`;
    if (!this.kubeletUp || this.cluster.stuckDaemonSets.has(key) || this.cluster.unpullable.has(key)) return false;
    return Date.now() >= Math.max(this.registeredAt, since) + (this.machine ?? this.cluster).times.cni;
  }
}

export interface PodOptions {
  name: string;
  node: string;
  namespace?: string;
  labels?: Record<string, string>;
  /** The kind of its controller. `Node` makes it a mirror pod, and `none` a bare one. Default `ReplicaSet`. */
  owner?: string;
  phase?: string;
  volumes?: VolumeKind[];
}

/** What one etcd cluster holds of Kubernetes. */
export class Kubernetes {
  readonly nodes = new Map<string, KubeNode>();
  readonly objects = new Objects(() => this.now());
  /** As `namespace/name`: DaemonSets whose pods never get ready. */
  readonly stuckDaemonSets = new Set<string>();
  /** As `namespace/name`: DaemonSets, or CoreDNS's Deployment, whose image cannot be pulled. */
  readonly unpullable = new Set<string>();
  /** By `namespace/name` of a pod: when an evicted one is gone. */
  readonly terminating = new Map<string, number>();
  readonly budgets = new Map<string, { labels: Record<string, string>; allowed: number }>();
  /** Each brings its objects up to date before a request is answered. */
  readonly operators: { reconcile(): void }[] = [];
  /** What the API server's metrics say that clients still ask for. */
  readonly deprecatedApis: DeprecatedApi[] = [];

  constructor(
    readonly world: World,
    readonly times: StepTimes,
  ) {
    for (const name of ['default', 'kube-system', 'kube-public', 'kube-node-lease']) this.addNamespace(name);
  }

  /** The UID of the namespace kube-system. */
  get uid(): string {
    return this.objects.get('Namespace', '', 'kube-system')?.uid ?? '';
  }

  /** The first DaemonSet that looks like a network plugin, by its name, images or mounts. */
  get cni(): Stored | undefined {
    return this.objects.all('DaemonSet').find((daemonSet) => daemonSet.isCni);
  }

  established(definition: Stored): boolean {
    return Date.now() >= definition.createdAt + this.times.crdEstablished;
  }

  put(body: Fields, namespace: string): Stored {
    const stored = this.objects.put(body, namespace);
    stored.isCni ||= stored.kind === 'DaemonSet' && CNI_SIGNS.test(JSON.stringify(body));
    return stored;
  }

  /** Installs a CNI, as someone else would, under `namespace/name`. */
  installCni(daemonSet = 'kube-system/cilium'): void {
    const [namespace = '', name = ''] = daemonSet.split('/');
    this.addNamespace(namespace);
    this.put({ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name } }, namespace).isCni = true;
  }

  /** Adds a Node that no simulated machine backs. */
  addNode(name: string, address: string, ready = true): void {
    this.nodes.set(name, Object.assign(new KubeNode(this, name), { addresses: [address], forcedReady: ready }));
  }

  node(name: string): KubeNode {
    const node = this.nodes.get(name);
    if (!node) throw new Error(`No Node is named ${name}.`);
    return node;
  }

  addPod({
    name,
    node,
    namespace = 'default',
    labels = {},
    owner = 'ReplicaSet',
    phase = 'Running',
    volumes,
  }: PodOptions): void {
    const reference = {
      apiVersion: owner === 'Node' ? 'v1' : 'apps/v1',
      kind: owner,
      name,
      uid: randomUUID(),
      controller: true,
    };
    const metadata = {
      name,
      labels,
      ...(owner === 'none' ? {} : { ownerReferences: [reference] }),
      ...(owner === 'Node' ? { annotations: { 'kubernetes.io/config.mirror': reference.uid } } : {}),
    };
    this.addNamespace(namespace);
    const spec = { nodeName: node, ...(volumes && { volumes: addVolumes(this, { namespace, name, node }, volumes) }) };
    this.put({ apiVersion: 'v1', kind: 'Pod', metadata, spec, status: { phase } }, namespace);
  }

  /** Lets this many more evictions of pods with these labels through. The rest get 429. */
  setDisruptionBudget(name: string, labels: Record<string, string>, allowed: number, namespace = 'default'): void {
    this.budgets.set(name, { labels, allowed });
    const spec = { selector: { matchLabels: labels } };
    this.put({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name }, spec }, namespace);
  }

  pods(node?: string): Stored[] {
    for (const [key, goneAt] of this.terminating) {
      const [namespace = '', name = ''] = key.split('/');
      if (Date.now() >= goneAt && this.terminating.delete(key)) this.objects.delete('Pod', namespace, name);
    }
    return this.objects.all('Pod').filter((pod) => node === undefined || text(pod.body, 'spec.nodeName') === node);
  }

  register(machine: Machine): void {
    const name = machine.hostname.toLowerCase();
    const node = this.nodes.get(name) ?? new KubeNode(this, name);
    if (machine.config && !this.nodes.has(name)) registerTaints(node, machine.config);
    if (machine.config) applyNodeConfig(node, machine.config);
    this.nodes.set(name, node);
    node.addresses = machine.kubeletAddresses;
    node.kubeletVersion = machine.kubelet.version;
    node.osImage = `Talos (${machine.slots.running.tag})`;
    if (machine.node === node) return;
    Object.assign(node, { machine, bootId: machine.kernelBootId, registeredAt: this.now() });
    node.labels['kubernetes.io/hostname'] = name;
    if (machine.config?.controlPlane) node.labels['node-role.kubernetes.io/control-plane'] = '';
    machine.node = node;
    machine.record('registered');
    uncordonAtBoot(node);
  }

  /** Talos creates the objects that are missing, and never changes one. */
  createManifests(bodies: Fields[]): void {
    const kinds = kindsOf(this);
    for (const body of bodies) {
      const kind = text(body, 'kind');
      const namespaced = kinds.find((known) => known.kind === kind)?.namespaced ?? true;
      const namespace = namespaced ? text(body, 'metadata.namespace') || 'default' : '';
      if (!this.objects.get(kind, namespace, text(body, 'metadata.name'))) this.put(body, namespace);
    }
  }

  private addNamespace(name: string): void {
    if (!this.objects.get('Namespace', '', name))
      this.put({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, '');
  }

  /** A cluster that starts out running has been up for a day. */
  private now(): number {
    return Date.now() - (this.world.skipped ? 24 * 3_600_000 : 0);
  }
}
