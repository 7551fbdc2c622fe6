// What a changing run may do. Its activities go by these records, and not by their input, which anyone at Temporal can forge.
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { isMap } from '../../domain/config/tree.js';
import type { AnyPlan } from '../../domain/plan/plan.js';
import type { Spec } from '../../domain/spec/schema.js';
import { secretPath } from '../../domain/spec/views.js';
import type { Place } from './catalog.js';
import { StoredRecord } from './record.js';
import type { SecretStore } from './secret-store.js';

const runSchema = z.looseObject({
  formatVersion: z.literal(1),
  /** The lock that it was planned under. */
  runId: z.string(),
  /** The run that may walk it. Missing until the store has permitted that. */
  permittedRun: z.string().optional(),
  /** The run that had last reached a spec, when the plan was made. */
  reachedBy: z.string().optional(),
  spec: z.custom<Spec>(isMap),
  /** Without its spec. */
  request: z.looseObject({}),
  plan: z.custom<AnyPlan>(isMap),
});

export type RunRecord = z.output<typeof runSchema>;

/** The plan of the latest changing run. It holds no secret. */
export function runRecord(store: SecretStore, place: Place): StoredRecord<RunRecord> {
  const kind = { name: 'the plan of a run', format: 1, schema: runSchema, whenDeleted: 'forget', keep: 3 } as const;
  return new StoredRecord(store, secretPath(place, 'state/run'), kind);
}

const approvalSchema = z.object({ formatVersion: z.literal(1), runId: z.string(), digest: z.string(), by: z.string() });

/** An operator's approval of one run's plan. It is under `nodes`, which a worker's login can only read. */
export function approvalRecord(store: SecretStore, place: Place): StoredRecord<z.output<typeof approvalSchema>> {
  const kind = { name: 'an approval', format: 1, schema: approvalSchema, whenDeleted: 'forget' } as const;
  return new StoredRecord(store, secretPath(place, 'nodes/.approval'), kind);
}

/** The plans that a worker has read, which are large and never change. */
export const plansRead = new LRUCache<string, RunRecord>({ max: 50 });
