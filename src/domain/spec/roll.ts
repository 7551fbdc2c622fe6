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
});
