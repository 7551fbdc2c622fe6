// OpenBao refuses a request whose JSON has over 1,000 strings, keys included. A record near that goes as one string.
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';

type Fields = Record<string, unknown>;

const MOST_STRINGS = 900;
const MOST_UNPACKED_BYTES = 256 * 2 ** 20;
const ENCODING = 'json+gzip+base64';

/** A release that cannot unpack reads format 1 alone, so it takes this for a newer record and leaves it. */
const packed = z.object({ formatVersion: z.literal(2), encoding: z.literal(ENCODING), packed: z.string() });
const record = z.record(z.string(), z.unknown());

function stringsIn(value: unknown): number {
  if (typeof value !== 'object' || value === null) return Number(typeof value === 'string');
  const keys = Array.isArray(value) ? 0 : Object.keys(value).length;
  return Object.values(value).reduce<number>((sum, item) => sum + stringsIn(item), keys);
}

export function pack(fields: Fields): Fields {
  if (stringsIn(fields) <= MOST_STRINGS) return fields;
  return { formatVersion: 2, encoding: ENCODING, packed: gzipSync(JSON.stringify(fields)).toString('base64') };
}

/** Undefined for a packed record that is damaged. */
export function unpack(fields: Fields): Fields | undefined {
  const text = packed.safeParse(fields).data?.packed;
  if (text === undefined) return fields;
  try {
    const json = gunzipSync(Buffer.from(text, 'base64'), { maxOutputLength: MOST_UNPACKED_BYTES });
    return record.parse(JSON.parse(json.toString()));
  } catch {
    return undefined;
  }
}
