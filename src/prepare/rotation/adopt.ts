// Brings the store up to date with a cluster whose CAs were rotated with talosctl.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { digestOf } from '../../adapters/digest.js';
import { mapBounded } from '../../adapters/each.js';
import { today } from '../../adapters/store/prepared.js';
import { readRotation, rotationRecord } from '../../adapters/store/rotation.js';
import type { SecretStore } from '../../adapters/store/secret-store.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { configOf } from '../../adapters/talos/running.js';
import { createTalos } from '../../adapters/talos/talos.js';
import { bare, changedSecrets } from '../../domain/config/secrets.js';
import { valuesAt } from '../../domain/config/setting.js';
import { toMs } from '../../domain/duration.js';
import { label, listOf, ProblemError } from '../../domain/problems.js';
import { halfDoneProblem, isOpen } from '../../domain/rotation/record.js';
import type { Spec } from '../../domain/spec/schema.js';
import { earlierOf, isMarked } from '../rendering.js';
import { storeBundle, storePins } from './commit.js';
import { keepBundles, pinnedText, spentWith } from './draft.js';
import { BUNDLE_PATHS, keysIn, replaceable } from './keys.js';
import { type KeyChange, stageConfig } from './stage-config.js';

const READS_AT_ONCE = 32;

export interface Adoption {
  change: KeyChange;
  /** By node, the config that it is to be pinned to. */
  configs: ReadonlyMap<string, string>;
  warnings: string[];
}

function refusal(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'RotationFailed', message: `${message} Nothing was stored.`, next });
}

/** Reads each node with the new credentials, and changes nothing. */
export async function planAdoption(
  store: SecretStore,
  spec: Spec,
  credentials: TalosCredentials,
  signal?: AbortSignal,
): Promise<Adoption> {
  const rotation = await readRotation(store, spec);
  if (isOpen(rotation)) throw new ProblemError(halfDoneProblem(spec.cluster, rotation));
  const talos = createTalos();
  const seen = await mapBounded(spec.nodes, READS_AT_ONCE, async (node) => {
    const target = {
      address: node.address,
      credentials,
      timeoutMs: toMs(spec.timeouts.call),
      signal,
      lane: spec.cluster,
    };
    const answer = await talos.read(target, ['activeConfig']);
    const text = answer.ok ? configOf(answer.value.resources.activeConfig) : undefined;
    const reason = `${label(node)}: ${answer.ok ? 'it shows no config' : answer.reason}`;
    return {
      node,
      reason,
      live: text === undefined ? undefined : earlierOf(text),
      pinned: await pinnedText(store, spec, node),
    };
  });
  const silent = seen.filter(({ live }) => !live).map(({ reason }) => reason);
  const speaker = seen.find(({ node, live }) => node.role === 'controlplane' && live);
  if (!speaker?.live)
    throw refusal(
      `No control plane takes that talosconfig: ${listOf(silent)}.`,
      'Name the one that talosctl rotate-ca wrote.',
    );
  const [old, next] = [keysIn(earlierOf(speaker.pinned).documents), keysIn(speaker.live.documents)];
  if ((['cluster.id', 'certs.etcd.crt'] as const).some((path) => bare(old.values[path]) !== bare(next.values[path])))
    throw refusal(
      `${label(speaker.node)} is of another cluster than ${spec.cluster}.`,
      'Check its address, and the talosconfig.',
    );
  const replaces = replaceable(speaker.live.documents, undefined).filter((name) =>
    BUNDLE_PATHS[name].some((path) => bare(old.values[path]) !== bare(next.values[path])),
  );
  const change = { old, next, replaces };
  const configs = seen.map(({ node, pinned, live }) => {
    const text = replaces.length > 0 ? stageConfig(pinned, change, 'drop-keys') : pinned;
    const { documents } = earlierOf(text);
    if (
      live &&
      (changedSecrets(live.documents, documents).length > 0 || acceptedIn(live.documents) > acceptedIn(documents))
    )
      throw refusal(
        `${label(node)} is in the middle of that rotation, or was left out of it.`,
        'Finish it with talosctl, then start again.',
      );
    // talosctl writes each config anew, and the mark of its rendering is only a comment.
    const same = live && isMarked(live.text) === isMarked(text) && isDeepStrictEqual(live.documents, documents);
    return [node.name, same ? live.text : text] as const;
  });
  const warnings =
    silent.length > 0 ? [`These did not answer, and are pinned to the new keys all the same: ${listOf(silent)}.`] : [];
  return { change, configs: new Map(configs), warnings };
}

function acceptedIn(documents: readonly unknown[]): number {
  const lists = ['machine.acceptedCAs', 'cluster.acceptedCAs', 'KubeAPIServerCAConfig.acceptedCAs'];
  return lists.flatMap((field) => valuesAt(documents, field)).flat().length;
}

/** Returns the spec with the new pins. It is safe to repeat. */
export async function storeAdoption(store: SecretStore, spec: Spec, { change, configs }: Adoption): Promise<Spec> {
  await keepBundles(store, spec);
  await storeBundle(store, spec, change);
  const id = `${today()}-${randomUUID()}`;
  const chains = spec.nodes.map(({ name, configDigest }) => [configDigest, digestOf(configs.get(name) ?? '')]);
  const next = await storePins(store, spec, ({ name }) => Promise.resolve(configs.get(name) ?? ''));
  await rotationRecord(store, spec).update((earlier) => ({
    formatVersion: 1,
    id,
    state: 'adopted',
    replaces: [...change.replaces],
    chains,
    ...spentWith(earlier, change),
  }));
  return next;
}
