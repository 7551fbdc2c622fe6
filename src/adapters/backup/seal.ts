// What binds a backup to one cluster's secrets, without telling them.
import { createHmac } from 'node:crypto';
import type { Manifest } from '../../domain/backup/manifest.js';
import { encryptionKeysOf } from '../../domain/config/encryption.js';
import { ENCRYPTION_KEYS, secretsOf } from '../../domain/config/secrets.js';
import { digestOfValue, sha256 } from '../digest.js';

type Documents = readonly unknown[];

const SERVICE_ACCOUNT_KEY = 'cluster.serviceAccount.key';
/** Under others, Secrets cannot be read, tokens are void and the workloads' trust in the API server is gone. */
const BOUND_TO = [ENCRYPTION_KEYS, SERVICE_ACCOUNT_KEY, 'cluster.ca.crt'];
/** A manifest of 0.2.0 has no such entry, and is bound to the keys alone. */
const KEY_NAMES = 'the provider and name of an encryption key';

/** `documents` are a control plane's config. */
export function fingerprintsOf(documents: Documents): Manifest['secrets'] {
  const secrets = secretsOf(documents);
  secrets.set(
    KEY_NAMES,
    encryptionKeysOf(documents).map(({ provider, name, secret }) => `${provider} ${name} ${secret}`),
  );
  return Object.fromEntries(
    [...BOUND_TO, KEY_NAMES].map((path) => [
      path,
      (secrets.get(path) ?? []).map((secret) => sha256(`firstboot backup\n${secret}`)),
    ]),
  );
}

/** The secrets that the snapshot's data needs, and that this config lacks. */
export function missingSecrets({ secrets }: Manifest, documents: Documents): string[] {
  const held = fingerprintsOf(documents);
  const lacks = (path: string): boolean => secrets[path]?.some((it) => !held[path]?.includes(it)) ?? false;
  return [...BOUND_TO, ...(lacks(ENCRYPTION_KEYS) ? [] : [KEY_NAMES])].filter(lacks);
}

/** Anyone who knows a recipient can encrypt to it, so only this shows that the cluster's own worker took the backup. */
export function sealOf({ seal: _, ...content }: Record<string, unknown>, documents: Documents): string {
  const key = secretsOf(documents).get(SERVICE_ACCOUNT_KEY)?.join() ?? '';
  return createHmac('sha256', key)
    .update(`firstboot backup\n${digestOfValue(content)}`)
    .digest('hex');
}
