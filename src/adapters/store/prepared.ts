// The specs that someone with the store's own permission has prepared. A worker's login reads these and cannot write them.
import type { ValidationMode } from '../../domain/platform.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { digestOfValue, sha256 } from '../digest.js';
import { type Place, type PreparedRecord, preparedRecord } from './catalog.js';
import type { SecretStore } from './secret-store.js';

export type Validated = PreparedRecord['validated'];

/** Whether `talosctl validate` is known to pass these bytes in this mode. */
export type Passed = (config: string, mode: ValidationMode) => boolean;

/** The same however the spec was written down. An approval only narrows what a run may do, so it does not count. */
export function specDigest(spec: Spec): string {
  const { formatVersion: _format, ...content } = spec;
  return digestOfValue({ ...content, nodes: spec.nodes.map(({ approved: _, ...node }) => node) });
}

/** `planOnly` lets a worker look at the machines with this spec, and change none. It never takes a permission back. */
export async function recordPrepared(
  store: SecretStore,
  spec: Spec,
  { planOnly = false, validated }: { planOnly?: boolean; validated?: Validated } = {},
): Promise<void> {
  const nodes = spec.nodes.map(({ name, address, maintenanceAddress, configDigest }) => ({
    name,
    address,
    maintenanceAddress,
    configDigest,
  }));
  await preparedRecord(store, spec, specDigest(spec)).update((stored) => {
    const record = {
      formatVersion: 1 as const,
      planOnly: planOnly && (stored?.planOnly ?? true),
      nodes,
      validated: validated ?? stored?.validated,
    };
    return stored && digestOfValue(stored) === digestOfValue(record) ? undefined : record;
  });
}

export async function readPrepared(
  store: SecretStore,
  place: Place,
  digest: string,
): Promise<PreparedRecord | undefined> {
  return (await preparedRecord(store, place, digest).read()).value;
}

/** What this version of talosctl passed when the spec was prepared. A record that cannot be read vouches for nothing. */
export async function readPassed(store: SecretStore, spec: Spec, talosctl: string): Promise<Passed> {
  const record = await readPrepared(store, spec, specDigest(spec)).catch((error: unknown) => {
    if (error instanceof ProblemError) return undefined;
    throw error;
  });
  const configs = record?.validated?.talosctl === talosctl ? record.validated.configs : [];
  const passed = new Set(configs.map((it) => `${it.mode} ${it.sha256}`));
  return (config, mode) => passed.has(`${mode} ${sha256(config)}`);
}

/** `planOnly` says that the run changes nothing. */
export async function requirePrepared(store: SecretStore, spec: Spec, { planOnly = false } = {}): Promise<void> {
  const record = await readPrepared(store, spec, specDigest(spec));
  if (record && (planOnly || !record.planOnly)) return;
  throw new ProblemError({
    type: 'SpecNotPrepared',
    message:
      `This spec of ${spec.cluster} ${record ? 'has only been planned' : `is not recorded in ${store.location}`}, ` +
      'and the worker runs only prepared ones (FIRSTBOOT_REQUIRE_PREPARED). No machine was contacted.',
    next: 'With a login that may write configs, run: firstboot prepare. Then start again with the lock file as it wrote it.',
  });
}
