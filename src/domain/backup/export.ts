// The file of `firstboot store export`, once it is decrypted.
import { z } from 'zod';
import type { LedgerRecord } from '../bootstrap/record.js';
import { clusterNameSchema, storeKeySchema, storePrefixSchema } from '../spec/fields.js';

export const EXPORT_FORMAT = 1;
export const MAX_EXPORT_BYTES = 256 * 1024 * 1024;

const fields = z.record(z.string(), z.unknown());

const clusterSchema = z.object({
  cluster: clusterNameSchema,
  store: z.object({ mount: storeKeySchema, prefix: storePrefixSchema }),
  /** Its lock file, or else its applied spec. */
  spec: z.unknown().optional(),
  /** The latest version of each key under the prefix. */
  keys: z.record(storeKeySchema, fields),
  /** Its ledger records, by the hash of the cluster's id. */
  ledger: z.record(z.string().regex(/^[0-9a-f]{64}$/), fields),
});

export const exportSchema = z.object({
  firstbootExport: z.literal(EXPORT_FORMAT),
  exportedAt: z.iso.datetime(),
  clusters: z.array(clusterSchema),
});

export type StoreExport = z.output<typeof exportSchema>;
export type ClusterExport = z.output<typeof clusterSchema>;

/** Within a generation a record goes through these in turn. A restore can come and go, so it tells no order. */
const PROGRESS = { retired: 0, claimed: 1, confirmed: 2, restoring: 2 };

export function isAhead(record: LedgerRecord, of: LedgerRecord): boolean {
  if (record.cluster !== of.cluster) return false;
  return record.generation === of.generation
    ? PROGRESS[record.state] > PROGRESS[of.state]
    : record.generation > of.generation;
}
