import { z } from 'zod';
import { addressSchema } from '../address.js';

export const meshSchema = z.strictObject({
  type: z.enum(['wireguard', 'kubespan']),
  /** Whether etcd and the kubelet use the mesh addresses in place of the declared ones. */
  clusterTraffic: z.boolean().default(false),
});

export const meshNodeSchema = z.strictObject({
  address: addressSchema,
});
