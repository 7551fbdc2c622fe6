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

  constructor(founder: Machine) {
    this.kubernetes = new Kubernetes(founder.world, founder.times);
  }

  /** A founder's id follows from its peer URL, so a rebuilt cluster has the same one. */
  add(machine: Machine, learner: boolean): Member {
    const addresses = machine.etcdAddresses;
    const id = learner ? randomBytes(8) : createHash('sha1').update(addresses.join()).digest().subarray(0, 8);
    const member = { id: id.toString('hex'), hostname: machine.hostname, addresses, learner, machine };
    this.members.push(member);
    return member;
  }

  remove(member: Member): void {
    this.members = this.members.filter((other) => other !== member);
  }

  get leader(): Member | undefined {
    const voters = this.members.filter((member) => !member.learner);
    const up = voters.filter(
      (member) => member.machine.etcd.state === 'running' && member.machine.etcd.data?.member === member,
    );
    return up.length > voters.length / 2 ? up[0] : undefined;
  }
}
