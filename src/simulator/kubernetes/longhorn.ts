// As much of Longhorn as a roll can see: volumes whose replicas fail with their node, and are rebuilt from a good one.
import type { Fields } from '../data.js';
import { KubeNode, Kubernetes } from './state.js';

const NAMESPACE = 'longhorn-system';

interface Replica {
  node: string;
  /** The boot in which it has its data, or is being rebuilt. */
  bootId: string;
  /** When it is good. Infinity while it is failed. */
  goodAt: number;
}

export class Longhorn {
  readonly #volumes = new Map<string, Replica[]>();
  /** The most copies that any volume has lacked at once. */
  mostShort = 0;

  constructor(
    private readonly cluster: Kubernetes,
    /** How long a replica takes to rebuild. */
    public rebuildMs: number,
  ) {
    for (const kind of ['Volume', 'Replica']) {
      const names = { kind, plural: `${kind.toLowerCase()}s` };
      const spec = { group: 'longhorn.io', names, scope: 'Namespaced', versions: [{ name: 'v1beta2' }] };
      const metadata = { name: `${names.plural}.longhorn.io` };
      cluster.put(
        { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', metadata, spec },
        '',
      ).createdAt = 0;
    }
    cluster.operators.push(this);
  }

  /** An attached volume, with a good replica on each of these Nodes. */
  addVolume(name: string, nodes: readonly string[]): void {
    this.#volumes.set(
      name,
      nodes.map((node) => ({ node, bootId: this.cluster.node(node).bootId, goodAt: 0 })),
    );
  }

  /** Worked out on demand, so that it needs no timer. A boot id shows a reboot that nobody was there to see. */
  reconcile(): void {
    const now = Date.now();
    for (const [name, replicas] of this.#volumes) {
      const up = (it: Replica): KubeNode | undefined =>
        [this.cluster.nodes.get(it.node)].find((node) => node?.kubeletUp);
      for (const it of replicas) if (up(it)?.bootId !== it.bootId) it.goodAt = Infinity;
      const good = replicas.filter(({ goodAt }) => goodAt <= now);
      for (const it of replicas.filter((one) => !good.includes(one))) {
        const node = up(it);
        if (good.length === 0) it.goodAt = Infinity;
        else if (it.goodAt === Infinity && node && !node.unschedulable)
          Object.assign(it, { bootId: node.bootId, goodAt: now + this.rebuildMs });
      }
      this.mostShort = Math.max(this.mostShort, replicas.length - good.length);
      const robustness = good.length === replicas.length ? 'healthy' : good.length > 0 ? 'degraded' : 'faulted';
      this.#put(
        'Volume',
        name,
        { numberOfReplicas: replicas.length },
        { state: good.length > 0 ? 'attached' : 'detached', robustness },
      );
      const stamp = new Date(0).toISOString();
      for (const { node, goodAt } of replicas) {
        const times = { healthyAt: goodAt <= now ? stamp : '', failedAt: goodAt === Infinity ? stamp : '' };
        this.#put('Replica', `${name}-r-${node}`, { volumeName: name, nodeID: node, ...times }, {});
      }
    }
  }

  #put(kind: string, name: string, spec: Fields, status: Fields): void {
    this.cluster.put({ apiVersion: 'longhorn.io/v1beta2', kind, metadata: { name }, spec, status }, NAMESPACE);
  }
}
