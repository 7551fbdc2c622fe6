// What binds a backup to one cluster's secrets, without telling them.
import { createHmac } from 'node:crypto';
import type { Manifest } from '../../domain/backup/manifest.js';
import { secretsOf } from '../../domain/roll/refusals.js';
import { digestOfValue, sha256 } from '../digest.js';

type Documents = readonly unknown[];

const SERVICE_ACCOUNT_KEY = 'cluster.serviceAccount.key';
/** Under others, Secrets cannot be read, tokens are void and the workloads' trust in the API server is gone. */
const BOUND_TO = ['cluster.secretboxEncryptionSecret', SERVICE_ACCOUNT_KEY, 'cluster.ca.crt'];

/** `documents` are a control plane's config. */
export function fingerprintsOf(documents: Documents): Manifest['secrets'] {
  const secrets = secretsOf(documents);
  return Object.fromEntries(
    BOUND_TO.map((path) => [path, (secrets.get(path) ?? []).map((secret) => sha256(`firstboot backup\n${secret}`))]),
  );
}

/** The secrets that the snapshot's data needs, and that this config lacks. */
export function missingSecrets({ secrets }: Manifest, documents: Documents): string[] {
  const held = fingerprintsOf(documents);
  return BOUND_TO.filter((path) => secrets[path]?.some((it) => !held[path]?.includes(it)));
}

/** Anyone who knows a recipient can encrypt to it, so only this shows that the cluster's own worker took the backup. */
export function sealOf({ seal: _, ...content }: Record<string, unknown>, documents: Documents): string {
  const key = secretsOf(documents).get(SERVICE_ACCOUNT_KEY)?.join() ?? '';
  return createHmac('sha256', key)
    .update(`firstboot backup\n${digestOfValue(content)}`)
    .digest('hex');
}
