import { z } from 'zod';
import { durationSchema } from './fields.js';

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
});
