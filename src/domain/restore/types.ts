import { z } from 'zod';
import type { BackupSummary } from '../backup/manifest.js';
import { backupChoiceSchema } from '../backup/query.js';
import type { Hardware } from '../identity.js';
import { invalidSpec, issuesOf, parseSpec } from '../spec/parse.js';
import type { Spec, SpecInput } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';

const inputSchema = z.strictObject({
  spec: z.unknown(),
  snapshot: backupChoiceSchema,
  /** Permits erasing an etcd that still has its quorum. */
  replaceRunning: z.boolean().default(false),
  /** Names or addresses of control planes that the spec no longer declares, and that will never answer again. */
  gone: z.array(z.string().trim().max(253)).max(100).default([]),
});

export type RestoreInput = Omit<z.input<typeof inputSchema>, 'spec'> & { spec: SpecInput };
export type RestoreRequest = Omit<z.output<typeof inputSchema>, 'spec'>;

export function parseRestoreInput(input: unknown): RestoreRequest & { spec: Spec } {
  const parsed = inputSchema.safeParse(input);
  if (!parsed.success) throw invalidSpec(issuesOf(parsed.error));
  return { ...parsed.data, spec: parseSpec(parsed.data.spec) };
}

/** One restore, as its activities know it. It permits nothing unless the ledger agrees. */
export interface RestoreOrder {
  /** Tells this restore from any other of the same snapshot. */
  token: string;
  /** The ledger as the plan saw it, from `ledgerState`. The restore begins over nothing else. */
  after: string;
  snapshot: Pick<BackupSummary, 'id' | 'hash' | 'kubeSystemUid'>;
  replaceRunning: boolean;
  /** The addresses of former control planes that are not waited for. */
  gone: string[];
  /** By address, what each control plane was found to be. No other machine is reset. */
  hardware: Record<string, Hardware | undefined>;
}

/** A control plane whose etcd is erased. A container cannot do that by itself. */
export interface Wipe extends NodeRef {
  container: boolean;
  partition: 'ETCD' | 'EPHEMERAL';
  hardware: Hardware | undefined;
}

export interface RestoreResult {
  cluster: string;
  snapshot: BackupSummary;
  /** The control plane that took the snapshot. The others joined it. */
  recoveredOn: string;
  wiped: string[];
  installed: string[];
  /** The backups of what was replaced. */
  saved: string[];
  kubeSystemUid: string;
  kubeletsRestarted: string[];
  healthy: true;
  warnings?: string[];
}
