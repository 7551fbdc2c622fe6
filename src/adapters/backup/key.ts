import type { BackupKey } from '../../domain/backup/manifest.js';
import { backupKey, type Place } from '../store/catalog.js';
import type { SecretStore } from '../store/secret-store.js';
import { isPostQuantum, newIdentity, recipientOf } from './age.js';

export function identitiesOf(key: BackupKey | undefined): string[] {
  return key ? [key.identity, ...(key.earlier ?? [])] : [];
}

/** The cluster's own key. The first caller makes it, and it is in the store before anything is encrypted to it. */
export async function ensureBackupKey(
  store: SecretStore,
  place: Place,
  recipients: readonly string[],
): Promise<BackupKey> {
  const fresh: BackupKey = { formatVersion: 1, identity: await newIdentity(recipients) };
  return (await backupKey(store, place).update((stored) => (stored ? undefined : fresh))).value ?? fresh;
}

/** The stored key is written once, since every export holds it, so one that is older than these recipients stays. */
export async function mixedKeyWarnings(key: BackupKey, recipients: readonly string[]): Promise<string[]> {
  if (!recipients.some(isPostQuantum)) return [];
  const weak = [
    ...(isPostQuantum(await recipientOf(key.identity)) ? [] : ["the cluster's own key, which was made before them"]),
    ...recipients.filter((it) => !isPostQuantum(it)),
  ];
  if (weak.length === 0) return [];
  return [
    `backup.recipients has post-quantum keys, but the backup has no such protection: it also opens with ${weak.join(', and ')}.`,
  ];
}
