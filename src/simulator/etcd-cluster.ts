import { createHash, randomBytes } from 'node:crypto';
import { Kubernetes } from './kubernetes/state.js';
import type { Machine } from './machine.js';

export interface Member {
  /** 16 hex digits. */
  id: string;
  hostname: string;
  addresses: string[];
  learner: boolean;
  machine: Machine;
}

export class EtcdCluster {
  members: Member[] = [];
  readonly kubernetes: Kubernetes;
  /** In bytes: the size of each snapshot, less its hash. */
  dbSize = 2_048_000;
  /** A file that is served as the snapshot, such as one of a real etcd. */
  snapshotFile: string | undefined;
  readonly alarms = new Set<'NOSPACE' | 'CORRUPT'>();
  /** It rises once every member runs the newer etcd, and an older one then cannot open the data. */
  storageVersion = '3.6.0';
  term = 2;
  private elected: Member | undefined;
  private changes = 0;

  constructor(founder: Machine) {
    this.kubernetes = new Kubernetes(founder.world, founder.times);
  }

  /** In etcd's order, which is by id. */
  get listed(): Member[] {
    return this.members.toSorted((a, b) => (a.id < b.id ? -1 : 1));
  }

  get index(): number {
    return this.changes + this.kubernetes.objects.writes;
  }

  /** A leader stays one for as long as it is up and has a quorum. */
  get leader(): Member | undefined {
    const up = this.voters.filter((member) => this.isUp(member));
    if (up.length <= this.voters.length / 2) return undefined;
    if (!this.elected || !up.includes(this.elected)) this.elect(up[0]);
    return this.elected;
  }

  private get voters(): Member[] {
    return this.members.filter((member) => !member.learner);
  }

  isUp(member: Member): boolean {
    const { etcd, faults } = member.machine;
    return etcd.serving && etcd.data?.member === member && !faults.etcdCutOff;
  }

  elect(member: Member | undefined): void {
    if (this.elected) this.term += 1;
    this.elected = member;
  }

  /** A founder's id follows from its peer URL, so a rebuilt cluster has the same one. */
  add(machine: Machine, learner: boolean): Member {
    const addresses = machine.etcdAddresses;
    const id = learner ? randomBytes(8) : createHash('sha1').update(addresses.join()).digest().subarray(0, 8);
    const member = { id: id.toString('hex'), hostname: machine.hostname, addresses, learner, machine };
    this.members.push(member);
    this.changes += 1;
    return member;
  }

  remove(member: Member): void {
    this.members = this.members.filter((other) => other !== member);
    this.changes += 1;
  }

  refusalToAdd({ etcdAddresses }: Machine): string | undefined {
    if (!this.voters.every((member) => this.isUp(member))) return 'etcdserver: unhealthy cluster';
    if (this.members.some(({ addresses }) => addresses.some((address) => etcdAddresses.includes(address))))
      return 'etcdserver: Peer URLs already exists';
    return this.members.some(({ learner }) => learner) ? 'etcdserver: too many learner members in cluster' : undefined;
  }

  /** etcd protects its present quorum alone. It lets a live member go although the rest could then lose none. */
  refusalToRemove(member: Member): string | undefined {
    if (member.learner || !this.isUp(member)) return undefined;
    const rest = this.voters.filter((other) => other !== member);
    if (rest.length === 0) return 'etcdserver: re-configuration failed due to not enough started members';
    return rest.filter((other) => this.isUp(other)).length > rest.length / 2
      ? undefined
      : 'etcdserver: unhealthy cluster';
  }
}
