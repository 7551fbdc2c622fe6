// Control planes and their etcd. As in Talos, any node with an empty directory takes a bootstrap call whatever its
// peers hold, the directory stays empty for a while after the call, and only an etcd with quorum shows as a member.
import type { BootstrapResult } from '../../src/adapters/talos/port.js';
import type { Clock } from './clock.js';
import type { Call, Judge } from './judge.js';

export interface Cluster {
  call: Call;
  /** Member ids. A wiped node stays a member until it joins again. */
  members: Map<Machine, string>;
}

export interface Machine {
  name: string;
  address: string;
  /** In `mounting` the API answers, but etcd's volume is not there yet. */
  stage: 'off' | 'maintenance' | 'foreign' | 'mounting' | 'up';
  configured: boolean;
  boot: number;
  data?: Cluster | undefined;
  /** An accepted call, which is held in memory until etcd first writes. */
  pending?: Call | undefined;
  /** Whether a snapshot lies on its disk, and whether a recovery has failed in this boot for want of one. */
  uploaded?: boolean;
  recoveryFailed?: boolean;
  healthyFrom: number;
  silentUntil: number;
  /** Until then it neither joins its peers nor counts towards their quorum. */
  apartUntil: number;
  unsyncedUntil: number;
}

export class Machines {
  readonly all: Machine[];
  /** How long etcd may take to write after a call: it may have to pull its image. */
  slowestStart = 20_000;
  readonly #clock: Clock;
  readonly #judge: Judge;
  #joins = 0;

  constructor(clock: Clock, judge: Judge, count: number) {
    this.#clock = clock;
    this.#judge = judge;
    const times = { healthyFrom: 0, silentUntil: 0, apartUntil: 0, unsyncedUntil: 0 };
    this.all = Array.from({ length: count }, (_, i) => ({
      name: `cp${i + 1}`,
      address: `192.0.2.${i + 1}`,
      stage: 'up',
      configured: true,
      boot: 0,
      ...times,
    }));
  }

  at(address: string): Machine {
    return this.all.find((it) => it.address === address)!;
  }

  onDisk(): Cluster[] {
    return this.all.flatMap(({ data }) => data ?? []);
  }

  isHealthy(machine: Machine): boolean {
    const { data } = machine;
    const votes = (it: Machine): boolean => it.data === data && it.stage === 'up' && it.apartUntil <= this.#clock.now;
    if (!data || machine.stage !== 'up' || machine.healthyFrom > this.#clock.now) return false;
    return data.members.size === 1 || (votes(machine) && this.all.filter(votes).length * 2 > data.members.size);
  }

  bootstrap(machine: Machine, call: Call): BootstrapResult {
    if (machine.stage === 'mounting') return { outcome: 'not-yet', reason: 'bootstrap is not available yet' };
    if (machine.unsyncedUntil > this.#clock.now)
      return { outcome: 'not-yet', reason: 'its clock is waiting for time sync' };
    if (machine.data) return { outcome: 'exists', reason: 'its etcd directory is not empty' };
    if (!machine.pending) {
      machine.pending = call;
      this.#inThisBoot(machine, this.#clock.between(200, this.slowestStart), () => {
        if (call.restore === undefined || machine.uploaded) return this.form(machine, call);
        Object.assign(machine, { pending: undefined, recoveryFailed: true });
      });
    }
    return { outcome: 'accepted', reason: 'it accepted the call' };
  }

  form(machine: Machine, call: Call): void {
    // A founder's id is a hash of its address, so a second cluster on the same node has the same one.
    const cluster: Cluster = { call, members: new Map([[machine, machine.name.slice(2).padStart(16, 'f')]]) };
    this.#judge.formed(cluster, machine.name, this.onDisk());
    Object.assign(machine, { pending: undefined, uploaded: false });
    this.#start(machine, cluster);
  }

  join(machine: Machine, cluster: Cluster): void {
    cluster.members.set(machine, String((this.#joins += 1)).padStart(16, '0'));
    this.#start(machine, cluster);
  }

  /** Takes it down, shows it as `meanwhile` for `ms`, and boots it with our config. */
  restart(machine: Machine, meanwhile: 'off' | 'maintenance' | 'foreign', ms: number): void {
    machine.boot += 1;
    machine.stage = 'off';
    Object.assign(machine, { pending: undefined, recoveryFailed: false });
    const down = this.#clock.between(2000, 15_000);
    this.#inThisBoot(machine, down, () => (machine.stage = meanwhile));
    this.#inThisBoot(machine, down + ms, () => {
      Object.assign(machine, { stage: 'mounting', configured: true });
      this.#inThisBoot(machine, this.#clock.between(0, 6000), () => {
        machine.stage = 'up';
        this.#start(machine, machine.data);
      });
    });
  }

  wipe(machine: Machine, configuredAfter: number): void {
    Object.assign(machine, { data: undefined, uploaded: false, configured: false });
    this.restart(machine, 'maintenance', configuredAfter);
  }

  /** A reset of EPHEMERAL. It replies first, and a reboot before the wipe aborts it. */
  reset(machine: Machine): void {
    this.#inThisBoot(machine, this.#clock.between(300, 10_000), () => {
      Object.assign(machine, { data: undefined, uploaded: false });
      this.restart(machine, 'off', 0);
    });
  }

  part(machine: Machine, ms: number): void {
    machine.apartUntil = this.#clock.now + ms;
    this.#clock.after(ms, () => this.#invite());
  }

  #start(machine: Machine, data: Cluster | undefined): void {
    const ms = this.#clock.between(500, 15_000);
    machine.data = data;
    machine.healthyFrom = this.#clock.now + ms;
    this.#clock.after(ms, () => this.#invite());
  }

  #invite(): void {
    for (const machine of this.all.filter(({ data }) => !data)) {
      this.#inThisBoot(machine, this.#clock.between(1000, 40_000), () => {
        if (machine.stage !== 'up' || machine.data || machine.pending || machine.apartUntil > this.#clock.now) return;
        const cluster = this.all.find((peer) => this.isHealthy(peer) && peer.apartUntil <= this.#clock.now)?.data;
        if (cluster) this.join(machine, cluster);
      });
    }
  }

  #inThisBoot(machine: Machine, ms: number, act: () => void): void {
    const { boot } = machine;
    this.#clock.after(ms, () => machine.boot === boot && act());
  }
}
