// The two records of a rotation.
import { bare } from '../../domain/config/secrets.js';
import {
  afterStages,
  isOpen,
  type Progress,
  progressSchema,
  type Rotation,
  type RotationRecord,
  rotationSchema,
} from '../../domain/rotation/record.js';
import type { Spec } from '../../domain/spec/schema.js';
import { secretPath } from '../../domain/spec/views.js';
import { sha256 } from '../digest.js';
import type { Place } from './catalog.js';
import { StoredRecord } from './record.js';
import type { SecretStore } from './secret-store.js';

/** Under `nodes`, which a worker's login can only read. */
export const ROTATION_KEY = 'nodes/.rotation';

export function rotationRecord(store: SecretStore, place: Place): StoredRecord<RotationRecord> {
  const kind = { name: 'the record of a rotation', format: 1, schema: rotationSchema, whenDeleted: 'refuse' } as const;
  return new StoredRecord(store, secretPath(place, ROTATION_KEY), kind);
}

export function progressRecord(store: SecretStore, place: Place): StoredRecord<Progress> {
  const kind = { name: "a rotation's progress", format: 1, schema: progressSchema, whenDeleted: 'refuse' } as const;
  return new StoredRecord(store, secretPath(place, 'state/rotation'), kind);
}

/** The latest, whether it is a draft, open or done. */
export async function readRotation(store: SecretStore, place: Place): Promise<Rotation | undefined> {
  const { value: record } = await rotationRecord(store, place).read();
  if (!record) return undefined;
  const { value: progress } = await progressRecord(store, place).read();
  return { ...(progress?.id === record.id ? progress : { begun: 0, since: 0, done: false }), ...record };
}

/** The spec with the pins of the stage that has begun, whose CAs every node accepts. */
export async function atPresentStage(store: SecretStore, spec: Spec): Promise<Spec> {
  const rotation = await readRotation(store, spec);
  return isOpen(rotation) ? afterStages(spec, rotation, rotation.begun) : spec;
}

/** What a record may keep of a secret. */
export function hashOf(secret: string): string {
  return sha256(bare(secret));
}
