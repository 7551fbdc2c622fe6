// The specs that someone with the store's own permission has prepared. A worker's login reads these and cannot write them.
import type { ValidationMode } from '../../domain/platform.js';
import { ProblemError } from '../../domain/problems.js';
import { checkSpec } from '../../domain/spec/parse.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { digestOfValue, sha256 } from '../digest.js';
import { appliedRecord, lastPrepared, type Place, type PreparedRecord, preparedRecord } from './catalog.js';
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

/** Undefined for anything that is not a spec. */
export function specIn(value: unknown): Spec | undefined {
  const check = checkSpec(value);
  return check.valid ? check.spec : undefined;
}

export async function readAppliedSpec(store: SecretStore, place: Place): Promise<Spec | undefined> {
  return specIn((await appliedRecord(store, place).read()).value?.reached?.spec);
}

/** A draft holds the day of its last use, so that using it again writes it again, which starts its lifetime anew. */
export function today(): string {
  return new Date(Date.now()).toISOString().slice(0, 10);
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

/**
 * Makes this the spec that was last prepared, which takes that permission from the one before. `planOnly` only lets a
 * worker look at the machines with it, and takes no permission back.
 */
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
      usedOn: today(),
      manifestDigest: spec.cni.manifestDigest,
      nodes,
      validated: validated ?? stored?.validated,
    };
    return stored && digestOfValue(stored) === digestOfValue(record) ? undefined : record;
  });
  if (planOnly) return;
  await lastPrepared(store, spec).update((stored) => {
    const last = specIn(stored?.spec);
    return last && specDigest(last) === specDigest(spec) ? undefined : { formatVersion: 1, spec };
  });
}

export async function readPrepared(
  store: SecretStore,
  place: Place,
  digest: string,
): Promise<PreparedRecord | undefined> {
  return (await preparedRecord(store, place, digest).read()).value;
}

/** What `prepare` found out about a spec's configs. Undefined also where this login may not read that. */
export async function readValidated(store: SecretStore, spec: Spec): Promise<Validated | undefined> {
  const record = await readPrepared(store, spec, preparedDigest(spec)).catch((error: unknown) => {
    if (error instanceof ProblemError) return undefined;
    throw error;
  });
  return record?.validated;
}

/** What this version of talosctl passed when the spec was prepared. A record that cannot be read vouches for nothing. */
export async function readPassed(store: SecretStore, spec: Spec, talosctl: string): Promise<Passed> {
  const validated = await readValidated(store, spec);
  const configs = validated?.talosctl === talosctl ? validated.configs : [];
  const passed = new Set(configs.map((it) => `${it.mode} ${it.sha256}`));
  return (config, mode) => passed.has(`${mode} ${sha256(config)}`);
}

/** Why a worker may not run a spec, as the end of "This spec ...". Undefined where it may. */
export async function whyUnprepared(
  store: SecretStore,
  spec: Spec,
  { planOnly = false } = {},
): Promise<string | undefined> {
  const digest = preparedDigest(spec);
  const record = await readPrepared(store, spec, digest);
  if (record && planOnly) return undefined;
  const last = await lastPrepared(store, spec).read();
  const [asLast, asApplied] = [specIn(last.value?.spec), await readAppliedSpec(store, spec)].map((it) =>
    it && preparedDigest(it) === digest ? it.nodes.map((node) => [identityOf(node)]) : undefined,
  );
  // The applied spec has the identities that its approval narrowed, and its lock file has those of its record.
  // A store of 0.2.0 does not say which spec came last.
  const recordCounts = record && !record.planOnly && (asApplied !== undefined || last.version === 0);
  const asRecorded = recordCounts ? record.nodes.map((node) => node.identities ?? []) : undefined;
  const allowed = [asLast, asApplied, asRecorded].filter((it) => it !== undefined);
  if (allowed.length === 0) {
    if (!record) return `is not recorded in ${store.location}`;
    return record.planOnly ? 'has only been planned' : 'is neither the one that was last prepared nor the applied one';
  }
  const strangers = allowed.map((identities) => spec.nodes.find((node, index) => !narrows(node, identities[index])));
  if (planOnly || strangers.includes(undefined)) return undefined;
  return `gives ${strangers[0]?.name} an identity that was not prepared`;
}

/** Passes the spec that was last prepared, and the applied one. A run that is `planOnly` may have any recorded spec. */
export async function requirePrepared(store: SecretStore, spec: Spec, { planOnly = false } = {}): Promise<void> {
  const why = await whyUnprepared(store, spec, { planOnly });
  if (why === undefined) return;
  throw new ProblemError({
    type: 'SpecNotPrepared',
    message:
      `This spec of ${spec.cluster} ${why}, ` +
      'and the service runs only prepared ones (FIRSTBOOT_REQUIRE_PREPARED). No machine was contacted.',
    next: 'With a login that may write configs, run: firstboot prepare <cluster.yaml or spec>. Then start again with that spec, or the lock file that it wrote.',
  });
}
