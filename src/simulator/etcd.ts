import { EtcdCluster, type Member } from './etcd-cluster.js';
import type { Machine } from './machine.js';

/** `preparing` waits to join, and `bootstrapping` has been told to form a cluster but has written nothing yet. */
export type EtcdState = 'waiting' | 'preparing' | 'bootstrapping' | 'running' | 'failed';

/** One machine's etcd service, and the Kubernetes API server that depends on it. */
export class Etcd {
  state: EtcdState = 'waiting';
  /** What /var/lib/etcd holds. It survives a reboot. */
  data: { cluster: EtcdCluster; member: Member } | undefined;
  apiServerUp = false;
  /** The boot sequence no longer waits for etcd. */
  released = false;
  checked = false;
  private wasHealthy = false;
  private joining = false;
  private pulled = false;

  constructor(private readonly machine: Machine) {}

  get healthy(): boolean {
    if (this.state !== 'running' || !this.checked || !this.data) return false;
    const { cluster, member } = this.data;
    return !member.learner && cluster.members.includes(member) && cluster.leader !== undefined;
  }

  start(): void {
    if (this.data) return this.run();
    if (this.machine.config?.type === 'init') return this.bootstrap();
    this.state = 'preparing';
    this.machine.deadline(this.machine.times.giveUpJoining, () => this.giveUp());
  }

  stop(): void {
    this.state = 'waiting';
    this.apiServerUp = this.released = this.checked = this.wasHealthy = this.joining = this.pulled = false;
  }

  giveUp(): void {
    if (this.state !== 'preparing') return;
    this.state = 'failed';
    this.machine.record('gave-up');
  }

  /** Nothing here looks at the peers, and the request lives in memory alone. */
  bootstrap(): void {
    this.state = 'bootstrapping';
    this.released = true;
    this.machine.after(this.machine.times.etcdStart, () => {
      this.pulled = true;
      this.machine.realm?.settle();
    });
  }

  advance(): void {
    const { machine } = this;
    if (machine.faults.unpullable === 'etcd' && !this.data) return;
    if (this.state === 'bootstrapping' && this.pulled && !machine.faults.etcdHeld) this.form();
    if (this.state === 'preparing' && !this.joining && this.joinable()) {
      this.joining = true;
      machine.after(machine.times.join, () => this.join());
    }
    if (this.state !== 'running' || !this.checked || !this.data) return;
    const { cluster, member } = this.data;
    member.addresses = machine.etcdAddresses;
    if (member.learner && !machine.faults.staysLearner && cluster.leader && cluster.members.includes(member)) {
      member.learner = false;
      machine.record('voted');
    }
    if (this.wasHealthy || !this.healthy) return;
    this.wasHealthy = this.released = true;
    machine.record('etcd-healthy');
    if (machine.faults.unpullable === 'kube-apiserver') return;
    machine.after(machine.times.apiServer, () => {
      this.apiServerUp = true;
      machine.record('api-server-up');
      if (machine.config) cluster.kubernetes.createManifests(machine.config);
      machine.realm?.settle();
    });
  }

  private joinable(): EtcdCluster | undefined {
    const { faults, realm } = this.machine;
    if (faults.cannotJoin || faults.clockUnsynced) return undefined;
    return [...(realm?.controlPlanes ?? [])].find((peer) => peer.etcd.healthy)?.etcd.data?.cluster;
  }

  private form(): void {
    const { machine } = this;
    const cluster = new EtcdCluster(machine);
    this.data = { cluster, member: cluster.add(machine, false) };
    if (!machine.realm?.clusters.some((other) => other.leader)) machine.realm?.registerAgain();
    machine.realm?.clusters.push(cluster);
    machine.world.clustersFormed += 1;
    machine.world.newest = cluster.kubernetes;
    this.run();
    machine.record('formed');
  }

  private join(): void {
    this.joining = false;
    const cluster = this.joinable();
    if (this.state !== 'preparing' || !cluster) return;
    for (const namesake of cluster.members.filter((member) => member.hostname === this.machine.hostname)) {
      cluster.remove(namesake);
      namesake.machine.record('evicted');
    }
    this.data = { cluster, member: cluster.add(this.machine, true) };
    this.run();
    this.machine.record('joined');
  }

  private run(): void {
    // A member publishes its name each time that it starts.
    if (this.data) this.data.member.hostname = this.machine.hostname;
    this.state = 'running';
    this.machine.after(this.machine.times.etcdHealthy, () => {
      this.checked = true;
      this.machine.realm?.settle();
    });
  }
}
