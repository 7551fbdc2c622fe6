import { lstat, readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { mapBounded } from '../adapters/each.js';
import type { Environment } from '../adapters/home.js';
import { KvStore } from '../adapters/store/kv/kv-store.js';
import { openStore, usesFileStore } from '../adapters/store/open.js';
import type { SecretPath, SecretStore } from '../adapters/store/secret-store.js';
import { SECRETS_KEY } from '../cluster-file/spec-rules.js';
import { listOf } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { Spec } from '../domain/spec/schema.js';
import { secretPath } from '../domain/spec/views.js';
import { ledgerPath } from '../settings.js';
import { type Check, failed } from './check.js';

const CALLS_AT_ONCE = 8;
const ANY_RECORD = '0'.repeat(64);

const shown = ({ mount, key }: SecretPath): string => `${mount}/${key}`;

function howToGrant(store: SecretStore, onFiles: boolean, policy: string): string {
  return onFiles
    ? `Run as the user who owns ${store.location}, on a writable file system.`
    : `Give the login the package's deploy/${policy}, adapted to these paths.`;
}

/** A worker reads the inputs and writes the outputs. Only `prepare` writes inputs, which a worker's login may lack. */
async function checkKeys(store: SecretStore, onFiles: boolean, spec: Spec | undefined): Promise<Check> {
  const name = 'permissions';
  const access = spec ?? { store: { mount: 'secret', prefix: 'talos/example' } };
  const inputs = [SECRETS_KEY, ...(spec?.nodes.map((node) => node.configKey) ?? ['nodes/cp1']), spec?.cni.manifestKey];
  const outputs = [
    spec?.talosconfigKey ?? 'talosconfig',
    spec?.kubeconfig.key ?? 'kubeconfig',
    'audit/runs',
    'state/verify',
  ];
  const keys = [...new Set([...inputs, ...outputs, spec?.alerts?.webhookKey])].filter((key) => key !== undefined);
  const rights = await mapBounded(keys, CALLS_AT_ONCE, async (key) => ({
    key,
    ...(await store.permissions(secretPath(access, key))),
  }));
  const lacking = (test: (right: (typeof rights)[number]) => boolean): string =>
    listOf(
      rights.filter(test).map(({ key }) => key),
      6,
    );
  const under = `under ${shown(secretPath(access, ''))}`;
  const unread = lacking(({ read }) => !read);
  const unwritten = lacking(({ key, write }) => !write && outputs.includes(key));
  if (unread || unwritten) {
    const found = `This login cannot ${[unread && `read ${unread}`, unwritten && `write ${unwritten}`].filter(Boolean).join(', or ')} ${under}.`;
    if (spec || onFiles) return { name, state: 'fail', found, next: howToGrant(store, onFiles, 'policy.hcl') };
    return {
      name,
      state: 'unknown',
      found,
      next: 'It may be held to its own clusters. Name one: firstboot doctor cluster.yaml',
    };
  }
  const unprepared = lacking(({ key, write }) => !write && inputs.includes(key));
  if (!unprepared) return { name, state: 'pass', found: `This login can read and write the keys ${under}.` };
  const found = `This login is enough for the service, and cannot prepare: it cannot write ${unprepared} ${under}.`;
  return { name, state: 'warn', found, next: howToGrant(store, onFiles, 'operator-policy.hcl') };
}

async function checkLedger(store: SecretStore, onFiles: boolean, env: Environment): Promise<Check> {
  const name = 'ledger';
  const ledger = ledgerPath(env);
  const { read, write } = await store.permissions({ ...ledger, key: `${ledger.key}/${ANY_RECORD}` });
  if (read && write) return { name, state: 'pass', found: `This login can read and write ${shown(ledger)}.` };
  const found = `This login cannot ${read ? 'write' : 'read'} ${shown(ledger)}, so a service with it could not bootstrap.`;
  return { name, state: 'fail', found, next: howToGrant(store, onFiles, 'policy.hcl') };
}

async function checkRetention(store: KvStore, keysMount: string, env: Environment): Promise<Check> {
  const name = 'retention';
  const settings = await Promise.all(
    [...new Set([keysMount, ledgerPath(env).mount])].map(async (mount) => ({
      mount,
      lifetime: await store.versionLifetime(mount),
    })),
  );
  const deleting = settings.find(({ lifetime }) => lifetime !== undefined && lifetime !== '0s');
  if (deleting) {
    const { mount, lifetime } = deleting;
    return {
      name,
      state: 'fail',
      found: `The mount ${mount} has delete_version_after, so root keys and the ledger are deleted ${lifetime} after they are written.`,
      next: `Run: bao write ${shellWord(`${mount}/config`)} delete_version_after=0s (or vault). A version that is already stored keeps its date until: bao kv undelete`,
    };
  }
  const unread = settings.find(({ lifetime }) => lifetime === undefined)?.mount;
  if (unread === undefined) return { name, state: 'pass', found: 'No mount that is used has delete_version_after.' };
  return {
    name,
    state: 'warn',
    found: `This login cannot see whether the mount ${unread} has delete_version_after, which would delete the root keys.`,
    next: `Add to its policy: path "${unread}/config" { capabilities = ["read"] }`,
  };
}

async function checkModes(folder: string): Promise<Check> {
  const name = 'file modes';
  const top = await stat(folder).catch(() => undefined);
  if (!top) return { name, state: 'pass', found: 'The store is empty. Its first write makes it, for this user alone.' };
  const names = await readdir(folder, { recursive: true }).catch(() => undefined);
  if (!names)
    return {
      name,
      state: 'unknown',
      found: `Parts of ${folder} cannot be listed.`,
      next: 'Run as the user who owns it.',
    };
  const entries = await mapBounded(names, CALLS_AT_ONCE, (entry) => lstat(join(folder, entry)).catch(() => undefined));
  const open = [top, ...entries].filter((entry) => entry && !entry.isSymbolicLink() && entry.mode & 0o077).length;
  if (open === 0) return { name, state: 'pass', found: 'Only its owner can read the store.' };
  const found = `The store holds root keys, and the modes of ${open} of its files and folders let other users in.`;
  return { name, state: top.mode & 0o077 ? 'fail' : 'warn', found, next: `Run: chmod -R go-rwx ${shellWord(folder)}` };
}

export async function checkStore(env: Environment, spec: Spec | undefined): Promise<Check[]> {
  let store: SecretStore | undefined;
  try {
    store = openStore(env);
    const onFiles = usesFileStore(env);
    const mount = spec?.store.mount ?? 'secret';
    // This proves the address, the login and the mount, and reads no secret.
    await store.permissions({ mount, key: SECRETS_KEY });
    const found = onFiles
      ? `Embedded: the files in ${store.location}. Keep a backup.`
      : `${store.location} takes the login, and has KV v2.`;
    return [
      { name: 'store', state: 'pass', found },
      await checkKeys(store, onFiles, spec).catch((error: unknown) => failed('permissions', error)),
      await checkLedger(store, onFiles, env).catch((error: unknown) => failed('ledger', error)),
      store instanceof KvStore
        ? await checkRetention(store, mount, env).catch((error: unknown) => failed('retention', error))
        : await checkModes(store.location),
    ];
  } catch (error) {
    return [
      failed('store', error),
      ...['permissions', 'ledger'].map((name): Check => ({
        name,
        state: 'unknown',
        found: 'Not checked without the store.',
      })),
    ];
  } finally {
    await store?.close();
  }
}
