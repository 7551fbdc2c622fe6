// The nodes under test, seen only through their APIs, with the adapter that the product uses.
import { parseAllDocuments, stringify } from 'yaml';
import { CONVERGENCE, convergenceOf, stageOf } from '../../src/activities/resources.js';
import { type Kubeconfig, parseKubeconfig } from '../../src/adapters/credentials/kubeconfig.js';
import { parseTalosconfig } from '../../src/adapters/credentials/talosconfig.js';
import { digestOf } from '../../src/adapters/digest.js';
import { connectKubernetes, type KubernetesApi } from '../../src/adapters/kubernetes/api.js';
import { configOf } from '../../src/adapters/talos/running.js';
import { ConfigGenerator } from '../../src/adapters/talos/generate.js';
import type { Answer, AuthenticatedTarget, Resource, ResourceName, Target } from '../../src/adapters/talos/port.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { hostAndPort } from '../../src/domain/address.js';
import { toMs } from '../../src/domain/duration.js';
import { clusterConfigs, type ClusterConfigs } from '../support/configs.js';
import { until } from '../support/until.js';
import { type ClusterFile, type Node, type NodesFile, nodesOf } from './nodes-file.js';

/** What differs between real nodes and simulated ones. No fact can tell which it has. */
export interface Bench {
  trying?(title: string): void;
  secrets(): Promise<string>;
  keep?(talosconfig: string): void;
  /** Stops a container and starts it again, with its volumes. */
  restart(node: Node): Promise<void>;
  /** An installer that fails after it has partitioned the disk, or whose Talos fails in its first boot. */
  brokenInstaller(node: Node, fails: 'install' | 'boot'): string;
  /** Blanks a machine's disk from outside, and starts it. */
  blank(node: Node): Promise<void>;
  /** Takes the ISO out, and restarts the machine. */
  eject(node: Node): Promise<void>;
}

const CALL_MS = 60_000;

export function valueOf<T>(answer: Answer<T>): T {
  if (!answer.ok) throw new Error(`The call failed: ${answer.reason}`);
  return answer.value;
}

export class Site<File extends NodesFile = ClusterFile> {
  readonly talos = createTalos();
  readonly nodes: Node[];
  readonly minor: number;
  readonly timeoutMs: number;
  readonly isContainer: boolean;
  readonly endpoint: string;
  readonly #configs = new Map<Node, string>();
  #cluster: ClusterConfigs | undefined;

  constructor(
    readonly file: File,
    readonly bench: Bench,
  ) {
    this.nodes = nodesOf(file);
    this.minor = Number(file.talosVersion.split('.')[1]);
    this.timeoutMs = toMs(file.timeout);
    this.isContainer = file.platform === 'container';
    this.endpoint = `https://${hostAndPort(this.nodes[0]?.address ?? '', 6443)}`;
  }

  get worker(): Node {
    if (!this.file.worker) throw new Error('This fact must say that it needs a worker.');
    return this.file.worker;
  }

  get cluster(): ClusterConfigs {
    if (!this.#cluster) throw new Error('The facts build on one another: run them all.');
    return this.#cluster;
  }

  /** Every supported Talos takes the layout of 1.12, so one set of patches serves them all. */
  async generate(): Promise<void> {
    const { file, endpoint } = this;
    const secrets = await this.bench.secrets();
    this.#cluster = clusterConfigs({ name: 'conformance', endpoint, secrets });
    this.bench.keep?.(this.#cluster.talosconfig);
    for (const node of this.nodes) {
      const patches = [
        { apiVersion: 'v1alpha1', kind: 'HostnameConfig', hostname: `${node.name}.conformance.test`, auto: 'off' },
        { cluster: { discovery: { enabled: false } } },
        ...(file.install ? [{ machine: { install: file.install } }] : []),
        ...file.patches,
      ];
      const made = await new ConfigGenerator('talosctl').config({
        secrets,
        cluster: 'conformance',
        endpoint,
        contract: 'v1.12',
        kubernetesVersion: file.kubernetesVersion,
        role: node === file.worker ? 'worker' : 'controlplane',
        patches: patches.map((patch) => stringify(patch)),
      });
      if (!made.made) throw new Error(`The config of ${node.name} cannot be made: ${made.reason}`);
      this.#configs.set(node, `# A comment, which the node keeps.\n${made.text}`);
    }
  }

  /** The node's config, with values set at dotted paths of its first document. */
  config(node: Node, changes: Record<string, unknown> = {}): string {
    const config = this.#configs.get(node) ?? '';
    if (Object.keys(changes).length === 0) return config;
    const documents = parseAllDocuments(config);
    for (const [path, value] of Object.entries(changes)) documents[0]?.setIn(path.split('.'), value);
    return documents.map((document) => document.toString({ lineWidth: 0 })).join('');
  }

  insecure({ address }: Node): Target {
    return { address, timeoutMs: CALL_MS, lane: 'conformance' };
  }

  target(node: Node, talosconfig = this.cluster.talosconfig): AuthenticatedTarget {
    const parsed = parseTalosconfig(talosconfig);
    if (typeof parsed === 'string') throw new Error(`The talosconfig ${parsed}.`);
    return { ...this.insecure(node), credentials: parsed.credentials };
  }

  targetAs(node: Node, role: string): AuthenticatedTarget {
    return this.target(node, this.cluster.talosconfigFor({ roles: [role] }));
  }

  async resources(target: Target, name: ResourceName): Promise<Resource[]> {
    return valueOf(await this.talos.read(target, [name])).resources[name];
  }

  async stage(target: Target): Promise<string> {
    return stageOf(await this.resources(target, 'machineStatus'));
  }

  /** Whether the node has exactly these bytes. A failed comparison of the texts would print their keys. */
  async has(node: Node, which: 'activeConfig' | 'persistentConfig', config: string): Promise<boolean> {
    return configOf(await this.resources(this.target(node), which)) === config;
  }

  async kubeconfig(node: Node): Promise<Kubeconfig> {
    const parsed = parseKubeconfig(valueOf(await this.talos.kubeconfig(this.target(node))));
    if (typeof parsed === 'string') throw new Error(`The kubeconfig ${parsed}.`);
    return parsed;
  }

  /** Asks this node's own API server. */
  async kubernetes<T>(node: Node, use: (api: KubernetesApi) => Promise<T>): Promise<T> {
    const server = `https://${hostAndPort(node.address, 6443)}`;
    const api = connectKubernetes({ ...(await this.kubeconfig(node)), server }, { timeoutMs: CALL_MS });
    return use(api).finally(() => api.close());
  }

  until<T>(look: () => T | Promise<T>): Promise<NonNullable<T>> {
    return until(look, this.timeoutMs);
  }

  async converged(node: Node, config = this.config(node)): Promise<void> {
    await this.until(async () => {
      const { resources } = valueOf(await this.talos.read(this.target(node), CONVERGENCE));
      return convergenceOf(resources, digestOf(config)).state === 'converged';
    });
  }

  async etcdIs(node: Node, state: string): Promise<void> {
    await this.until(async () => valueOf(await this.talos.etcdService(this.target(node))).state === state);
  }

  /** Waits until the node has its member resource, or has none. */
  async isMember(node: Node, wanted: boolean): Promise<void> {
    await this.until(async () => (await this.resources(this.target(node), 'etcdMember')).length > 0 === wanted);
  }

  async down(node: Node): Promise<void> {
    await this.until(async () => !(await this.talos.read({ ...this.target(node), timeoutMs: 5000 }, ['version'])).ok);
  }

  /** Returns once the node has begun a new boot. */
  async reboot(node: Node): Promise<void> {
    if (this.isContainer) return this.bench.restart(node);
    const bootId = async (): Promise<string> => valueOf(await this.talos.bootId(this.target(node)));
    const before = await bootId();
    valueOf(await this.talos.reboot(this.target(node)));
    await this.until(async () => (await bootId()) !== before);
  }
}
