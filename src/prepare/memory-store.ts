import type { SecretStore } from '../adapters/store/secret-store.js';

/** For a check that has no store. It holds these fields, by their whole key, and takes no write. */
export function storeOf(keys: ReadonlyMap<string, Record<string, unknown>>): SecretStore {
  return {
    location: 'no store',
    read({ key }) {
      const fields = keys.get(key);
      return Promise.resolve(fields ? { state: 'present', version: 1, fields } : { state: 'absent' });
    },
    write: () => Promise.reject(new Error('A check writes nothing.')),
    list: () => Promise.resolve([]),
    permissions: () => Promise.resolve({ read: true, write: false }),
    close: () => Promise.resolve(),
  };
}

export const NO_STORE = storeOf(new Map());
