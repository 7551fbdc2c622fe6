// The specs that someone with the store's own permission has prepared. A worker's login reads these and cannot write them.
import type { ValidationMode } from '../../domain/platform.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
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

/** Names a spec's record. `approvedSpec` narrows identities, so the record lists them and its name leaves them out. */
export function preparedDigest(spec: Spec): string {
  return specDigest({ ...spec, nodes: spec.nodes.map(({ identity: _, ...node }) => node) });
}

type Identity = Record<string, string>;

/** Serial numbers match in either case, and the other values have one spelling. */
function identityOf({ identity = {} }: SpecNode): Identity {
  const entries = Object.entries(identity).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, key === 'serial' ? value.toLowerCase() : value]],
  );
  return Object.fromEntries(entries);
}

/** Whether a node demands all that one of these identities does. */
function narrows(node: SpecNode, identities: readonly Identity[] = []): boolean {
  const own = identityOf(node);
  return identities.some((it) => Object.entries(it).every(([key, value]) => own[key] === value));
}

/** `planOnly` lets a worker look at the machines with this spec, and change none. It never takes a permission back. */
export async function recordPrepared(
  store: SecretStore,
  spec: Spec,
  { planOnly = false, validated }: { planOnly?: boolean; validated?: Validated } = {},
): Promise<void> {
  await preparedRecord(store, spec, preparedDigest(spec)).update((stored) => {
    const nodes = spec.nodes.map((node, index) => {
      const { name, address, maintenanceAddress, configDigest } = node;
      const earlier = stored?.nodes[index]?.identities ?? [];
      const identities = planOnly || narrows(node, earlier) ? earlier : [...earlier, identityOf(node)];
      return { name, address, maintenanceAddress, configDigest, identities };
    });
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
  const record = await readPrepared(store, spec, preparedDigest(spec)).catch((error: unknown) => {
    if (error instanceof ProblemError) return undefined;
    throw error;
  });
  const configs = record?.validated?.talosctl === talosctl ? record.validated.configs : [];
  const passed = new Set(configs.map((it) => `${it.mode} ${it.sha256}`));
  return (config, mode) => passed.has(`${mode} ${sha256(config)}`);
}

/** `planOnly` says that the run changes nothing. */
export async function requirePrepared(store: SecretStore, spec: Spec, { planOnly = false } = {}): Promise<void> {
  const record = await readPrepared(store, spec, preparedDigest(spec));
  const unprepared = spec.nodes.find((node, index) => !narrows(node, record?.nodes[index]?.identities));
  if (record && (planOnly || (!record.planOnly && !unprepared))) return;
  const why = !record
    ? `is not recorded in ${store.location}`
    : record.planOnly
      ? 'has only been planned'
      : `gives ${unprepared?.name} an identity that was not prepared`;
  throw new ProblemError({
    type: 'SpecNotPrepared',
    message:
      `This spec of ${spec.cluster} ${why}, ` +
      'and the worker runs only prepared ones (FIRSTBOOT_REQUIRE_PREPARED). No machine was contacted.',
    next: 'With a login that may write configs, run: firstboot prepare. Then start again with the lock file as it wrote it.',
  });
}
