import { z } from 'zod';
import { clusterNameSchema, roleSchema, storeKeySchema, storePrefixSchema } from './spec/fields.js';

const memberSchema = z.looseObject({
  name: z.string(),
  address: z.string(),
  role: roleSchema,
  hardware: z
    .object({ uuid: z.string().optional(), serial: z.string().optional(), macs: z.array(z.string()) })
    .optional(),
  /** The disk that Talos is on. */
  disk: z
    .object({ path: z.string(), sizeBytes: z.number(), serial: z.string(), wwid: z.string().optional() })
    .optional(),
  etcdMemberId: z.string().optional(),
  /** Its address on the mesh, its lease without a config, and its Node's name, where they differ from the above. */
  clusterAddress: z.string().optional(),
  maintenanceAddress: z.string().optional(),
  kubernetesName: z.string().optional(),
  /** A container that a removal has begun to stop, whose silence is therefore expected. */
  leaving: z.literal('stop').optional(),
});

/** What a cluster has been brought to. Fields that a later release adds are kept when this one rewrites it. */
export const appliedRecordSchema = z.looseObject({
  formatVersion: z.literal(1),
  cluster: z.string(),
  /** The cluster's identity and generation in the ledger. The members of another generation are strangers. */
  idHash: z.string(),
  generation: z.int(),
  /** The last spec that a run reached. Missing until one has. Its reader checks it with `parseSpec`. */
  reached: z.object({ spec: z.unknown(), at: z.string(), runId: z.string() }).optional(),
  /** Each node that has been a member and was not removed, whether or not the spec still declares it. */
  members: z.array(memberSchema),
  /** The control planes that a first boot has given their config, until it has ended. */
  installing: z.array(memberSchema).optional(),
  /** Former members. One that was not erased may come back with its data. */
  departed: z.array(memberSchema.extend({ erased: z.boolean() })).optional(),
  /** Nodes whose old machine is out, and whose new one has not yet passed the gates. */
  replacing: z.array(z.string()).optional(),
  /** The nodes that are out of service until they are released. */
  held: z.array(memberSchema.extend({ since: z.string() })).optional(),
  /** From `shutdown` until `start`: the machines that ran, the Nodes that it cordoned, and the databases that it hibernated. */
  shutdown: z
    .object({
      since: z.string(),
      nodes: z.array(memberSchema),
      cordoned: z.array(z.string()),
      hibernated: z.array(z.string()),
    })
    .optional(),
});

export type AppliedRecord = z.output<typeof appliedRecordSchema>;
export type AppliedMember = z.output<typeof memberSchema>;
export type HeldNode = NonNullable<AppliedRecord['held']>[number];

/** The record of a cluster that has ended. */
export function emptied(record: AppliedRecord): AppliedRecord {
  return { ...record, members: [], held: undefined, shutdown: undefined };
}

/** Names a cluster in place of its spec. The workflow then uses the applied spec. */
export const clusterRefSchema = z.strictObject({
  cluster: clusterNameSchema,
  store: z.strictObject({ mount: storeKeySchema.optional(), prefix: storePrefixSchema.optional() }).optional(),
});

export type ClusterRef = z.input<typeof clusterRefSchema>;
