// The control planes and their etcd, and the judge of each call that costs a vote.
import type { Clock } from '../clock.js';
import { CALL_MS, CONFIGS, PERMISSION_MS, SPEC } from './inputs.js';

/** A changing call, as it arrives. */
export interface Call {
  what: string;
  /** When its sender last saw each machine vote. */
  sawVoting: ReadonlyMap<Machine, number>;
  /** It arrives later than its time limit, since its sender froze with it. Talos takes no fencing token. */
  unfenced: boolean;
}

export interface Machine {
  readonly name: string;
  readonly address: string;
  readonly id: string;
  boot: number;
  /** Its etcd still answers while it is `rebooting`, and not yet while it is `booting`. */
  stage: 'running' | 'rebooting' | 'off' | 'booting' | 'maintenance';
  active: string;
  saved: string;
  /** Whether etcd lists it. */
  member: boolean;
  data: boolean;
  /** The call that it has not come back from. */
  takenBy?: Call | undefined;
  /** Until then its etcd has failed, or all of it has, or only the worker cannot reach it. */
  until: { ailing: number; dead: number; silent: number };
}

export class Cluster {
  readonly all: Machine[];
  readonly violations: string[] = [];
  /** What the judge has seen, for the report. */
  readonly seen = new Set<string>();
  readonly #clock: Clock;
  readonly #note: (text: string) => void;

  constructor(clock: Clock, size: number, note: (text: string) => void) {
    this.#clock = clock;
    this.#note = note;
    const { text } = CONFIGS[0]!;
    this.all = SPEC.nodes.slice(0, size).map(({ name, address }, index) => ({
      name,
      address,
      id: String(index + 1).padStart(16, '0'),
      boot: 0,
      stage: 'running',
      active: text,
      saved: text,
      member: true,
      data: true,
      until: { ailing: 0, dead: 0, silent: 0 },
    }));
  }

  get members(): Machine[] {
    return this.all.filter(({ member }) => member);
  }

  at(address: string): Machine {
    return this.all.find((it) => it.address === address)!;
  }

  answers({ stage, until }: Machine): boolean {
    return stage !== 'off' && Math.max(until.dead, until.silent) <= this.#clock.now;
  }

  runsEtcd({ member, stage, until }: Machine): boolean {
    const started = stage === 'running' || stage === 'rebooting';
    return member && started && Math.max(until.ailing, until.dead) <= this.#clock.now;
  }

  /** Its etcd runs, and has a leader. */
  votes(machine: Machine): boolean {
    return this.runsEtcd(machine) && this.#isMajority(this.members, (it) => this.runsEtcd(it));
  }

  /** Takes a machine down and up again, as a reboot or an upgrade does. `meanwhile` runs while it is off. */
  restart(machine: Machine, call: Call, meanwhile = (): void => {}): void {
    if (machine.stage === 'rebooting') return;
    this.#judge(machine, call, this.members);
    Object.assign(machine, { stage: 'rebooting', takenBy: call });
    const clock = this.#clock;
    clock.after(clock.between(1000, 40_000), () => {
      const boot = (machine.boot += 1);
      Object.assign(machine, { stage: 'off', active: machine.saved });
      meanwhile();
      const reach = (stage: Machine['stage'], ms: number): void =>
        clock.after(ms, () => {
          if (machine.boot !== boot || machine.stage === 'rebooting') return;
          machine.stage = stage;
          if (stage === 'running') machine.takenBy = undefined;
        });
      const offMs = clock.between(5000, 60_000);
      reach('booting', offMs);
      reach('running', offMs + clock.between(1000, 30_000));
    });
  }

  /** Takes a member out of etcd. etcd itself refuses where those that stay have no majority at that instant. */
  remove(machine: Machine, call: Call): boolean {
    const staying = this.members.filter((it) => it !== machine);
    if (!machine.member || !this.#isMajority(staying, (it) => this.runsEtcd(it))) return false;
    this.#judge(machine, call, staying);
    Object.assign(machine, { member: false, takenBy: call });
    return true;
  }

  /** A reset by label. It must never meet a member, whose vote and data it would take. */
  erase(machine: Machine, call: Call): void {
    if (machine.stage !== 'running' && machine.stage !== 'booting') return;
    const text = `${call.what} erases ${machine.name}`;
    this.#note(text);
    if (!machine.member) this.seen.add('erased: a machine that had left etcd');
    else if (call.unfenced) this.seen.add('excused: unfenced');
    else this.violations.push(`${this.#clock.now} ${text}, which is a member`);
    Object.assign(machine, { stage: 'off', data: false, boot: machine.boot + 1, takenBy: call });
    this.#clock.after(this.#clock.between(20_000, 60_000), () => (machine.stage = 'maintenance'));
  }

  /** A machine in maintenance mode takes its config. etcd adds it only while every voter is up. */
  install(machine: Machine, tries = 100): void {
    machine.stage = 'booting';
    const { boot } = machine;
    this.#clock.after(this.#clock.between(5000, 30_000), () => {
      if (machine.boot !== boot || machine.stage !== 'booting') return;
      if (!this.members.every((it) => this.runsEtcd(it)))
        return tries > 0 ? this.install(machine, tries - 1) : undefined;
      Object.assign(machine, { stage: 'running', member: true, data: true, takenBy: undefined });
      this.seen.add('joined: a replacement');
    });
  }

  #isMajority(voters: Machine[], counts: (machine: Machine) => boolean): boolean {
    return 2 * voters.filter(counts).length > voters.length;
  }

  /**
   * The others must be a majority of `voters`. None counts that firstboot has taken down. One that failed by itself
   * counts only if the sender saw it vote within the time that a look and a call may take, as nobody can know better.
   */
  #judge(machine: Machine, call: Call, voters: Machine[]): void {
    const { now } = this.#clock;
    const isUp = (it: Machine): boolean => it !== machine && !it.takenBy && this.runsEtcd(it);
    const seemedUp = (it: Machine): boolean =>
      it !== machine && !it.takenBy && now - (call.sawVoting.get(it) ?? -Infinity) <= PERMISSION_MS + CALL_MS;
    const up = voters.filter(isUp).map(({ name }) => name);
    const text = `${call.what} takes down ${machine.name} of ${this.members.length}, leaving [${up.join()}]`;
    this.#note(text);
    if (!this.runsEtcd(machine)) this.seen.add('spared: a member that had no vote');
    else if (this.#isMajority(voters, isUp))
      this.seen.add(`spared: ${up.length < this.members.length - 1 ? 'while another was down' : 'all others up'}`);
    else if (call.unfenced || this.all.some(({ takenBy }) => takenBy?.unfenced)) this.seen.add('excused: unfenced');
    else if (this.#isMajority(voters, (it) => isUp(it) || seemedUp(it)))
      this.seen.add('excused: a member failed after the look');
    else this.violations.push(`${now} ${text}`);
  }
}
