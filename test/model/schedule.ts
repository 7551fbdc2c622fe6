import fc from 'fast-check';

/**
 * These hit the process whose call sets them off. `late`: the caller gives up, and the request arrives afterwards.
 * `stall`: it freezes and its run is terminated, so that no other attempt takes over.
 */
export const PROCESS_FAULTS = ['crash', 'freeze', 'stall', 'lose', 'late'] as const;
/** With these alone, the cluster must come up with nobody's help. */
const HARMLESS = {
  crash: 4,
  freeze: 4,
  lose: 3,
  late: 1,
  reset: 2,
  'store outage': 2,
  'stale standby': 4,
  silence: 1,
  'unsynced clock': 1,
};
const HARMFUL = {
  'another run': 9,
  retire: 4,
  stall: 1,
  reboot: 2,
  'power cut': 2,
  wipe: 2,
  'wipe all': 2,
  'boot the installer': 1,
  'lose quorum': 2,
  'lose the ledger': 5,
  'lose every record': 1,
};
const RARE = ['damage the ledger', 'foreign machine'] as const;

export type Kind = keyof typeof HARMLESS | keyof typeof HARMFUL | (typeof RARE)[number] | 'restore' | 'replace';

export interface Fault {
  /** It comes this long after the fault before it, and then at the next moment that `at` names. */
  waitMs: number;
  /** At once, at a write to the ledger, at a bootstrap call, at a reset, or after that many calls to any port. */
  at: 'once' | 'write' | 'bootstrap' | 'reset' | number;
  /** Whether that call has taken effect by then. */
  taken: boolean;
  kind: Kind;
  /** The machine that it hits, or a new run's bootstrapNode. */
  node: number;
  /** The machines that a new run leaves out of its spec, as bits. */
  omits: number;
  lastsMs: number;
}

export interface Schedule {
  /** For how long each call and each step of a machine takes. */
  seed: number;
  machines: number;
  /** `growing`: the first run declares cp1 alone, and the others get their configs later. */
  start: 'blank' | 'growing' | 'running' | 'split by hand';
  slowImagePull: boolean;
  faults: Fault[];
}

function weighted<Name extends string>(weights: Record<Name, number>): Name[] {
  return Object.entries<number>(weights).flatMap(([name, weight]) => Array<Name>(weight).fill(name as Name));
}

function faults(kinds: Kind[], maxLength = 10): fc.Arbitrary<Fault[]> {
  const fault = fc.record<Fault>(
    {
      waitMs: fc.constantFrom(0, 0, 0, 0, 0, 1000, 5000, 20_000, 60_000),
      at: fc.oneof(
        fc.constantFrom('once', 'once', 'write', 'bootstrap'),
        fc.constantFrom('once', 'write', 'bootstrap'),
        fc.nat(32),
      ),
      taken: fc.boolean(),
      kind: fc.constantFrom(...kinds),
      node: fc.nat(5),
      omits: fc.oneof(fc.constant(0), fc.constant(0), fc.nat(31)),
      lastsMs: fc.constantFrom(0, 3000, 8000, 20_000, 45_000, 120_000),
    },
    { noNullPrototype: true },
  );
  return fc.array(fault, { minLength: 1, maxLength, size: 'max' });
}

function family(list: fc.Arbitrary<Fault[]>, starts: Schedule['start'][]): fc.Arbitrary<Schedule> {
  const shape = { seed: fc.nat(), machines: fc.constantFrom(2, 3, 3, 3, 1, 2, 3, 5), slowImagePull: fc.boolean() };
  return fc.noBias(fc.record({ ...shape, start: fc.constantFrom(...starts), faults: list }, { noNullPrototype: true }));
}

const ALL: Kind[] = [...weighted(HARMLESS), ...weighted(HARMFUL)];

const RACES = weighted({
  'another run': 4,
  'lose the ledger': 3,
  retire: 2,
  wipe: 1,
  'wipe all': 1,
  reboot: 1,
  'lose quorum': 1,
  'stale standby': 2,
  freeze: 1,
});

/** The first run sleeps through all that follows, and wakes up with what it saw before. */
const overtaken = fc
  .tuple(faults(['stall', 'stall', 'freeze'], 1), faults(RACES, 6), fc.constantFrom(20_000, 45_000, 120_000))
  .map(([[first], rest, lastsMs]): Fault[] => [
    { ...first!, waitMs: 0, lastsMs },
    ...rest.map((fault): Fault => ({
      ...fault,
      at: 'once',
      waitMs: fault.waitMs === 0 ? fault.node * 2000 : fault.waitMs / 2,
    })),
  ]);

export const schedules: fc.Arbitrary<Schedule> = fc.oneof(
  { weight: 1, arbitrary: family(faults(weighted(HARMLESS)), ['blank']) },
  { weight: 4, arbitrary: family(faults(ALL), ['blank', 'blank', 'growing', 'running']) },
  { weight: 1, arbitrary: family(faults([...ALL, ...RARE, ...RARE]), ['blank', 'running', 'split by hand']) },
  // A race needs several of a few faults in a row, which the wide mix seldom draws.
  { weight: 1, arbitrary: family(faults([...RACES, 'freeze', 'stall']), ['blank', 'growing']) },
  { weight: 3, arbitrary: family(overtaken, ['blank', 'growing']) },
);

const AROUND_A_RESTORE: Kind[] = [...ALL, ...weighted({ restore: 8, replace: 8, reboot: 4, 'lose quorum': 2 })];

/** A restore, early on, and then any faults, some of which wait for its resets. */
const restoring = fc
  .tuple(
    faults(['wipe all', 'lose quorum', 'wipe', 'silence', 'stall'], 1),
    faults(['restore', 'replace'], 1),
    faults(AROUND_A_RESTORE),
  )
  .map(([cause, [restore], rest]): Fault[] => [
    ...cause,
    { ...restore!, at: 'once' },
    ...rest.map((fault): Fault => (fault.at === 'once' && fault.node < 2 ? { ...fault, at: 'reset' } : fault)),
  ]);

export const restoreSchedules = family(restoring, [
  'running',
  'running',
  'running',
  'blank',
  'growing',
  'split by hand',
]);

export function isHarmless({ start, faults: list }: Schedule): boolean {
  return start === 'blank' && list.every(({ kind }) => kind in HARMLESS);
}
