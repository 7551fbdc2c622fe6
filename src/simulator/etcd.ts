import { endpointOf, imageVersion } from './config.js';
import { text } from './data.js';
import { EtcdCluster, type Member } from './etcd-cluster.js';
import { manifestsOf } from './kubernetes/manifests.js';
import { restore, save } from './kubernetes/saved.js';
import type { Machine } from './machine.js';
import type { Upload } from './snapshot.js';

/** `preparing` waits to join, and `bootstrapping` has been told to form a cluster but has written nothing yet. */
export type EtcdState = 'waiting' | 'preparing' | 'bootstrapping' | 'running' | 'failed' | 'left';

export interface Recovery {
  skipHashCheck: boolean;
}

const GAVE_UP = 'failed to build initial etcd cluster: failed to build cluster arguments: timeout';

/** One machine's etcd service, and the Kubernetes API server that depends on it. */
export class Etcd {
  state: EtcdState = 'waiting';
  /** What /var/lib/etcd holds. It survives a reboot. */
  data: { cluster: EtcdCluster; member: Member } | undefined;
  /** What /var/lib/etcd.snapshot holds. It survives a reboot too. */
  upload: Upload | undefined;
  /** Its copy of the cluster from when it was cut off. */
  stale: { index: number; state: string } | undefined;
  /** Why the service has failed. */
  error = '';
  snapshotBytesSent = 0;
  /** Talos has given the kubelet the control plane's pods. */
  podsRendered = false;
  /** The boot sequence no longer waits for etcd. */
  released = false;
  checked = false;
  /** A recovery that failed has left a database in /var/lib/etcd, which no etcd can start from. */
  private debris = false;
  private recovery: Recovery | undefined;
  private wasHealthy = false;
  private joining = false;
  private pulled = false;

  constructor(private readonly machine: Machine) {}

  get hasFiles(): boolean {
    return this.data !== undefined || this.debris;
  }

  /** Unless the config pins an image, it follows the release. */
  get version(): string {
    const { config, version } = this.machine;
    return imageVersion(text(config?.main, 'cluster.etcd.image')).slice(1) || (version === '1.14' ? '3.7.1' : '3.6.8');
  }

  /** Its process exits at each start: the member was removed, or its data is of a newer etcd or is debris. */
  get crashing(): boolean {
    if (this.state !== 'running') return false;
    if (!this.data) return true;
    const { cluster, member } = this.data;
    return !cluster.members.includes(member) || (cluster.storageVersion === '3.7.0' && this.version < '3.7');
  }

  get serving(): boolean {
    return this.state === 'running' && !this.crashing;
  }

  /** As this member sees it. */
  get leader(): Member | undefined {
    return this.serving && !this.machine.faults.etcdCutOff ? this.data?.cluster.leader : undefined;
  }

  get healthy(): boolean {
    return this.checked && this.data?.member.learner === false && this.leader !== undefined;
  }

  get apiServerUp(): boolean {
    return this.podsRendered && this.machine.kubelet.serves('kube-apiserver');
  }

  /** Talos waits for a healthy local etcd, and goes on trying while etcd would lose its quorum. */
  get refusalToLeave(): { error: string; retried: boolean } | undefined {
    if (!this.healthy || !this.data)
      return { error: 'failed to get local etcd member ID: context deadline exceeded', retried: true };
    const { cluster, member } = this.data;
    const refusal = cluster.refusalToRemove(member);
    const error = `failed to remove member ${BigInt(`0x${member.id}`)}: ${refusal}`;
    return refusal === undefined ? undefined : { error, retried: refusal.includes('unhealthy') };
  }

  start(): void {
    if (this.hasFiles) return this.run();
    if (this.machine.config?.type === 'init') return this.bootstrap();
    this.state = 'preparing';
    this.machine.deadline(this.machine.times.giveUpJoining, () => this.giveUp());
  }

  stop(): void {
    this.state = 'waiting';
    this.recovery = undefined;
    this.podsRendered = this.released = this.checked = this.wasHealthy = this.joining = this.pulled = false;
  }

  erase(): void {
    this.data = this.stale = undefined;
    this.debris = false;
  }

  /** It stays out until its next boot, when it joins again. */
  leave({ staysListed = false } = {}): void {
    if (!staysListed) this.data?.cluster.remove(this.data.member);
    this.erase();
    this.state = 'left';
    this.podsRendered = false;
    this.machine.record('left');
    this.machine.realm?.settle();
  }

  giveUp(): void {
    if (this.state !== 'preparing') return;
    this.state = 'failed';
    this.error = GAVE_UP;
    this.machine.record('gave-up');
  }

  /** Nothing here looks at the peers, and the request lives in memory alone, where a later one replaces it. */
  bootstrap(recovery?: Recovery): void {
    this.state = 'bootstrapping';
    this.recovery = recovery;
    this.released = true;
    this.pulled = false;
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
    if (!this.serving || !this.checked || !this.data) return;
    const { cluster, member } = this.data;
    member.addresses = machine.etcdAddresses;
    if (machine.faults.etcdCutOff) this.stale ??= { index: cluster.index, state: save(cluster.kubernetes) };
    else this.stale = undefined;
    if (cluster.members.every((it) => cluster.isUp(it) && it.machine.etcd.version >= '3.7'))
      cluster.storageVersion = '3.7.0';
    if (member.learner && !machine.faults.staysLearner && this.leader) {
      member.learner = false;
      machine.record('voted');
      // The next control plane may be waiting for this one to stop being a learner.
      return machine.realm?.settle();
    }
    if (this.wasHealthy || !this.healthy) return;
    this.wasHealthy = this.released = true;
    machine.record('etcd-healthy');
    machine.after(machine.times.apiServer, () => {
      if (this.state !== 'running') return;
      this.podsRendered = true;
      if (this.apiServerUp) machine.record('api-server-up');
      this.createManifests();
      machine.realm?.settle();
    });
  }

  createManifests(): void {
    const { config, version } = this.machine;
    if (config && this.apiServerUp)
      this.data?.cluster.kubernetes.createManifests(Object.values(manifestsOf(config, version)).flat());
  }

  private joinable(): EtcdCluster | undefined {
    const { config, faults, realm, world, clock } = this.machine;
    if (faults.cannotJoin || faults.etcdCutOff || !clock.synced) return undefined;
    // Without discovery, a machine that has no Kubernetes to ask knows only the endpoint.
    const only = config && !config.discovery ? world.addressOwners.get(endpointOf(config).host) : undefined;
    return [...(realm?.controlPlanes ?? [])].find((peer) => peer.etcd.healthy && peer === (only ?? peer))?.etcd.data
      ?.cluster;
  }

  /** The hash is compared only once the database has been copied into place. */
  private recoveryError({ skipHashCheck }: Recovery): string | undefined {
    const { upload } = this;
    if (!upload) return 'error verifying snapshot: stat /var/lib/etcd.snapshot: no such file or directory';
    if (!upload.isBbolt) return 'error verifying snapshot: invalid database';
    if (upload.hash === 'right' || skipHashCheck) return undefined;
    this.debris = true;
    const why =
      upload.hash === 'wrong' ? 'expected sha256 […], got […]' : 'snapshot missing hash but --skip-hash-check=false';
    return `error recovering from the snapshot: ${why}`;
  }

  private form(): void {
    const { machine, recovery } = this;
    const error = recovery && this.recoveryError(recovery);
    if (error) {
      this.state = 'failed';
      this.error = error;
      return machine.record('recovery-failed', error);
    }
    const cluster = new EtcdCluster(machine);
    if (recovery && this.upload?.state) restore(cluster.kubernetes, this.upload.state);
    if (recovery) this.upload = undefined;
    this.data = { cluster, member: cluster.add(machine, false) };
    if (!machine.realm?.clusters.some((other) => other.leader))
      machine.realm?.registerAgain(recovery && cluster.kubernetes);
    machine.realm?.clusters.push(cluster);
    machine.world.clustersFormed += 1;
    machine.world.newest = cluster.kubernetes;
    this.run();
    machine.record('formed');
    if (recovery) machine.record('recovered', cluster.kubernetes.uid);
  }

  /** Talos removes a member of its own name first, also where etcd then refuses to add it. */
  private join(): void {
    const { machine } = this;
    this.joining = false;
    const cluster = this.joinable();
    if (this.state !== 'preparing' || !cluster) return;
    const namesakes = cluster.members.filter((it) => it.hostname === machine.hostname && !cluster.refusalToRemove(it));
    for (const namesake of namesakes) {
      cluster.remove(namesake);
      namesake.machine.record('evicted');
    }
    const refusal = cluster.refusalToAdd(machine);
    if (refusal) {
      machine.record('join-refused', refusal);
      if (namesakes.length > 0) machine.realm?.settle();
      return;
    }
    this.data = { cluster, member: cluster.add(machine, true) };
    this.run();
    machine.record('joined');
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
