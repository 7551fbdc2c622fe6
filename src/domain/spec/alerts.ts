import { z } from 'zod';
import { storeKeySchema } from './fields.js';

/** Where the webhook's URL is looked for, also by a spec without `alerts`. */
export const WEBHOOK_KEY = 'webhook';

export const alertsSchema = z.strictObject({
  webhookKey: storeKeySchema.default(WEBHOOK_KEY),
});
