// Reads from the store, each with the failure that an operator needs. What these return stays in the activity.
import { type Kubeconfig, parseKubeconfig } from '../adapters/credentials/kubeconfig.js';
import { parseTalosconfig, type Talosconfig } from '../adapters/credentials/talosconfig.js';
import { digestOf } from '../adapters/digest.js';
import { findPinned } from '../adapters/store/pinned.js';
import { label, type Problem, ProblemError } from '../domain/problems.js';
import { MAX_CONFIG_BYTES, type SpecNode } from '../domain/spec/schema.js';
import { type ClusterAccess, type Core, secretPath } from '../domain/spec/views.js';
import type { Ports } from './runtime/context.js';

type Stores = Pick<Ports, 'store'>;

export interface StoredText {
  text: string;
  version: number;
  field: string;
  fields: Record<string, unknown>;
}

export function pathText(access: Pick<ClusterAccess, 'store'>, key: string): string {
  const path = secretPath(access, key);
  return `${path.mount}/${path.key}`;
}

/** The first of `fields` that a key holds. Undefined only where the store says that the key is absent. */
export async function findText(
  context: Stores,
  access: ClusterAccess,
  key: string,
  fields: string[],
  version?: number,
): Promise<StoredText | undefined> {
  const read = await context.store.read(secretPath(access, key), version);
  const where = pathText(access, key);
  if (read.state === 'absent') return undefined;
  if (read.state === 'deleted') {
    throw new ProblemError({
      type: 'SecretMissing',
      message: `${where} is soft-deleted or destroyed at version ${read.version}, which is not the same as absent.`,
      next: `Bring it back with: bao kv undelete -versions=${read.version} ${where} (or vault), or store it again. Then start again.`,
    });
  }
  const field = fields.find((name) => typeof read.fields[name] === 'string');
  return {
    text: field ? String(read.fields[field]) : '',
    version: read.version,
    field: field ?? '',
    fields: read.fields,
  };
}

export async function readText(
  context: Stores,
  access: ClusterAccess,
  key: string,
  fields: string[],
  version?: number,
): Promise<StoredText> {
  const found = await findText(context, access, key, fields, version);
  if (found?.field) return found;
  const what = found
    ? `has no text field "${fields.join('" or "')}"`
    : version
      ? `has no version ${version}`
      : 'does not exist';
  throw new ProblemError({
    type: 'SecretMissing',
    message: `${pathText(access, key)} ${what} in ${context.store.location}.`,
    next: `Store it in the field "${fields[0]}", or run: firstboot prepare. Then start again.`,
  });
}

export const TALOSCONFIG_FIELDS = ['talosconfig', 'config'];

export function talosconfigProblem(access: ClusterAccess, fault: string, expired = false): Problem {
  return {
    type: 'InvalidConfig',
    message: `The talosconfig at ${pathText(access, access.talosconfigKey)} ${fault}.`,
    next: expired
      ? 'Recover it from the stored secrets bundle with: firstboot renew (the workflow renewCredentials). Then start again.'
      : "Store an os:admin talosconfig made from this cluster's secrets, or run: firstboot prepare. Then start again.",
  };
}

export async function readTalosconfig(context: Stores, access: ClusterAccess): Promise<Talosconfig> {
  const talosconfig = parseTalosconfig(
    (await readText(context, access, access.talosconfigKey, TALOSCONFIG_FIELDS)).text,
  );
  if (typeof talosconfig === 'string') throw new ProblemError(talosconfigProblem(access, talosconfig));
  return talosconfig;
}

export type Pin = Pick<SpecNode, 'name' | 'address' | 'configKey' | 'configVersion' | 'configDigest'>;

/** The only way to a config's text, so that whatever is sent has just been checked against its pin. */
export async function readPinnedConfig(context: Stores, access: ClusterAccess, node: Pin): Promise<string> {
  const pinned = await findPinned(context.store, access, {
    key: node.configKey,
    version: node.configVersion,
    digest: node.configDigest,
  });
  if (pinned !== undefined && Buffer.byteLength(pinned) <= MAX_CONFIG_BYTES) return pinned;
  const { text, version } = await readText(context, access, node.configKey, ['config'], node.configVersion);
  const where = `${pathText(access, node.configKey)} (version ${version})`;
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_CONFIG_BYTES) {
    const message = `The config of ${label(node)} at ${where} is ${bytes} bytes; the limit is 4 MiB.`;
    throw new ProblemError({
      type: 'InvalidConfig',
      node: node.name,
      message,
      next: 'Move large manifests out of it, then start again.',
    });
  }
  const digest = digestOf(text);
  if (digest === node.configDigest) return text;
  throw new ProblemError({
    type: 'ConfigDigestMismatch',
    node: node.name,
    message: `The config of ${label(node)} at ${where} has the digest ${digest}, but its pin is ${node.configDigest}. It was sent to no node.`,
    next: 'Put the pinned config back; or review the change and pin it (firstboot prepare). Then start again.',
  });
}

export async function readPinnedManifest(
  context: Stores,
  access: ClusterAccess & Pick<Core, 'cni'>,
): Promise<string | undefined> {
  const { manifestKey, manifestDigest } = access.cni;
  if (manifestKey === undefined) return undefined;
  const pinned = await findPinned(context.store, access, {
    key: manifestKey,
    version: undefined,
    digest: manifestDigest ?? '',
  });
  if (pinned !== undefined) return pinned;
  const { text } = await readText(context, access, manifestKey, ['manifest', 'config']);
  if (digestOf(text) === manifestDigest) return text;
  throw new ProblemError({
    type: 'ConfigDigestMismatch',
    message: `The CNI manifest at ${pathText(access, manifestKey)} has the digest ${digestOf(text)}, but its pin is ${manifestDigest}. It was not applied.`,
    next: 'Put the pinned manifest back; or review the change and pin it (firstboot prepare). Then start again.',
  });
}

export type KubeconfigAccess = ClusterAccess & Pick<Core, 'kubeconfig'>;

export function kubeconfigInvalid(access: KubeconfigAccess, fault: string): ProblemError {
  return new ProblemError({
    type: 'KubeconfigInvalid',
    message: `The kubeconfig at ${pathText(access, access.kubeconfig.key)} ${fault}. It was left as it is.`,
    next: 'Set kubeconfig.key to another key, or remove this one with its metadata if nobody needs it. Then start again.',
  });
}

export async function findKubeconfig(
  context: Stores,
  access: KubeconfigAccess,
): Promise<(StoredText & { kubeconfig: Kubeconfig }) | undefined> {
  const stored = await findText(context, access, access.kubeconfig.key, ['kubeconfig', 'config']);
  if (!stored) return undefined;
  const kubeconfig = stored.field ? parseKubeconfig(stored.text) : 'has no text field "kubeconfig"';
  if (typeof kubeconfig === 'string') throw kubeconfigInvalid(access, kubeconfig);
  return { ...stored, kubeconfig };
}

export async function readKubeconfig(context: Stores, access: KubeconfigAccess): Promise<Kubeconfig> {
  const stored = await findKubeconfig(context, access);
  if (stored) return stored.kubeconfig;
  const message = `${pathText(access, access.kubeconfig.key)} does not exist in ${context.store.location}.`;
  throw new ProblemError({ type: 'SecretMissing', message, next: 'A first boot stores it. Run: firstboot up' });
}
