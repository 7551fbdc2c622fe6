import { z } from 'zod';
import { durationSchema, lineSchema } from './fields.js';

export const BUILT_IN_GATES = ['workloads', 'ceph', 'longhorn', 'cnpg', 'regressions'] as const;

const named = (pattern: RegExp, example: string): z.ZodString =>
  z.string().trim().max(253).regex(pattern, `must be a name such as ${example}`);

const gateSchema = z.strictObject({
  name: lineSchema,
  apiVersion: named(/^([a-z0-9][a-z0-9.-]*\/)?v[a-z0-9]+$/, 'apps/v1'),
  kind: named(/^[A-Z][A-Za-z0-9]*$/, 'StatefulSet'),
  namespace: named(/^[a-z0-9][a-z0-9-]*$/, 'kube-system').optional(),
  labelSelector: lineSchema.optional(),
  expr: z.string().trim().min(1, 'must be an expression over object').max(4000),
});

const windowSchema = z.strictObject({
  start: lineSchema,
  duration: durationSchema('7d'),
  timezone: lineSchema.optional(),
});

export type OwnGate = z.output<typeof gateSchema>;
export type Window = z.output<typeof windowSchema>;

/** A field that was added to format 1 has no default here, so that an earlier lock file stays the same spec. */
export const rollSchema = z.strictObject({
  /** How many workers change at once. */
  workerBatch: z.int().min(1).max(100).default(1),
  /** Permits rebooting a control plane where etcd has only one or two voting members. */
  allowDowntime: z.boolean().default(false),
  /** How long a worker's pods may take to leave it. */
  drainTimeout: durationSchema().default('10m'),
  /** How long a node in the mode `try` keeps a config that has not been committed. */
  tryTimeout: durationSchema().default('1m'),
  /** Pauses after the first node of each role, until `firstboot continue`. */
  pauseAfterFirst: z.boolean().optional(),
  /** Lets nodes that run a newer Talos go back, where their configs name this very version. */
  downgradeTo: z
    .string()
    .trim()
    .regex(/^v?\d+\.\d+\.\d+[\w.-]{0,40}$/, 'must be a version of Talos, such as v1.12.6')
    .optional(),
  /** How long the first node of each role runs another Talos before the next gets it: 1m, unless it is set. */
  soak: durationSchema().optional(),
  /** `powercycle` reboots through the firmware, and not by kexec. */
  rebootMode: z.enum(['default', 'powercycle']).optional(),
  /** When nodes may change. */
  window: z.array(windowSchema).min(1, 'must list a window, or be left out').max(20).optional(),
  /** The checks of HEALTH_WARN that hold nothing up. */
  cephWarnings: z.array(named(/^[A-Z][A-Z0-9_]*$/, 'POOL_NO_REDUNDANCY')).optional(),
  skipGates: z.array(z.enum(BUILT_IN_GATES)).optional(),
  /** Each must hold for every object of its kind before a node goes down. */
  gates: z.array(gateSchema).max(20).optional(),
});
