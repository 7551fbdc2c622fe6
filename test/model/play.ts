import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { type Problem, ProblemError } from '../../src/domain/problems.js';
import { type ClusterInput, clusterOf, inputFor, KUBECONFIG, KUBECONFIG_KEY, LEDGER_KEY } from './inputs.js';
import { stepFor } from './ports.js';
import { bootstrapOnce, retire } from './product.js';
import { type ModelRestore, type Planned, restoreEtcd } from './restore.js';
import { type Fault, PROCESS_FAULTS, type Schedule } from './schedule.js';
import { type Process, World } from './world.js';

/** Stands between the product and its ports. */
export type Mutant = (step: ActivityContext, input: ClusterInput, world: World) => ActivityContext;

export interface Run {
  ended: boolean;
  problem?: Problem | undefined;
}

const HEARTBEAT_MS = 10_000;
/** A fault whose moment does not come in this time happens anyway. */
const PATIENCE_MS = 15_000;

/** Plays one schedule against the product. */
export class Play {
  readonly world: World;
  readonly runs: Run[] = [];
  /** Errors that are not a ProblemError. */
  readonly unexpected: unknown[] = [];
  /** Such as "crash after write". */
  readonly hits = new Set<string>();
  input: ClusterInput;
  readonly #schedule: Schedule;
  readonly #mutant: Mutant | undefined;

  constructor(schedule: Schedule, mutant?: Mutant) {
    this.#schedule = schedule;
    this.#mutant = mutant;
    this.world = new World(schedule);
    const { machines, clock } = this.world;
    const [first, ...others] = machines.all;
    const byHand = { order: 0, onDisk: [], unfenced: false };
    if (schedule.slowImagePull) machines.slowestStart = 300_000;
    if (schedule.start === 'growing') for (const machine of others) machines.wipe(machine, clock.between(0, 20_000));
    if (schedule.start === 'running' || schedule.start === 'split by hand') machines.form(first!, byHand);
    if (schedule.start === 'running') for (const machine of others) machines.join(machine, first!.data!);
    if (schedule.start === 'split by hand' && others[0]) machines.form(others[0], byHand);
    this.input = inputFor(schedule.start === 'growing' ? [first!] : machines.all, first!);
  }

  /** Returns when every fault has passed and every process has ended. */
  async faults(): Promise<this> {
    this.boot(this.input);
    this.#arm(0);
    await this.world.clock.drain();
    return this;
  }

  boot(input: ClusterInput): Run {
    this.input = input;
    return this.#start('boot', input, async (step) => {
      await bootstrapOnce(clusterOf(step, input));
      this.world.write(KUBECONFIG_KEY, { kubeconfig: KUBECONFIG }, 0);
    });
  }

  retire(input: ClusterInput, expectedGeneration: number): Run {
    return this.#start('retire', input, (step) =>
      retire(clusterOf(step, input), { expectedGeneration, reason: 'rebuild', gone: [] }),
    );
  }

  restore(input: ClusterInput, request: ModelRestore): Run {
    const planned: Planned = {};
    return this.#start('restore', input, (step) => restoreEtcd(step, input, request, planned));
  }

  #start(what: string, input: ClusterInput, activity: (step: ActivityContext) => Promise<unknown>): Run {
    const { world } = this;
    const run: Run = { ended: false };
    const runId = `${what}-${this.runs.push(run)}`;
    const startedAt = world.clock.now;
    const end = (problem?: Problem): void => {
      world.note(`${runId} ends: ${problem?.type ?? 'done'}`);
      Object.assign(run, { ended: true, problem });
    };
    // An attempt that Temporal has given up on is never told so, which is the worst case.
    const retry = (): void => {
      const step = stepFor(world, { runId, startedAt, dead: false, thawsAt: 0, retry });
      activity(this.#mutant?.(step, input, world) ?? step).then(
        () => end(),
        (error: unknown) => (error instanceof ProblemError ? end(error.problems[0]) : this.unexpected.push(error)),
      );
    };
    world.note(`${runId} starts for ${input.spec.bootstrapNode} of ${input.spec.nodes.map(({ name }) => name).join()}`);
    retry();
    return run;
  }

  #arm(index: number): void {
    const { world } = this;
    const fault = this.#schedule.faults[index];
    if (!fault) return;
    const hitsProcess = PROCESS_FAULTS.some((kind) => kind === fault.kind);
    let fired = false;
    const fire = (process?: Process, where = ''): void => {
      if (fired) return;
      fired = true;
      world.interfere = () => undefined;
      if (process && hitsProcess) this.hits.add(`${fault.kind} ${where}`);
      if (process || !hitsProcess)
        world.note(
          `${fault.kind} (node ${(fault.node % this.#schedule.machines) + 1}, ${fault.lastsMs} ms) ${where} ${process?.runId ?? ''}`,
        );
      if (hitsProcess) this.#hit(fault, process);
      else this.#inflict(fault);
      this.#arm(index + 1);
    };
    world.clock.after(fault.waitMs, () => {
      if (fault.at === 'once' && !hitsProcess) return fire();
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

  #hit({ kind, lastsMs }: Fault, process: Process | undefined): void {
    if (!process) return;
    const { clock } = this.world;
    if (kind === 'crash') process.dead = true;
    if (kind === 'freeze' || kind === 'stall') process.thawsAt = clock.now + lastsMs;
    if (process.dead || (kind === 'freeze' && lastsMs > HEARTBEAT_MS)) clock.after(HEARTBEAT_MS, () => process.retry());
  }

  #inflict({ kind, node, omits, lastsMs }: Fault): unknown {
    const { world } = this;
    const { machines, stored } = world;
    const machine = machines.all[node % machines.all.length]!;
    const until = world.clock.now + lastsMs;
    world.clock.after(lastsMs, () => world.note(`${kind} has passed`));
    const input = (): ClusterInput =>
      inputFor(
        machines.all.filter((it, i) => it === machine || !(omits & (1 << i))),
        machine,
      );
    const ledger = world.read(LEDGER_KEY);
    switch (kind) {
      case 'reset':
        return this.boot(this.input);
      case 'another run':
        return this.boot(input());
      case 'retire':
        return this.retire(input(), ledger.state === 'present' ? Number(ledger.fields['generation']) : 0);
      case 'restore':
      case 'replace':
        return this.restore(input(), {
          snapshot: omits % 3 === 1 ? 'older' : 'newer',
          replaceRunning: kind === 'replace',
        });
      case 'store outage':
        return (world.storeDownUntil = until);
      case 'stale standby':
        return world.holdStandbyBack(until);
      case 'silence':
        return (machine.silentUntil = until);
      case 'unsynced clock':
        return (machine.unsyncedUntil = until);
      case 'reboot':
        return machines.restart(machine, 'off', 0);
      case 'power cut':
        return machines.restart(machine, 'off', lastsMs);
      case 'boot the installer':
        return machines.restart(machine, 'maintenance', lastsMs);
      case 'foreign machine':
        return machines.restart(machine, 'foreign', lastsMs);
      case 'wipe':
        return machines.wipe(machine, lastsMs / 4);
      case 'wipe all':
        return machines.all.forEach((it) => machines.wipe(it, lastsMs / 4));
      case 'lose quorum':
        return machines.all.forEach((it) => machines.part(it, lastsMs));
      case 'damage the ledger':
        if (ledger.state !== 'present') return undefined;
        stored.set(LEDGER_KEY, { state: 'deleted', version: ledger.version });
        return world.clock.after(
          lastsMs,
          () => world.read(LEDGER_KEY).state === 'deleted' && stored.set(LEDGER_KEY, ledger),
        );
      default:
        if (kind === 'lose every record') stored.delete(KUBECONFIG_KEY);
        return stored.delete(LEDGER_KEY) && world.judge.ledgerLost();
    }
  }
}
