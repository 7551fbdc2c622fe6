import { z } from 'zod';
import { backupChoiceSchema } from '../backup/query.js';
import { invalidSpec, issuesOf, parseSpec } from '../spec/parse.js';
import type { Spec, SpecInput } from '../spec/schema.js';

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
