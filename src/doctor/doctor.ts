// Checks the setup, and changes nothing: it starts no server, installs no program and writes no key.
import type { Environment } from '../adapters/home.js';
import type { Spec } from '../domain/spec/schema.js';
import type { Check } from './check.js';
import { checkTalosctl } from './programs.js';
import { checkStore } from './store.js';
import { checkTemporal } from './temporal.js';

export interface Subject {
  spec: Spec;
  /** The Talos version that talosctl must render for. */
  talosVersion?: string | undefined;
}

export async function checkSetup(env: Environment, subject?: Subject): Promise<Check[]> {
  const checks = await Promise.all([
    checkTemporal(env),
    checkStore(env, subject?.spec),
    checkTalosctl(env, subject?.talosVersion),
  ]);
  return checks.flat();
}
