import { CONFIGS } from './inputs.js';
import type { Operation } from './operations.js';
import { type Mutant, type Request, Run } from './run.js';
import { type Fault, hitsProcess, type Schedule } from './schedule.js';
import { type Process, World } from './world.js';

const HEARTBEAT_TIMEOUT_MS = 10_000;
/** A fault whose moment does not come in this time happens anyway. */
const PATIENCE_MS = 60_000;
/** Until then an upgrade on record may still arrive, and the guard rightly holds a run back beyond the model's budget. */
const CALLS_EXPIRE_MS = 150_000;

/** Plays one schedule against the product. */
export class Play {
  readonly world: World;
  readonly runs: Run[] = [];
  /** Such as "kill after change". */
  readonly hits = new Set<string>();
  readonly #schedule: Schedule;
  readonly #mutant: Mutant | undefined;
  #version = 1;

  constructor(schedule: Schedule, mutant?: Mutant) {
    this.#schedule = schedule;
    this.#mutant = mutant;
    this.world = new World(schedule);
  }

  /** Returns when every fault has passed and every process has ended. */
  async faults(): Promise<this> {
    this.#start(this.#request(0, this.#schedule.first, 0));
    this.#arm(0);
    await this.world.clock.drain();
    return this;
  }

  /** Rolls the last config to every member, with no fault. Returns that run, and the config. */
  async startAgain(): Promise<{ run: Run; config: string }> {
    this.world.clock.after(CALLS_EXPIRE_MS, () => {});
    await this.world.clock.drain();
    const run = this.#start(this.#request(0, 'reboot', 0));
    await this.world.clock.drain();
    return { run, config: CONFIGS[this.#version]!.text };
  }

  #request(server: number, operation: Operation, first: number): Request {
    const { members } = this.world.cluster;
    const at = first % members.length;
    return { server, operation, version: this.#version, members: [...members.slice(at), ...members.slice(0, at)] };
  }

  /** A server has one open run under the cluster's id. */
  #start(request: Request): Run {
    for (const run of this.runs) if (run.request.server === request.server) run.terminate();
    const run = new Run(this.world, this.runs, request, this.#mutant);
    this.runs.push(run);
    return run;
  }

  #arm(index: number): void {
    const { world } = this;
    const fault = this.#schedule.faults[index];
    if (!fault) return;
    let fired = false;
    const fire = (process?: Process, where = ''): void => {
      if (fired) return;
      fired = true;
      world.interfere = () => undefined;
      if (process || !hitsProcess(fault)) {
        this.hits.add(hitsProcess(fault) ? `${fault.kind} ${where}` : fault.kind);
        world.note(`${fault.kind} (node ${fault.node + 1}, ${fault.lastsMs} ms) ${where} ${process?.name ?? ''}`);
        this.#inflict(fault, process);
      }
      this.#arm(index + 1);
    };
    world.clock.after(fault.waitMs, () => {
      if (fault.at === 'once' && !hitsProcess(fault)) return fire();
      let skip = typeof fault.at === 'number' ? fault.at : 0;
      world.clock.after(PATIENCE_MS, fire);
      world.interfere = (process, kind, taken) => {
        const other = typeof fault.at === 'string' && fault.at !== 'once' && fault.at !== kind;
        if (other || taken !== fault.taken || skip-- > 0) return undefined;
        fire(process, `${taken ? 'after' : 'before'} ${kind}`);
        return fault.kind === 'lose' || fault.kind === 'late' ? fault : undefined;
      };
    });
  }

  #inflict({ kind, node, operation, edited, lastsMs }: Fault, process: Process | undefined): unknown {
    const { world } = this;
    const { clock, cluster } = world;
    const machine = cluster.all[node % cluster.all.length]!;
    const until = clock.now + lastsMs;
    const latest = this.runs.at(-1)!;
    clock.after(lastsMs, () => {});
    switch (kind) {
      case 'kill':
      case 'freeze':
        Object.assign(process!, kind === 'kill' ? { dead: true } : { thawsAt: until });
        return (process!.dead || lastsMs > HEARTBEAT_TIMEOUT_MS) && clock.after(HEARTBEAT_TIMEOUT_MS, process!.replace);
      case 'another run':
      case 'terminate and start':
        this.#version += Number(edited);
        return this.#start(this.#request(latest.request.server ^ Number(kind === 'another run'), operation, node));
      case 'reset':
      case 'late reset':
        return this.#start({ ...latest.request, lock: kind === 'reset' ? undefined : latest.taken });
      case 'etcd fails':
        return (machine.until.ailing = until);
      case 'machine fails':
        return (machine.until.dead = until);
      case 'silence':
        return (machine.until.silent = until);
      case 'store outage':
        return (world.storeDownUntil = until);
      case 'stale standby':
        return world.holdStandbyBack(until);
      default:
        return undefined;
    }
  }
}
