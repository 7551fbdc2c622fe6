import { secretPath } from '../../domain/spec/views.js';
import { mapBounded } from '../each.js';
import type { Place } from './catalog.js';
import type { SecretStore } from './secret-store.js';

const LISTS_AT_ONCE = 16;

/** Every key in a cluster's folder and below it, named from the cluster's prefix. */
export async function keysUnder(store: SecretStore, place: Place, folder: string): Promise<string[]> {
  const names = await store.list(secretPath(place, folder));
  const found = await mapBounded(names, LISTS_AT_ONCE, async (name) =>
    name.endsWith('/') ? keysUnder(store, place, `${folder}/${name.slice(0, -1)}`) : [`${folder}/${name}`],
  );
  return found.flat();
}
