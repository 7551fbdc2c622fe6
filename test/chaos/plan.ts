import type { Journal } from '../../src/simulator/journal.js';
import type { TalosVersion } from '../../src/simulator/options.js';
import { seeded } from '../model/clock.js';

export const VICTIMS = ['worker', 'temporal', 'store'] as const;

const called = (journal: Journal, method: string): boolean => journal.calls.some((call) => call.method === method);

/** How each phase shows at the machines, which can be asked while Temporal and the worker are down. */
export const PHASES = {
  preflight: () => true,
  apply: (journal) => journal.applies.length > 0,
  converge: (journal) => journal.eventsOf('came-back').length > 0,
  observe: (journal) => called(journal, 'List'),
  bootstrap: (journal) => journal.bootstraps.length > 0,
  kubeconfig: (journal) => called(journal, 'Kubeconfig'),
  cni: (journal) => journal.calls.some(({ api }) => api === 'kubernetes'),
  health: (journal) => called(journal, 'HealthCheck'),
} satisfies Record<string, (journal: Journal) => boolean>;

export type Phase = keyof typeof PHASES;
export const PHASE_NAMES = Object.keys(PHASES) as Phase[];

export interface Kill {
  victim: (typeof VICTIMS)[number];
  /** It comes `afterMs` after this phase has begun, and after the victim before it is back. */
  phase: Phase;
  afterMs: number;
  downMs: number;
}

export interface ChaosPlan {
  seed: number;
  version: TalosVersion;
  controlPlanes: number;
  workers: number;
  kills: Kill[];
}

/** Seeds in a row take the Talos profiles in turn, and likewise the first victim. */
export function planOf(seed: number): ChaosPlan {
  const random = seeded(seed);
  const below = (limit: number): number => Math.floor(random() * limit);
  const phases = Array.from({ length: 1 + below(3) }, () => below(PHASE_NAMES.length)).toSorted((a, b) => a - b);
  return {
    seed,
    version: (['1.12', '1.13', '1.14'] as const)[seed % 3]!,
    controlPlanes: below(4) === 0 ? 1 : 3,
    workers: below(3),
    kills: phases.map((phase, index) => ({
      victim: VICTIMS[index === 0 ? (seed + Math.floor(seed / 3)) % 3 : below(3)]!,
      phase: PHASE_NAMES[phase]!,
      // No delay lands in the middle of the call that begins the phase.
      afterMs: below(3) === 0 ? 0 : below(600),
      downMs: below(3000),
    })),
  };
}
