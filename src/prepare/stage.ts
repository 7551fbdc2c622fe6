// Lets a worker read a draft, under keys that no other spec names. It may plan with it, and run it only after `commit`.
import { digestOfValue } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { DRAFT_FOLDER, secretAt } from '../adapters/store/catalog.js';
import { keepCopy } from '../adapters/store/pinned.js';
import { recordPrepared, today, whyUnprepared } from '../adapters/store/prepared.js';
import type { Spec } from '../domain/spec/schema.js';
import { isPinned } from './commit.js';
import type { Draft } from './draft.js';
import { STORE_CALLS_AT_ONCE } from './keys.js';
import { extendRotation } from './rotation/draft.js';

/**
 * Returns the spec to give the worker. That is the draft's own, unless the talosconfig has to be replaced: no run may
 * then record the spec as applied, since it names a talosconfig that is only a draft.
 */
export async function stage(draft: Draft): Promise<Spec> {
  const { store, file } = draft.context;
  const put = (key: string, content: Record<string, unknown>): Promise<unknown> => {
    const fields = { ...content, usedOn: today() };
    return secretAt(store, file.access, key).update((now) =>
      digestOfValue(now ?? {}) === digestOfValue(fields) ? undefined : fields,
    );
  };
  let { spec } = draft;
  await mapBounded(draft.writes, STORE_CALLS_AT_ONCE, async (write) => {
    const { what, fields, reserve } = write;
    if (reserve) await put(reserve.key, reserve.fields);
    if (isPinned(write)) await keepCopy(store, file.access, String(fields['config'] ?? fields['manifest']));
    if (what !== 'talosconfig') return;
    spec = { ...spec, talosconfigKey: `${DRAFT_FOLDER}/talosconfig` };
    await put(spec.talosconfigKey, fields);
  });
  await extendRotation(store, spec);
  // The plan of an unchanged file writes nothing, so a login that only reads can make it.
  if (!draft.lockCurrent || draft.writes.length > 0 || (await whyUnprepared(store, spec, { planOnly: true })))
    await recordPrepared(store, spec, { planOnly: true, validated: draft.validated });
  return spec;
}
