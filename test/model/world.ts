import type { StoreRead, StoreWrite } from '../../src/adapters/store/secret-store.js';
import { Clock } from './clock.js';
import { KUBECONFIG_KEY, LEDGER_KEY, STORED } from './inputs.js';
import { type Claim, Judge } from './judge.js';
import { type Machine, Machines } from './machines.js';
import type { Fault, Schedule } from './schedule.js';

/** One attempt of one activity, in a worker process of its own. */
export interface Process {
  runId: string;
  startedAt: number;
  dead: boolean;
  thawsAt: number;
  /** Starts the next attempt, as Temporal does once the heartbeats stop. */
  retry(): void;
}

export type CallKind = 'read' | 'write' | 'bootstrap' | 'reset';
export type Interference = (process: Process, kind: CallKind, taken: boolean) => Fault | undefined;

export class World {
  readonly clock: Clock;
  readonly judge = new Judge();
  readonly machines: Machines;
  readonly trace: string[] = [];
  readonly stored = new Map<string, StoreRead>(
    Object.entries(STORED).map(([key, fields]) => [key, { state: 'present', version: 1, fields }]),
  );
  readonly #versions = new Map<string, StoreRead>();
  storeDownUntil = 0;
  /** A standby that answers from a copy, and takes in no write until then. */
  #standby = { until: 0, stored: this.stored, versions: this.#versions };
  /** Whether each control plane lists all the others that have a config. */
  discovery = true;
  /** Is told of each call before and after its effect, and returns a fault that cuts the call off. */
  interfere: Interference = () => undefined;

  constructor({ seed, machines }: Schedule) {
    this.clock = new Clock(seed);
    this.machines = new Machines(this.clock, this.judge, machines);
  }

  note(text: string): void {
    this.trace.push(`${this.clock.now} ${text}`);
  }

  claim(): Claim {
    return { order: this.judge.next(), onDisk: this.machines.onDisk() };
  }

  holdStandbyBack(until: number): void {
    if (this.hasStaleStandby) this.#standby.until = Math.max(until, this.#standby.until);
    else this.#standby = { until, stored: new Map(this.stored), versions: new Map(this.#versions) };
  }

  get hasStaleStandby(): boolean {
    return this.#standby.until > this.clock.now;
  }

  read(key: string, version?: number, atStandby = false): StoreRead {
    const leader = { stored: this.stored, versions: this.#versions };
    const { stored, versions } = atStandby && this.hasStaleStandby ? this.#standby : leader;
    const latest = stored.get(key) ?? { state: 'absent' };
    if (version === undefined || latest.state === 'absent') return latest;
    return (version <= latest.version && versions.get(`${key}@${version}`)) || { state: 'absent' };
  }

  write(key: string, fields: Record<string, unknown>, expected: number): StoreWrite {
    const old = this.read(key);
    if (expected !== (old.state === 'absent' ? 0 : old.version)) return { state: 'conflict' };
    this.stored.set(key, { state: 'present', version: expected + 1, fields });
    this.#versions.set(`${key}@${expected + 1}`, this.read(key));
    if (key === LEDGER_KEY) {
      this.note(`ledger version ${expected + 1}: ${String(fields['state'])}`);
      const retired = fields['state'] === 'retired';
      if (retired) this.judge.retirements.push(this.judge.next());
      // An operator who retires has been told of the kubeconfig, which then says nothing more.
      const noRecord = old.state === 'absent' && (retired || !this.stored.has(KUBECONFIG_KEY));
      // A restore wipes the disks that show a cluster, and without a record knows of no call that is still at work.
      const restores = old.state === 'absent' && fields['state'] === 'restoring';
      if (restores || (noRecord && this.machines.onDisk().length === 0)) this.judge.ledgerStartedBlind();
    }
    return { state: 'written', version: expected + 1 };
  }

  /** Acts after `ms`, or once the process has thawed; never, if it has died. */
  later(process: Process, ms: number, act: () => void): void {
    this.clock.after(ms, () => this.#whenAwake(process, act));
  }

  #whenAwake(process: Process, act: () => void): void {
    if (process.dead) return;
    if (process.thawsAt > this.clock.now) this.later(process, process.thawsAt - this.clock.now, act);
    else act();
  }

  /** A call to a port. `lost` is what the caller gets in place of an answer. */
  call<T>(process: Process, kind: CallKind, effect: () => T, lost: T, machine?: Machine): Promise<T> {
    return new Promise((resolve) =>
      this.later(process, this.clock.between(1, 300), () => {
        const cut = this.interfere(process, kind, false);
        this.#whenAwake(process, () => {
          if (cut?.kind === 'late' && kind !== 'read') {
            const boot = machine?.boot;
            // A connection does not outlive a reboot.
            this.clock.after(cut.lastsMs, () => machine?.boot === boot && effect());
          }
          if (cut) return resolve(lost);
          const result = effect();
          const answer = this.interfere(process, kind, true) ? lost : result;
          this.#whenAwake(process, () => resolve(answer));
        });
      }),
    );
  }
}
