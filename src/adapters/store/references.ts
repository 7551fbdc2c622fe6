// What a cluster still needs of its store.
import { z } from 'zod';
import { isOpen } from '../../domain/rotation/record.js';
import { appliedRecord, BACKUP_KEY, backupPins, lastPrepared, PINNED_FOLDER, type Place, secretAt } from './catalog.js';
import { type Pin, pinsOf } from './pinned.js';
import { misconfigured } from './problems.js';
import { readRotation } from './rotation.js';
import type { SecretStore } from './secret-store.js';

/** No more of a spec than its pins, so that a spec of any release can be read. */
const pinningSchema = z.object({
  nodes: z.array(z.object({ configKey: z.string(), configVersion: z.int().optional(), configDigest: z.string() })),
  cni: z.object({ manifestKey: z.string().optional(), manifestDigest: z.string().optional() }).default({}),
});

/** Undefined for what is not a parsed spec. */
export function pinsIn(spec: unknown): Pin[] | undefined {
  const pinning = pinningSchema.safeParse(spec).data;
  return pinning && pinsOf(pinning);
}

export interface References {
  /** Of the last prepared spec, the latest run, the applied spec, an open rotation and the backups. */
  pins: Pin[];
  /** Those of the backups alone. */
  backups: Pin[];
  /** False where there may be backups whose pins nobody has noted, as 0.2.0 leaves them. */
  backupsKnown: boolean;
}

/** A record that cannot be read throws, since it may refer to anything. */
export async function readReferences(store: SecretStore, place: Place): Promise<References> {
  // In the order in which a spec passes through them, so that one that moves on meanwhile is seen.
  const specs = {
    'last prepared spec': (await lastPrepared(store, place).read()).value?.spec,
    'spec of the latest run': (await secretAt(store, place, 'state/run').read()).value?.['spec'],
    'applied spec': (await appliedRecord(store, place).read()).value?.reached?.spec,
  };
  const pins = Object.entries(specs).flatMap(([name, spec]) => {
    const found = spec === undefined ? [] : pinsIn(spec);
    if (found) return found;
    throw misconfigured(`The ${name} in ${store.location} cannot be read.`, 'Use the firstboot that wrote it.');
  });
  const noted = (await backupPins(store, place).read()).value;
  // The key is stored before the first backup is.
  const backupsKnown = noted !== undefined || (await secretAt(store, place, BACKUP_KEY).inspect()).state === 'absent';
  const backups = Object.values(noted?.locations ?? {}).flat();
  const rotation = await readRotation(store, place);
  const staged = isOpen(rotation) ? rotation.chains.flat().map((digest) => ({ key: PINNED_FOLDER, digest })) : [];
  return { pins: [...pins, ...staged, ...backups], backups, backupsKnown };
}
