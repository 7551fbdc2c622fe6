import { readDecrypted } from '../../adapters/store/decrypted.js';
import { readAppliedSpec } from '../../adapters/store/prepared.js';
import type { SecretStore } from '../../adapters/store/secret-store.js';
import type { Sides } from '../../domain/diff/decrypted.js';
import type { Spec } from '../../domain/spec/schema.js';

export { readDecrypted };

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
