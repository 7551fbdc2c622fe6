import { z } from 'zod';
import { addressSchema } from '../address.js';
import { backupSchema } from '../backup/settings.js';
import { identitySchema } from '../identity.js';
import { alertsSchema } from './alerts.js';
import {
  durationSchema,
  clusterNameSchema,
  digestOrEmptySchema,
  digestSchema,
  lineSchema,
  roleSchema,
  storeKeySchema,
  storePrefixSchema,
} from './fields.js';
import { ingressSchema } from './ingress.js';
import { nodeLabelsSchema } from './labels.js';
import { meshNodeSchema, meshSchema } from './mesh.js';
import { rollSchema } from './roll.js';

export const MAX_NODES = 1000;
export const MAX_CONTROL_PLANES = 9;
export const MAX_SPEC_BYTES = 1024 * 1024;
export const MAX_CONFIG_BYTES = 4 * 1024 * 1024;

export const nodeSchema = z.strictObject({
  name: lineSchema,
  role: roleSchema,
  address: addressSchema,
  configDigest: digestSchema,
  configKey: storeKeySchema.optional(),
  configVersion: z.int().min(1).optional(),
  mode: z.enum(['auto', 'no-reboot', 'reboot', 'staged', 'try']).default('auto'),
  maintenanceAddress: addressSchema.optional(),
  identity: identitySchema.optional(),
  /** Kinds of install disk that are refused unless they are listed here. */
  allowDisk: z.array(z.enum(['usb', 'readonly', 'data'])).optional(),
  mesh: meshNodeSchema.optional(),
  /** These are set through the Kubernetes API. */
  ...nodeLabelsSchema.shape,
  /** From a plan that a person has approved. */
  approved: z
    .strictObject({
      /** The one disk that may be erased, or null for none. */
      erase: lineSchema.nullable(),
      /** What the plan showed of that disk. No other disk is erased, at whichever path. */
      disk: z.strictObject({ serial: z.string(), wwid: z.string().optional(), sizeBytes: z.int().min(0) }).optional(),
      /** It may get its first config although no disk is erased, as a container or a disk image does. */
      configure: z.literal(true).optional(),
      /** The config that a roll may replace and whether it may reboot the node, or null for no change. */
      update: z.strictObject({ from: digestSchema, reboot: z.boolean() }).nullable().optional(),
    })
    .optional(),
});

export const timeoutsSchema = z.strictObject({
  call: durationSchema().default('15s'),
  reach: durationSchema().default('2m'),
  converge: durationSchema().default('20m'),
  etcd: durationSchema().default('10m'),
  cni: durationSchema().default('10m'),
  health: durationSchema().default('10m'),
  bootstrapResend: durationSchema().default('1m'),
  /** How long applyCluster waits for an answer to its plan: 24h, unless it is set. */
  approval: durationSchema('30d').optional(),
  /** How long the gates may hold the next node: 1h, unless it is set. */
  gate: durationSchema().optional(),
});

export const daemonSetSchema = z
  .string()
  .trim()
  .regex(/^([a-z0-9][a-z0-9-]*\/[a-z0-9][a-z0-9.-]*)?$/, 'must be <namespace>/<name>, such as "kube-system/cilium"');

/** The shape of a spec. `parseSpec` adds the rules that span fields, and the defaults that depend on other fields. */
export const specSchema = z.strictObject({
  /** The format of the spec; one without it is format 1. */
  formatVersion: z.literal(1, 'must be 1: a newer format needs a newer firstboot').optional(),
  cluster: clusterNameSchema,
  store: z.strictObject({ mount: storeKeySchema.default('secret'), prefix: storePrefixSchema.optional() }).prefault({}),
  talosconfigKey: storeKeySchema.default('talosconfig'),
  nodes: z.array(nodeSchema).min(1, 'must list at least one node'),
  bootstrapNode: lineSchema.optional(),
  kubeconfig: z
    .strictObject({ key: storeKeySchema.default('kubeconfig'), context: lineSchema.optional() })
    .prefault({}),
  cni: z
    .strictObject({
      daemonSet: daemonSetSchema.optional(),
      manifestKey: storeKeySchema.optional(),
      manifestDigest: digestOrEmptySchema.optional(),
      install: z
        .enum(['when-changed', 'once'])
        .optional()
        .describe('once: after its first install, the manifest is left to another tool. Default: when-changed.'),
    })
    .prefault({}),
  timeouts: timeoutsSchema.prefault({}),
  roll: rollSchema.prefault({}),
  acknowledge: z
    .array(
      z
        .string()
        .trim()
        .regex(/^[a-z][a-z-]{0,59}$/, 'must be the name of a rule, such as no-nameservers'),
    )
    .optional()
    .describe('The config rules whose warnings are meant, by name.'),
  alerts: alertsSchema.optional(),
  /** `false`: no snapshot before a risky step. Without the key, those go to the default folder. */
  backup: z
    .union([z.literal(false), backupSchema], { error: 'must be false, or a map of keys such as to and every' })
    .optional(),
  mesh: meshSchema.optional(),
  ingress: ingressSchema.optional(),
});

/** A spec as people write it. */
export type SpecInput = z.input<typeof specSchema>;
export type SpecShape = z.output<typeof specSchema>;

export type SpecNode = SpecShape['nodes'][number] & { configKey: string };

/** A checked spec with every default filled in. It is a valid `SpecInput` too. */
export type Spec = Omit<SpecShape, 'nodes' | 'store' | 'bootstrapNode'> & {
  nodes: SpecNode[];
  store: { mount: string; prefix: string };
  bootstrapNode: string;
};

export interface SpecIssue {
  path: PropertyKey[];
  message: string;
}
