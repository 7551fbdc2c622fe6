import type { BackupKey } from '../../domain/backup/manifest.js';
import { backupKey, type Place } from '../store/catalog.js';
import type { SecretStore } from '../store/secret-store.js';
import { newIdentity } from './age.js';

export function identitiesOf(key: BackupKey | undefined): string[] {
  return key ? [key.identity, ...(key.earlier ?? [])] : [];
}

/** The cluster's own key. The first caller makes it, and it is in the store before anything is encrypted to it. */
export async function ensureBackupKey(store: SecretStore, place: Place): Promise<BackupKey> {
  const fresh: BackupKey = { formatVersion: 1, identity: await newIdentity() };
  return (await backupKey(store, place).update((stored) => (stored ? undefined : fresh))).value ?? fresh;
}
