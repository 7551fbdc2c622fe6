// A pin stays readable when its key has moved on. KV v2 keeps ten versions, and a manifest's pin names no version, so
// a text is copied under its digest before it is written over. A draft has only that copy.
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { digestOf } from '../digest.js';
import { type Place, pinnedCopy, secretAt } from './catalog.js';
import type { SecretStore } from './secret-store.js';

export interface Pin {
  key: string;
  version?: number | undefined;
  digest: string;
}

interface Pinning {
  nodes: readonly Pick<SpecNode, 'configKey' | 'configVersion' | 'configDigest'>[];
  cni: Pick<Spec['cni'], 'manifestKey' | 'manifestDigest'>;
}

export function pinsOf({ nodes, cni }: Pinning): Pin[] {
  const { manifestKey: key, manifestDigest: digest } = cni;
  return [
    ...nodes.map((node) => ({ key: node.configKey, version: node.configVersion, digest: node.configDigest })),
    ...(key && digest ? [{ key, version: undefined, digest }] : []),
  ];
}

export async function readCopy(store: SecretStore, place: Place, digest: string): Promise<string | undefined> {
  const { value } = await pinnedCopy(store, place, digest).read();
  return value && digestOf(value.text) === digest ? value.text : undefined;
}

/** Whether it had to be written. */
export async function keepCopy(store: SecretStore, place: Place, text: string): Promise<boolean> {
  const digest = digestOf(text);
  const { written } = await pinnedCopy(store, place, digest).update((kept) =>
    kept && digestOf(kept.text) === digest ? undefined : { formatVersion: 1, text },
  );
  return written;
}

/** The text with that digest, from its key or else its copy. A version that someone has deleted stays deleted. */
export async function findPinned(store: SecretStore, place: Place, pin: Pin): Promise<string | undefined> {
  const found = await secretAt(store, place, pin.key).inspect(pin.version);
  if (found.state === 'deleted') return undefined;
  const texts = found.state === 'present' ? [found.value['config'], found.value['manifest']] : [];
  const text = texts.find((it): it is string => typeof it === 'string' && digestOf(it) === pin.digest);
  return text ?? readCopy(store, place, pin.digest);
}
