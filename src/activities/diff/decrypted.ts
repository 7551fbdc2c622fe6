// Where a spec's configs hold what sops decrypted. `prepare` writes that into the spec's record, and never the values.
import { readAppliedSpec, readValidated } from '../../adapters/store/prepared.js';
import type { SecretStore } from '../../adapters/store/secret-store.js';
import { type Decrypted, recordedSchema, type Sides } from '../../domain/diff/decrypted.js';
import type { Spec } from '../../domain/spec/schema.js';

interface SpecSecrets {
  fields: Decrypted;
  /** Whether the name of an object of the CNI's manifest may hold one. */
  cniNames: boolean;
}

export async function readDecrypted(store: SecretStore, spec: Spec): Promise<SpecSecrets> {
  const validated = await readValidated(store, spec);
  const recorded = recordedSchema.safeParse(validated).data?.decrypted;
  if (recorded) return recorded;
  // 0.2.0 recorded none of this. Only a spec that was written by hand is sure to have had nothing decrypted.
  const rendered = validated !== undefined || spec.nodes.every(({ configVersion }) => configVersion !== undefined);
  return rendered ? { fields: 'unknown', cniNames: true } : { fields: [], cniNames: false };
}

/** Returns what is known of a node's two configs, by the digest of the one that it runs. */
export async function readSides(store: SecretStore, spec: Spec): Promise<(liveDigest: string) => Sides> {
  const [{ fields: pinned }, applied] = await Promise.all([readDecrypted(store, spec), readAppliedSpec(store, spec)]);
  const before = applied ? (await readDecrypted(store, applied)).fields : 'unknown';
  const known = new Map([
    ...(applied?.nodes ?? []).map(({ configDigest }) => [configDigest, before] as const),
    ...spec.nodes.map(({ configDigest }) => [configDigest, pinned] as const),
  ]);
  // Any other config may be that of a run that stopped, from a patch that has since left the file.
  return (liveDigest) => ({ live: known.get(liveDigest) ?? 'unknown', pinned });
}
