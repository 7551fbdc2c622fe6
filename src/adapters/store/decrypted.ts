// Where a spec's configs hold secrets from sops or the environment. `prepare` records the fields, and never the values.
import { type Decrypted, recordedSchema } from '../../domain/diff/decrypted.js';
import type { Spec } from '../../domain/spec/schema.js';
import { readValidated } from './prepared.js';
import type { SecretStore } from './secret-store.js';

interface SpecSecrets {
  fields: Decrypted;
  /** Whether the name of an object of the CNI's manifest may hold one. */
  cniNames: boolean;
}

export async function readDecrypted(store: SecretStore, spec: Spec): Promise<SpecSecrets> {
  const validated = await readValidated(store, spec);
  const recorded = recordedSchema.safeParse(validated).data?.decrypted;
  if (recorded) return recorded;
  // 0.2.0 recorded none of this. Only a spec that was written by hand is sure to have had nothing decrypted.
  const rendered = validated !== undefined || spec.nodes.every(({ configVersion }) => configVersion !== undefined);
  return rendered ? { fields: 'unknown', cniNames: true } : { fields: [], cniNames: false };
}
