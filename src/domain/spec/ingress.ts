import { z } from 'zod';

export const ingressSchema = z.strictObject({
  caddyAdmin: z.url(),
});
