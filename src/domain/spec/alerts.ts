import { z } from 'zod';
import { storeKeySchema } from './fields.js';

export const alertsSchema = z.strictObject({
  webhookKey: storeKeySchema.default('webhook'),
});
