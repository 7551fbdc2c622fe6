// From cluster.yaml to stored configs and a lock file. Nothing is written until everything has been checked.
import { mapBounded } from '../adapters/each.js';
import { secretAt } from '../adapters/store/catalog.js';
import { findPinned, pinsOf } from '../adapters/store/pinned.js';
import { recordPrepared } from '../adapters/store/prepared.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { ProblemError, throwIfAny } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import type { BundleOrigin } from './bundle.js';
import { commit } from './commit.js';
import { draftOf, type PrepareRequest } from './draft.js';
import { STORE_CALLS_AT_ONCE, type StoreChange } from './keys.js';
import { prune } from './prune.js';
import { extendRotation } from './rotation/draft.js';

export interface Prepared {
  spec: Spec;
  lockPath: string;
  lockChanged: boolean;
  /** Each new version in the store, sorted by key. Empty on a repeat. */
  stored: StoreChange[];
  /** Where the secrets bundle came from. */
  secrets: BundleOrigin;
  warnings: string[];
}

const MOST_ATTEMPTS = 10;

/** Safe to repeat, to interrupt, and to run twice at once. Expected failures are a ProblemError. */
export async function prepare(request: PrepareRequest, { planOnly = false } = {}): Promise<Prepared> {
  const stored: StoreChange[] = [];
  const warnings = new Set<string>();
  let secrets: BundleOrigin = 'stored';
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const draft = await draftOf(request);
    const { spec, context, lockCurrent } = draft;
    const committed = await commit(draft, stored, { planOnly });
    for (const warning of context.warnings) warnings.add(warning);
    if (secrets === 'stored' && stored.some(({ what }) => what === 'secrets')) secrets = draft.secrets;
    if (!committed) continue;
    stored.sort((a, b) => (a.key < b.key ? -1 : 1));
    return { spec, lockPath: context.lockPath, lockChanged: !lockCurrent, stored, secrets, warnings: [...warnings] };
  }
  throw new ProblemError({
    type: 'ClusterBusy',
    message: `Something else keeps writing the keys of ${request.file.access.cluster} in ${request.store.location}. The lock file was not changed.`,
    next: 'Let it finish, then run the same command again.',
  });
}

/** For a spec that was not rendered here: a hand-written one, or a lock file. */
export async function requirePins(store: SecretStore, spec: Spec): Promise<void> {
  const problems = await mapBounded(pinsOf(spec), STORE_CALLS_AT_ONCE, async (pin) => {
    if ((await findPinned(store, spec, pin)) !== undefined) return [];
    const key = secretAt(store, spec, pin.key);
    const held = (await key.inspect(pin.version)).state === 'present';
    const where = `${key.name}${pin.version ? ` (version ${pin.version})` : ''} in ${store.location}`;
    return [
      {
        type: held ? ('ConfigDigestMismatch' as const) : ('SecretMissing' as const),
        message: `${where} ${held ? `does not have the pinned digest ${pin.digest}` : 'does not exist'}. The spec was not recorded.`,
        next: 'Store it with: firstboot put, and pin the digest that it prints. For a lock file, prepare its cluster.yaml.',
      },
    ];
  });
  throwIfAny(problems.flat());
}

/** Makes a spec whose pins are stored the last prepared one. Returns warnings. */
export async function commitSpec(store: SecretStore, spec: Spec): Promise<string[]> {
  await extendRotation(store, spec);
  await recordPrepared(store, spec);
  return prune(store, spec);
}
