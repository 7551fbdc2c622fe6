// The new keys of a rotation, and each node's config in each of its stages. They are in the store before any plan names them.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { digestOf } from '../../adapters/digest.js';
import { mapBounded } from '../../adapters/each.js';
import { type Place, secretAt } from '../../adapters/store/catalog.js';
import { findPinned, keepCopy, readCopy } from '../../adapters/store/pinned.js';
import { today } from '../../adapters/store/prepared.js';
import { isDenied, misconfigured } from '../../adapters/store/problems.js';
import { readReferences } from '../../adapters/store/references.js';
import { readRotation, rotationRecord } from '../../adapters/store/rotation.js';
import { isVersioned, type SecretStore } from '../../adapters/store/secret-store.js';
import { ConfigGenerator } from '../../adapters/talos/generate.js';
import { SECRETS_KEY } from '../../cluster-file/spec-rules.js';
import { type EncryptionKey, encryptionKeysOf, keysInUse } from '../../domain/config/encryption.js';
import { textAt } from '../../domain/config/tree.js';
import { groupsOf } from '../../domain/group.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { declaredNode } from '../../domain/removal/candidates.js';
import { chainsOf, isOpen, type RotationRecord } from '../../domain/rotation/record.js';
import { type Part, stagesFor } from '../../domain/rotation/stages.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { secretPath } from '../../domain/spec/views.js';
import { newBundle } from '../bundle.js';
import { STORE_CALLS_AT_ONCE } from '../keys.js';
import { earlierOf } from '../rendering.js';
import { type ClusterKeys, hashesOf, keysIn, renewed, replaceable } from './keys.js';
import { type KeyChange, stageConfig } from './stage-config.js';

export async function pinnedText(store: SecretStore, spec: Spec, node: SpecNode): Promise<string> {
  const text = await findPinned(store, spec, {
    key: node.configKey,
    version: node.configVersion,
    digest: node.configDigest,
  });
  if (text !== undefined) return text;
  throw new ProblemError(
    nodeProblem(
      'SecretMissing',
      node,
      `is pinned to a config that ${store.location} does not have`,
      'Run: firstboot prepare',
    ),
  );
}

export async function keyChangeOf(
  store: SecretStore,
  place: Place,
  { chains, replaces }: RotationRecord,
): Promise<KeyChange> {
  const keysAt = async (index: number): Promise<ClusterKeys> => {
    const text = await readCopy(store, place, chains[0]?.at(index) ?? '');
    if (text !== undefined) return keysIn(earlierOf(text).documents);
    throw misconfigured(
      `${store.location} has lost the configs of the rotation.`,
      'Bring them back with: firstboot store import',
    );
  };
  return { old: await keysAt(0), next: await keysAt(-1), replaces };
}

/** None where a secret is behind an alias. The library's error could quote the config. */
function stageConfigs(text: string, change: KeyChange): string[] {
  try {
    return [undefined, ...stagesFor(change.replaces)].map((stage) => stageConfig(text, change, stage));
  } catch {
    return [];
  }
}

/** A pin keeps its own text at the end of the chain whose keys it has. */
function storeChains(
  store: SecretStore,
  spec: Spec,
  nodes: readonly SpecNode[],
  change: KeyChange,
): Promise<string[][]> {
  const distinct = groupsOf(nodes, (it) => it.configDigest).map(([node]) => node);
  return mapBounded(distinct, STORE_CALLS_AT_ONCE, async (node) => {
    const pin = earlierOf(await pinnedText(store, spec, node));
    const texts = stageConfigs(pin.text, change);
    const ends = [texts[0], texts.at(-1)].filter((it = '') =>
      isDeepStrictEqual(earlierOf(it).documents, pin.documents),
    );
    if (ends.length === 0) {
      const evidence =
        'has a config whose secrets are not those of the control planes, or are written with YAML anchors';
      throw new ProblemError(
        nodeProblem('InvalidConfig', node, evidence, "Render it from the cluster's secrets, then run: firstboot up"),
      );
    }
    const chain = texts.map((text) => (ends.includes(text) ? pin.text : text));
    for (const text of new Set(chain)) await keepCopy(store, spec, text);
    return chain.map(digestOf);
  });
}

/** A backup needs the keys of its pins, and if it is from the middle of a rotation the next one too. */
async function neededByBackups(
  store: SecretStore,
  spec: Spec,
  documents: readonly unknown[],
): Promise<(key: EncryptionKey) => boolean> {
  const { backupsKnown, backups } = await readReferences(store, spec);
  if (!backupsKnown) return () => true;
  const texts = await mapBounded(backups, STORE_CALLS_AT_ONCE, (pin) => findPinned(store, spec, pin));
  // The rotation's own backup is yet to be taken.
  const configs = [
    ...texts.map((text) => earlierOf(text ?? '').documents),
    ...(spec.backup === false ? [] : [documents]),
  ];
  const used = new Set(configs.flatMap(keysInUse).map(({ secret }) => secret));
  const secrets = encryptionKeysOf(documents).map(({ secret }) => secret);
  const oldest = texts.includes(undefined) ? Infinity : secrets.findLastIndex((it) => used.has(it));
  return ({ secret }) => secrets.indexOf(secret) <= oldest;
}

/** It also shows, before anything is changed, whether this login may replace the bundle. */
export async function keepBundles(store: SecretStore, place: Place): Promise<void> {
  if (!isVersioned(store)) return;
  await store.keepEveryVersion(secretPath(place, SECRETS_KEY)).catch((error: unknown) => {
    if (!isDenied(error)) throw error;
    const next = "Log in with this policy beside the operator's: firstboot store policy rotation";
    throw new ProblemError({ ...error.problems[0], next });
  });
}

export async function readBundleText(store: SecretStore, place: Place): Promise<string | undefined> {
  const { value } = await secretAt(store, place, SECRETS_KEY).read();
  return textAt(value, 'secrets');
}

/** What a record adds to the one before it. */
export function spentWith(
  earlier: RotationRecord | undefined,
  { old, next }: KeyChange,
): Pick<RotationRecord, 'spent' | 'tokenIds'> {
  const ids = [old, next].map(({ values }) => values['secrets.bootstraptoken'].split('.')[0] ?? '');
  return {
    spent: [...new Set([...(earlier?.spent ?? []), ...hashesOf(old), ...hashesOf(next)])],
    tokenIds: [...new Set([...(earlier?.tokenIds ?? []), ...ids])],
  };
}

export function bootstrapPinOf(spec: Spec): SpecNode {
  return declaredNode({ spec, node: spec.bootstrapNode });
}

export interface DraftRequest {
  only?: Part | undefined;
  /** A name on PATH, or a path. */
  talosctl?: string | undefined;
  signal?: AbortSignal | undefined;
}

/** Returns the open rotation, or else a draft for these pins. A draft changes nothing that is in use. */
export async function draftRotation(
  store: SecretStore,
  spec: Spec,
  request: DraftRequest = {},
): Promise<RotationRecord> {
  const { only, talosctl = 'talosctl', signal } = request;
  const { version } = await rotationRecord(store, spec).read();
  const earlier = await readRotation(store, spec);
  if (isOpen(earlier)) return earlier;
  await keepBundles(store, spec);
  const pins = new Set(earlier?.chains.map(([first]) => first));
  // A run may be waiting for the approval of this one.
  const isCurrent = earlier?.state === 'draft' && earlier.id.startsWith(today());
  if (isCurrent && earlier.only === only && spec.nodes.every((it) => pins.has(it.configDigest))) return earlier;

  const first = bootstrapPinOf(spec);
  const { documents } = earlierOf(await pinnedText(store, spec, first));
  const [old, replaces] = [keysIn(documents), replaceable(documents, only)];
  const { values } = await newBundle(new ConfigGenerator(talosctl, signal), 'v1.12');
  const needed = replaces.includes('encryptionKey') ? await neededByBackups(store, spec, documents) : () => true;
  const change = { old, next: renewed(old, values, replaces, needed), replaces };
  const chains = await storeChains(store, spec, [first, ...spec.nodes], change);
  const record = {
    formatVersion: 1,
    id: `${today()}-${randomUUID()}`,
    state: 'draft',
    only,
    replaces,
    chains,
    ...spentWith(earlier, change),
  } as const;
  if (!(await rotationRecord(store, spec).write(record, version))) return draftRotation(store, spec, request);
  return record;
}

/** Gives a node that is pinned anew in the middle of a rotation, as a replacement is, its config for each stage. */
export async function extendRotation(store: SecretStore, spec: Spec): Promise<void> {
  const rotation = await readRotation(store, spec);
  if (!isOpen(rotation)) return;
  const known = chainsOf(rotation);
  const added = spec.nodes.filter(({ configDigest }) => !known.has(configDigest));
  if (added.length === 0) return;
  const chains = await storeChains(store, spec, added, await keyChangeOf(store, spec, rotation));
  await rotationRecord(store, spec).update((it) => it && { ...it, chains: [...it.chains, ...chains] });
}
