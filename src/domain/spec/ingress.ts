// Caddy expands `{...}` in most of its strings, so no text that reaches it from here may hold a brace.
import { z } from 'zod';
import { formatListen, parseListen } from '../ingress/names.js';
import { durationSchema, lineSchema, portSchema, roleSchema, storeKeySchema } from './fields.js';

export const MAX_ROUTES = 200;

const LABEL = '[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?';
const HOST = new RegExp(`^(?:\\*\\.)?(?:${LABEL}\\.)*(?!\\d+$)${LABEL}$`);

const hostSchema = z
  .string()
  .overwrite((text) => text.trim().toLowerCase().replace(/\.$/, ''))
  .max(253, 'must be at most 253 characters')
  .refine(
    (text) => HOST.test(text),
    'must be a DNS name such as "app.example.com" or "*.example.com", in its ASCII (xn--) form, with no scheme, port or path',
  );

const listenSchema = z.string().transform((text, context) => {
  const listen = parseListen(text.trim());
  if (listen) return formatListen(listen);
  context.addIssue({
    code: 'custom',
    message: 'must be a port, with or without an IP address, such as ":443" or "192.0.2.1:443"',
  });
  return z.NEVER;
});

const ADMIN_URL = /^https?:\/\/(\[[0-9a-f:.]+\]|[\w.-]+)(:\d{1,5})?(\/[\w.~-]+)*$/i;

const adminSchema = z
  .string()
  .overwrite((text) => text.trim().replace(/(?<!\/)\/+$/, ''))
  .refine(
    (text) => ADMIN_URL.test(text) && z.url().safeParse(text).success,
    `must be the URL of Caddy's admin API, such as "http://127.0.0.1:2019", with no login or query`,
  );

const routeSchema = z.strictObject({
  host: hostSchema,
  nodePort: portSchema,
  tls: z.enum(['auto', 'off', 'internal', 'custom']).default('auto'),
  /** For `custom`: the store key that holds the certificate and its private key. */
  certificateKey: storeKeySchema.optional(),
  /** `role` and `nodes` narrow the upstreams. With both, a node has to meet both. */
  role: roleSchema.optional(),
  nodes: z.array(lineSchema).min(1, 'must name at least one node; leave it out for all').optional(),
  /** Whether Caddy dials the nodes' mesh addresses. */
  mesh: z.boolean().optional(),
  /** A path that answers 2xx on a node that can serve. It turns Caddy's active health checks on. */
  healthPath: z
    .string()
    .trim()
    .regex(
      /^\/(?!\/)([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2}){0,500}$/,
      'must be a path such as "/healthz", with special characters percent-encoded',
    )
    .optional(),
});

export const ingressSchema = z.strictObject({
  caddyAdmin: adminSchema,
  httpListen: listenSchema.default(':80'),
  httpsListen: listenSchema.default(':443'),
  acmeEmail: z
    .string()
    .trim()
    .regex(/^([\w.%+'-]+@[A-Za-z0-9.-]+)?$/, 'must be an email address')
    .optional(),
  healthInterval: durationSchema('1h').default('10s'),
  routes: z.array(routeSchema).max(MAX_ROUTES, `must list at most ${MAX_ROUTES} routes`),
});

export type Ingress = z.output<typeof ingressSchema>;
export type IngressRoute = z.output<typeof routeSchema>;
