import { z } from 'zod';
import { addressSchema } from '../address.js';
import { toMs } from '../duration.js';
import { canonicalEndpoint } from '../mesh/endpoint.js';
import { formatRange, parseRange } from '../mesh/range.js';
import { portSchema } from './fields.js';

/** The base64 of 32 bytes, whose last digit has two spare bits. */
export const WIREGUARD_KEY = /^[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$/;

/** Easily taken for the link to run the mesh over. */
const TAKEN_LINK = /^(lo|kubespan|siderolink|eth\d+|en[opsx]\d\w*|enx[0-9a-f]{12})$/;

const cidrSchema = z.string().transform((text, context) => {
  const range = parseRange(text);
  if (range) return formatRange(range);
  context.addIssue({ code: 'custom', message: 'must be a range such as 10.210.0.0/16' });
  return z.NEVER;
});

const endpointSchema = z.string().transform((text, context) => {
  const endpoint = canonicalEndpoint(text);
  if (endpoint) return endpoint;
  context.addIssue({ code: 'custom', message: 'must be an IP address and a port, such as 192.0.2.11:51820' });
  return z.NEVER;
});

const keepaliveSchema = z
  .string()
  .trim()
  .refine(
    (text) => toMs(text) % 1000 === 0 && toMs(text) <= 65_535_000,
    'must be whole seconds with a unit, such as "25s", and at most 65535s; "0s" turns it off',
  );

const wireguardSchema = z.strictObject({
  type: z.literal('wireguard'),
  cidr: cidrSchema.default('10.210.0.0/16'),
  port: portSchema.default(51_820),
  interface: z
    .string()
    .trim()
    .regex(/^[A-Za-z][\w.-]{0,14}$/, 'must be a link name of at most 15 characters, such as "wg0"')
    .refine((name) => !TAKEN_LINK.test(name), 'names a new link, so it cannot be a network card or a link of Talos')
    .default('wg0'),
  keepalive: keepaliveSchema.default('25s'),
  mtu: z.int().min(1280).max(9000).optional(),
  /** Whether etcd and the kubelet use the mesh addresses in place of the declared ones. */
  clusterTraffic: z.boolean().default(false),
});

const kubeSpanSchema = z.strictObject({
  type: z.literal('kubespan'),
  clusterTraffic: z.literal(false, 'is for type wireguard: KubeSpan carries the declared addresses').default(false),
});

export const meshSchema = z.discriminatedUnion('type', [wireguardSchema, kubeSpanSchema], {
  error: 'must be wireguard or kubespan',
});

export const meshNodeSchema = z.strictObject({
  address: addressSchema,
  publicKey: z.string().trim().regex(WIREGUARD_KEY, 'must be a WireGuard key: 32 bytes in base64'),
  /** Where its peers reach it. A node behind NAT has none, and reaches them. */
  endpoint: endpointSchema.optional(),
});

export type Mesh = z.output<typeof meshSchema>;
export type WireguardMesh = z.output<typeof wireguardSchema>;
export type MeshNode = z.output<typeof meshNodeSchema>;

/** The part of a spec that describes the mesh. A whole spec is one. */
export interface MeshPlan {
  mesh?: Mesh | undefined;
  nodes: readonly {
    name: string;
    address: string;
    maintenanceAddress?: string | undefined;
    mesh?: MeshNode | undefined;
  }[];
}
