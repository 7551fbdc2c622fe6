import { endpointOf } from './config.js';
import type { EtcdCluster } from './etcd-cluster.js';
import { Endpoint } from './kubernetes/endpoint.js';
import type { Kubernetes } from './kubernetes/state.js';
import type { Machine } from './machine.js';
import type { World } from './world.js';

/**
 * The running machines that share one cluster identity, and so can find each other. Workers wait in sets that are
 * emptied once, so a change costs work in proportion to the control planes alone.
 */
export class Realm {
  readonly machines = new Set<Machine>();
  readonly controlPlanes = new Set<Machine>();
  readonly clusters: EtcdCluster[] = [];
  /** What each machine last told the discovery service, which keeps it while the machine is down. */
  readonly announced = new Map<Machine, { hostname: string; addresses: string[]; controlPlane: boolean }>();
  /** The cluster's endpoint, and that of each control plane that is up. */
  readonly endpoints = new Map<Machine | undefined, Endpoint>();
  private readonly awaitingTrustd = new Set<Machine>();
  private readonly awaitingApi = new Set<Machine>();

  constructor(readonly world: World) {
    this.endpoints.set(undefined, new Endpoint(this));
  }

  enter(machine: Machine): void {
    this.machines.add(machine);
    if (!machine.config?.controlPlane) return this.certify(machine);
    this.controlPlanes.add(machine);
    this.endpoints.set(machine, new Endpoint(this, machine));
  }

  announce(machine: Machine): void {
    const { hostname, addresses, config } = machine;
    if (config?.discovery) this.announced.set(machine, { hostname, addresses, controlPlane: config.controlPlane });
  }

  leave(machine: Machine): void {
    for (const set of [this.machines, this.awaitingTrustd, this.awaitingApi]) set.delete(machine);
    if (this.controlPlanes.delete(machine)) this.settle();
    this.endpoints.delete(machine);
  }

  /** Draws the consequences of a change in any control plane. */
  settle(): void {
    for (const machine of this.controlPlanes) machine.etcd.advance();
    for (const endpoint of this.endpoints.values()) endpoint.update();
    for (const worker of this.awaitingTrustd) this.certify(worker);
    if (![...this.controlPlanes].some((machine) => machine.etcd.apiServerUp)) return;
    for (const machine of this.awaitingApi) this.register(machine);
  }

  /** The control plane that answers at the cluster endpoint: the one with that address, or any behind a balancer. */
  apiServer(): Machine | undefined {
    const ready = [...this.controlPlanes].filter((machine) => machine.etcd.apiServerUp);
    const config = ready[0]?.config;
    if (!config) return undefined;
    const { host } = endpointOf(config);
    const owner = this.world.addressOwners.get(host);
    if (owner) return ready.includes(owner) ? owner : undefined;
    return ready.find((machine) => machine.etcd.healthy) ?? (config.vips.includes(host) ? undefined : ready[0]);
  }

  vipHolder(vip: string): Machine | undefined {
    return [...this.controlPlanes].find(
      (machine) => machine.etcd.healthy && machine.cards.some((card) => card.vips.includes(vip)),
    );
  }

  register(machine: Machine): void {
    if (!machine.servicesUp || !machine.kubelet.reports) return;
    const own = machine.etcd.apiServerUp ? machine : undefined;
    const server = own ?? this.apiServer() ?? [...this.controlPlanes].find((other) => other.etcd.apiServerUp);
    const cluster = server?.etcd.healthy ? server.etcd.data?.cluster : undefined;
    if (!cluster || machine.faults.unpullable === 'kubelet') return void this.awaitingApi.add(machine);
    if (server && !machine.kubelet.authenticate(server, cluster.kubernetes)) {
      machine.node = undefined;
      return void this.awaitingApi.add(machine);
    }
    this.awaitingApi.delete(machine);
    cluster.kubernetes.register(machine);
  }

  /** Kubelets that outlived their cluster register with the next one. After a recovery they only find their Nodes. */
  registerAgain(recovered?: Kubernetes): void {
    for (const machine of this.machines) {
      if (recovered && machine.node && !recovered.nodes.has(machine.node.name)) machine.node = undefined;
      else if (machine.servicesUp) this.awaitingApi.add(machine);
    }
  }

  /** A worker keeps the certificate that it has until a control plane that it trusts takes its token. */
  certify(worker: Machine): void {
    const wanted = worker.config;
    if (!wanted) return;
    const { host } = endpointOf(wanted);
    const trustd = [...this.controlPlanes].find(
      (machine) =>
        machine.servicesUp &&
        machine.clock.synced &&
        machine.config?.token === wanted.token &&
        [wanted.ca.crt, ...wanted.acceptedCAs].includes(machine.config.ca.crt) &&
        ((wanted.discovery && machine.config.discovery) ||
          machine.addresses.includes(host) ||
          this.vipHolder(host) === machine ||
          machine.etcd.apiServerUp),
    );
    if (!trustd?.config) return void this.awaitingTrustd.add(worker);
    this.awaitingTrustd.delete(worker);
    worker.certify(trustd.config);
  }
}
