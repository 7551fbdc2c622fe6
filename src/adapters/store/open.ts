import { join } from 'node:path';
import { firstbootHome, type Environment } from '../home.js';
import { FileStore } from './file-store.js';
import { KvStore } from './kv/kv-store.js';
import { kvSettings, storeSetting } from './kv/settings.js';
import type { SecretStore } from './secret-store.js';

export function usesFileStore(env: Environment): boolean {
  return storeSetting(env, 'ADDR') === undefined;
}

/** Makes no call and no file. Settings that cannot work throw StoreMisconfigured. */
export function openStore(env: Environment): SecretStore {
  return usesFileStore(env) ? new FileStore(join(firstbootHome(env), 'store')) : new KvStore(kvSettings(env));
}
