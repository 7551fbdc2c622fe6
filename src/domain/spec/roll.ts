import { z } from 'zod';

export const rollSchema = z.strictObject({
  workerBatch: z.int().min(1).max(100).default(1),
  allowDowntime: z.boolean().default(false),
});
