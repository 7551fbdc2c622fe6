import { afterAll } from '@jest/globals';
import { parseTalosconfig, type Talosconfig } from '../../../src/adapters/credentials/talosconfig.js';
import type { AuthenticatedTarget } from '../../../src/adapters/talos/port.js';
import type { SimulatorOptions } from '../../../src/simulator/options.js';
import { startSimulator } from '../../../src/simulator/simulator.js';

export const RUNS = { seed: Number(process.env['FIRSTBOOT_TEST_SEED'] ?? 1), numRuns: 500 };

export function targetAt(address: string, talosconfig: string): AuthenticatedTarget {
  return {
    address,
    credentials: (parseTalosconfig(talosconfig) as Talosconfig).credentials,
    timeoutMs: 60_000,
    lane: address,
  };
}

/** Every proper prefix, the empty one included. */
export function cutsOf(text: string): string[] {
  return Array.from({ length: text.length }, (_, length) => text.slice(0, length));
}

/** Call it at the top of a test file. What it starts is stopped when the file ends. */
export function simulators(): (options: SimulatorOptions) => ReturnType<typeof startSimulator> {
  const started: Awaited<ReturnType<typeof startSimulator>>[] = [];
  afterAll(() => Promise.all(started.map((sim) => sim.stop())));
  return async (options) => started[started.push(await startSimulator(options)) - 1]!;
}
