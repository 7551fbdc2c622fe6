import { z } from 'zod';
import { addressSchema, canonicalAddress, hostAndPort } from '../domain/address.js';
import { parseEndpoint } from '../domain/mesh/endpoint.js';
import { parseRange } from '../domain/mesh/range.js';
import { lineSchema } from '../domain/spec/fields.js';

function parsed<T>(parse: (text: string) => T | undefined, message: string): z.ZodType<T, string> {
  return z.string().transform((text, context) => {
    const value = parse(text.trim());
    if (value !== undefined) return value;
    context.addIssue({ code: 'custom', message });
    return z.NEVER;
  });
}

/** Images are tagged with all three numbers, so the last one cannot be left to a guess. */
export function versionSchema(example: string): z.ZodType<string, string> {
  return parsed((text) => {
    const version = /^v?\s*(\d{1,3}\.\d{1,3}\.\d{1,3}(-[0-9a-z.]{1,30})?)$/i.exec(text)?.[1];
    return version && `v${version.toLowerCase()}`;
  }, `must be a version with all three numbers, such as ${example}`);
}

function kubernetesUrl(text: string): string | undefined {
  const address = canonicalAddress(text);
  if (address) return `https://${hostAndPort(address, 6443)}`;
  const whole = text.includes('://') ? text : `https://${text}${/:\d+\/?$/.test(text) ? '' : ':6443'}`;
  if (!URL.canParse(whole) || /\s/.test(whole)) return undefined;
  const url = new URL(whole);
  const bare = url.protocol === 'https:' && url.pathname === '/' && !url.username && !url.password && !url.search;
  // URL reads 192.0.2 and 192.0.2.011 as other addresses.
  const reread = /^[\d.]+$/.test(url.hostname) && !new RegExp(`//${url.hostname}([:/]|$)`).test(whole);
  if (!bare || reread) return undefined;
  return `https://${url.hostname}${/:\d+\/?$/.test(whole) ? `:${url.port || 443}` : ''}`;
}

export const endpointSchema = parsed(
  kubernetesUrl,
  'must be the https URL of the Kubernetes API, such as https://192.0.2.11:6443',
);

/** The address of something other than a node. */
export const otherAddressSchema = parsed(
  (text) => addressSchema.safeParse(text).data,
  'must be one IP address, such as 192.0.2.1, without a prefix length or a port',
);

/** An address, with its prefix length where it is static. */
export const nodeAddressSchema = z.string().transform((text, context) => {
  const range = parseRange(text);
  const address = addressSchema.safeParse(range ? text.replace(/\/[^/]*$/, '') : text);
  if (address.success) return { address: address.data, prefixLength: range?.prefixLength };
  for (const { message } of address.error.issues) context.addIssue({ code: 'custom', message });
  return z.NEVER;
});

export const publicAddressSchema = parsed(
  (text) => (/^(none|false)$/i.test(text) ? 'none' : parseEndpoint(text) && text),
  'must be an IP address, such as 192.0.2.11, 192.0.2.11:51820 or "[2001:db8::1]:51820", or none for a node behind NAT',
);

export const pathSchema = z
  .string()
  .trim()
  .regex(/^[^\p{Cc}]{1,1024}$/u, 'must be the path of a file');

export const diskSchema = z
  .string()
  .trim()
  .regex(/^\/dev\/[^\s]{1,250}$/, 'must be the path of a disk, such as /dev/sda');

export const diskSelectorSchema = z
  .strictObject({
    size: lineSchema,
    name: lineSchema,
    model: lineSchema,
    serial: lineSchema,
    modalias: lineSchema,
    uuid: lineSchema,
    wwid: lineSchema,
    type: z.enum(['ssd', 'hdd', 'nvme', 'sd']),
    busPath: lineSchema,
  })
  .partial()
  .refine((selector) => Object.keys(selector).length > 0, 'must hold at least one condition, such as serial or size');

export const imageSchema = z
  .string()
  .trim()
  .regex(
    /^[A-Za-z0-9][\w.:/-]{0,400}(@sha256:[0-9a-f]{64})?$/,
    'must be an image, such as ghcr.io/siderolabs/installer',
  )
  .refine((image) => !image.includes('://'), 'must be an image without https://');

export const factorySchema = parsed((text) => {
  const whole = text.includes('://') ? text : `https://${text}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  return url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` ? url.origin : undefined;
}, 'must be the address of an Image Factory with no login or path, such as https://factory.example.com');

export const linkNameSchema = z
  .string()
  .trim()
  .regex(/^[A-Za-z0-9][\w.-]{0,14}$/, 'must be the name of a link, such as eth0');

const inlineSchema = z.record(z.string(), z.unknown());

export const patchListSchema = z.array(
  z.union([z.string().min(1, 'must not be empty'), inlineSchema, z.array(inlineSchema)], {
    error: 'must be a patch, or the path of a file that holds one',
  }),
);

export const valuesSchema = z.union([pathSchema, inlineSchema, z.array(z.union([pathSchema, inlineSchema]))], {
  error: 'must be a map of values, the path of a file that holds one, or a list of those',
});
