import { randomUUID } from 'node:crypto';
import type { Machine } from './machine.js';

/** By the stage that a machine shows while it runs one. */
export type Sequence = 'rebooting' | 'shutting down' | 'resetting' | 'upgrading';

export type SequenceEvent = { actorId: string } & ({ task: string } | { sequence: string; error: string });

/** The one sequence that is ending this boot. Talos replies to a call first, and starts its sequence afterwards. */
export class Sequencer {
  readonly listeners = new Set<(event: SequenceEvent) => void>();
  private running: { sequence: Sequence; actorId: string } | undefined;

  constructor(private readonly machine: Machine) {}

  get current(): Sequence | undefined {
    return this.running?.sequence;
  }

  /**
   * Returns the call's actor id, also where the sequence is dropped because another is running. A reboot takes over
   * from a reset, and a rollback from anything.
   */
  start(
    sequence: Sequence,
    first: () => void,
    takeOver = sequence === 'rebooting' && this.current === 'resetting',
  ): string {
    const actorId = randomUUID();
    if (this.running && !takeOver) {
      this.machine.record('dropped', sequence);
      return actorId;
    }
    this.running = { sequence, actorId };
    this.after(this.machine.times.shutdown, first);
    return actorId;
  }

  /** A further step, which is left out if another sequence has taken over. */
  after(ms: number, step: () => void): void {
    const { running } = this;
    this.machine.after(ms, () => this.running === running && step());
  }

  /** Stops every service and unmounts, which comes before any write to the system disk. */
  unmount(next: () => void): void {
    if (this.machine.faults.hangsUnmounting) return this.machine.record('hung', 'unmounting');
    this.tell({ task: 'stopAllServices' });
    next();
  }

  /** Talos reboots when a sequence fails, and leaves the disk as it is. */
  fail(error: string): void {
    this.machine.record('sequence-failed', error);
    this.tell({ sequence: this.current === 'resetting' ? 'reset' : 'upgrade', error });
    this.machine.reboot();
  }

  clear(): void {
    this.running = undefined;
  }

  private tell(event: { task: string } | { sequence: string; error: string }): void {
    for (const listener of this.listeners) listener({ ...event, actorId: this.running?.actorId ?? '' });
  }
}
