import { z } from 'zod';
import { toMs } from '../duration.js';
import { durationSchema } from '../spec/fields.js';

const S3 = /^s3:\/\/([a-z0-9][a-z0-9._-]{1,61}[a-z0-9])(?:\/(.*))?$/i;
const BECH32 = 'qpzry9x8gf2tvdw0s3jn54khce6mua7l';
const BECH32_GENERATOR = [0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd, 0x2a1462b3];

/** A mistyped recipient is found by its checksum here, and not by every backup failing. */
export function isRecipient(text: string): boolean {
  const [, kind, data] = /^(age|age1pq|age1tag|age1tagpq)1([02-9ac-hj-np-z]{58,})$/.exec(text) ?? [];
  if (!kind || !data) return false;
  const codes = Array.from(kind, (letter) => letter.charCodeAt(0));
  const digits = Array.from(data, (letter) => BECH32.indexOf(letter));
  const values = [...codes.map((code) => code >> 5), 0, ...codes.map((code) => code & 31), ...digits];
  const sum = values.reduce(
    (last, value) =>
      BECH32_GENERATOR.reduce(
        (next, term, bit) => ((last >> (25 + bit)) & 1 ? next ^ term : next),
        ((last & 0x1ffffff) << 5) ^ value,
      ),
    1,
  );
  return sum === 1;
}

/** Undefined for a folder. The prefix is empty or ends in `/`. */
export function bucketOf(to: string | undefined): { bucket: string; prefix: string } | undefined {
  const [, bucket, path = ''] = S3.exec(to ?? '') ?? [];
  const parts = path.split('/').filter(Boolean);
  return bucket === undefined ? undefined : { bucket, prefix: parts.map((part) => `${part}/`).join('') };
}

function isDestination(to: string): boolean {
  const bucket = bucketOf(to);
  if (/\p{Cc}/u.test(to)) return false;
  return bucket ? !/(^|\/)\.\.?\//.test(bucket.prefix) : /^(\/|~\/)/.test(to);
}

const count = (least: number): z.ZodInt => z.int().min(least).max(1000);

export const backupSchema = z
  .strictObject({
    to: z
      .string()
      .trim()
      .max(512)
      .refine(
        isDestination,
        "must be s3://bucket/path, or a folder's whole path on the service's host, such as /srv/backups",
      )
      .optional()
      .describe("s3://bucket/path, or a folder on the service's host. Default: backups/ under FIRSTBOOT_HOME."),
    endpoint: z
      .string()
      .trim()
      .max(512)
      .regex(
        /^https?:\/\/[^\s@?#/]+(\/[^\s?#]*)?$/,
        'must be a URL such as https://s3.example.com, with no login in it',
      )
      .optional()
      .describe('An S3 server other than AWS.'),
    region: z
      .string()
      .trim()
      .regex(/^[\w-]{1,40}$/, 'must be a region, such as eu-west-1')
      .optional()
      .describe("Default: the service's AWS settings."),
    every: durationSchema('30d')
      .refine((text) => !(toMs(text) < 1000), 'must be at least 1s')
      .default('1h')
      .describe('How often the schedule takes one. Verify fails when the newest is twice as old.'),
    keep: z
      .strictObject({
        last: count(1).default(24).describe('The newest backups.'),
        daily: count(0).default(7).describe('The newest of each of this many days.'),
        weekly: count(0).default(4).describe('The newest of each of this many weeks.'),
      })
      .prefault({}),
    recipients: z
      .array(z.string().trim().refine(isRecipient, 'must be an age public key, as age-keygen -y prints it: age1...'))
      .max(20)
      .default([])
      .describe("Offline age keys that also open each backup, beside the cluster's own in the store."),
  })
  .superRefine((backup, context) => {
    for (const field of ['endpoint', 'region'] as const)
      if (backup[field] !== undefined && !bucketOf(backup.to))
        context.addIssue({ code: 'custom', path: [field], message: 'needs backup.to to be s3://bucket/path' });
  });

export type BackupSettings = z.output<typeof backupSchema>;

/** A spec without the block has no schedule and no check, and the backups that it does get go by the defaults. */
export function backupSettingsOf(spec: { backup?: BackupSettings | false | undefined }): BackupSettings {
  return spec.backup || backupSchema.parse({});
}
