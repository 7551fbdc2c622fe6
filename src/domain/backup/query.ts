import { z } from 'zod';
import { invalidSpec, issuesOf } from '../spec/parse.js';
import { BACKUP_ID } from './manifest.js';

/** A file's name is taken too, since that is what a listing of the folder or the bucket shows. */
export const backupChoiceSchema = z
  .string()
  .trim()
  .overwrite((text) => (/^latest$/i.test(text) ? 'latest' : text.replace(/\.(snapshot\.age|json)$/, '')))
  .refine((text) => text === 'latest' || BACKUP_ID.test(text), 'must be latest, or an id from: firstboot backups');

const querySchema = z.strictObject({
  /** Downloads this backup, decrypts it and checks its hash. */
  check: backupChoiceSchema.optional(),
  /** Returns the applied spec of this backup's time. */
  spec: backupChoiceSchema.optional(),
});

export type BackupQuery = z.input<typeof querySchema>;

export function parseBackupQuery(input: unknown): BackupQuery {
  const parsed = querySchema.safeParse(input ?? {});
  if (!parsed.success) throw invalidSpec(issuesOf(parsed.error));
  return parsed.data;
}
