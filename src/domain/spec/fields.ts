import { z } from 'zod';
import { toMs } from '../duration.js';

const CONTROL_CHARACTER = /[\p{Cc}\p{Cs}\u2028\u2029]/u;

/** One line of text, which may hold any printable character. */
export const lineSchema = z
  .string()
  .trim()
  .min(1, 'must not be empty')
  .max(253, 'must be at most 253 characters')
  .refine((text) => !CONTROL_CHARACTER.test(text), 'must not hold control characters');

export const clusterNameSchema = z
  .string()
  .trim()
  .regex(
    /^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/,
    'must be 1 to 63 letters, digits, ".", "_" or "-", starting with a letter or digit',
  );

export function isStoreKey(text: string): boolean {
  return !CONTROL_CHARACTER.test(text) && text.split('/').every((part) => !['', '.', '..'].includes(part));
}

const KEY_RULE = 'must be a path such as "nodes/cp1", with no empty, "." or ".." part';
const withoutOuterSlashes = z
  .string()
  .max(512)
  .overwrite((text) =>
    text
      .trim()
      .replace(/^\/|\/$/g, '')
      .trim(),
  );

export const storeKeySchema = withoutOuterSlashes.refine(isStoreKey, KEY_RULE);
export const storePrefixSchema = withoutOuterSlashes.refine((text) => text === '' || isStoreKey(text), KEY_RULE);

const DIGEST_RULE = 'must be 64 hex digits: the sha256 of the text without trailing white space';
const digestText = z.string().overwrite((text) =>
  text
    .trim()
    .toLowerCase()
    .replace(/^sha256:/, ''),
);

export const digestSchema = digestText.regex(/^[0-9a-f]{64}$/, DIGEST_RULE);
export const digestOrEmptySchema = digestText.regex(/^([0-9a-f]{64})?$/, DIGEST_RULE);
export const portSchema = z.int().min(1).max(65_535);
export const roleSchema = z.enum(['controlplane', 'worker']);

export type Role = z.output<typeof roleSchema>;

/** A duration stays text in a spec, so that a parsed spec is itself a valid spec. */
export function durationSchema(most = '24h'): z.ZodString {
  const message = `must be a duration with a unit, such as "90s" or "10m", above zero and at most ${most}`;
  return z
    .string({ error: message })
    .trim()
    .refine((text) => toMs(text) > 0 && toMs(text) <= toMs(most), message);
}
