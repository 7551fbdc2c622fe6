import fc from 'fast-check';
import { type Operation, OPERATIONS } from './operations.js';
import type { CallKind } from './world.js';

/** These hit the process whose call sets them off. `late`: the caller gives up, and the request arrives afterwards. */
const PROCESS_FAULTS = { kill: 3, freeze: 4, lose: 2, late: 3 };
/**
 * `another run` is on the other Temporal server. The next three end the latest run, whose activity is never told:
 * a `reset` goes back to before the lock was taken, and a `late reset` to after.
 */
const RUN_FAULTS = { 'another run': 6, 'terminate and start': 4, reset: 1, 'late reset': 1 };
const OTHER_FAULTS = { 'etcd fails': 3, 'machine fails': 2, silence: 1, 'store outage': 2, 'stale standby': 2 };

export type Kind = keyof typeof PROCESS_FAULTS | keyof typeof RUN_FAULTS | keyof typeof OTHER_FAULTS;

export interface Fault {
  /** It comes this long after the fault before it, and then at the next moment that `at` names. */
  waitMs: number;
  /** At once, at a call of that kind, or after that many calls to any port. */
  at: 'once' | CallKind | number;
  /** Whether that call has taken effect by then. */
  taken: boolean;
  kind: Kind;
  /** The machine that it hits, or the first in a new run's file. */
  node: number;
  /** What a new run does, and whether its file pins another config than the last. */
  operation: Operation;
  edited: boolean;
  lastsMs: number;
}

export interface Schedule {
  /** For how long each call and each step of a machine takes. */
  seed: number;
  machines: number;
  first: Operation;
  faults: Fault[];
}

export const hitsProcess = ({ kind }: Fault): boolean => kind in PROCESS_FAULTS;

function weighted<Name extends string>(weights: Record<Name, number>): fc.Arbitrary<Name> {
  const entries = Object.entries<number>(weights);
  return fc.constantFrom(...entries.flatMap(([name, weight]) => Array<Name>(weight).fill(name as Name)));
}

const operation = weighted(
  Object.fromEntries(Object.entries(OPERATIONS).map(([name, { weight }]) => [name, weight])),
) as fc.Arbitrary<Operation>;

function faultOf(kind: fc.Arbitrary<Kind>, more?: { [Key in keyof Fault]?: fc.Arbitrary<Fault[Key]> }) {
  return fc.record<Fault>(
    {
      waitMs: fc.constantFrom(0, 0, 0, 0, 1000, 5000, 20_000, 60_000),
      at: fc.oneof(fc.constantFrom('once', 'once', 'write'), fc.constantFrom('record', 'change'), fc.nat(40)),
      taken: fc.boolean(),
      kind,
      node: fc.nat(4),
      operation,
      edited: fc.boolean(),
      lastsMs: fc.constantFrom(3000, 8000, 14_000, 25_000, 60_000, 150_000),
      ...more,
    },
    { noNullPrototype: true },
  );
}

const anyFault = faultOf(weighted({ ...PROCESS_FAULTS, ...RUN_FAULTS, ...OTHER_FAULTS }));
const atOnce = { waitMs: fc.constant(0), at: fc.constant('once' as const) };
const nearTheCall = { waitMs: fc.constant(0), at: fc.oneof(fc.constantFrom('record' as const, 'change'), fc.nat(30)) };
const some = (maxLength: number): fc.Arbitrary<Fault[]> => fc.array(anyFault, { maxLength, size: 'max' });
const sequence = (...parts: fc.Arbitrary<Fault | Fault[]>[]): fc.Arbitrary<Fault[]> =>
  fc.tuple(...parts).map((drawn) => drawn.flat());

// A race needs a few faults in a row, which the wide mix seldom draws.
const FAMILIES = [
  some(8),
  // Two writers begin together.
  sequence(faultOf(fc.constant('another run'), atOnce), some(4)),
  // A run is held up about its call, and overtaken.
  sequence(
    fc.array(faultOf(weighted(OTHER_FAULTS), atOnce), { maxLength: 1 }),
    faultOf(weighted({ late: 2, freeze: 2, kill: 1 }), nearTheCall),
    faultOf(weighted(RUN_FAULTS), atOnce),
    fc.array(faultOf(weighted(PROCESS_FAULTS), nearTheCall), { maxLength: 1 }),
    some(3),
  ),
  // A call is still on its way as the next run begins.
  sequence(
    fc.array(faultOf(fc.constant('stale standby'), { ...atOnce, at: fc.nat(30) }), { maxLength: 1 }),
    faultOf(fc.constant('late'), { ...atOnce, at: fc.constant('change'), taken: fc.constant(false) }),
    faultOf(weighted(RUN_FAULTS), atOnce),
    some(3),
  ),
  // A member fails while a run is frozen with what it saw.
  sequence(
    faultOf(fc.constant('freeze'), { ...nearTheCall, lastsMs: fc.constantFrom(25_000, 60_000) }),
    faultOf(fc.constantFrom('etcd fails', 'machine fails'), { ...atOnce, lastsMs: fc.constant(150_000) }),
    some(3),
  ),
];

export const schedules: fc.Arbitrary<Schedule> = fc.noBias(
  fc.record(
    { seed: fc.nat(), machines: fc.constantFrom(3, 3, 3, 3, 4, 5), first: operation, faults: fc.oneof(...FAMILIES) },
    { noNullPrototype: true },
  ),
);

export const fault = (kind: Kind, more?: Partial<Fault>): Fault => ({
  waitMs: 0,
  at: 'once',
  taken: false,
  kind,
  node: 0,
  operation: 'reboot',
  edited: false,
  lastsMs: 0,
  ...more,
});
