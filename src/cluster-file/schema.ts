// cluster.yaml is the spec's own schema, plus what rendering needs, so a field added to the spec is a field here too.
import { z } from 'zod';
import { addressSchema } from '../domain/address.js';
import { PLATFORMS } from '../domain/platform.js';
import { nodeLabelsSchema } from '../domain/spec/labels.js';
import { nodeSchema, specSchema } from '../domain/spec/schema.js';
import {
  diskSchema,
  diskSelectorSchema,
  endpointSchema,
  factorySchema,
  imageSchema,
  linkNameSchema,
  nodeAddressSchema,
  otherAddressSchema,
  patchListSchema,
  pathSchema,
  publicAddressSchema,
  valuesSchema,
  versionSchema,
} from './fields.js';
import { imageFields } from './schematic.js';

/** At the top of the file these are the defaults of every node. */
const install = {
  platform: z.enum(PLATFORMS).optional().describe('Where Talos runs: metal (the default), container, or a cloud.'),
  preinstalled: z.boolean().optional().describe('Talos is on its disk already, from a disk image: no installDisk.'),
  secureBoot: z.boolean().optional().describe('It boots with SecureBoot, and so needs the signed installer.'),
  installDisk: diskSchema.optional().describe('The disk that Talos is installed on. It is erased.'),
  installDiskSelector: diskSelectorSchema
    .optional()
    .describe('Picks the disk by its properties, in place of installDisk.'),
  installImage: imageSchema.optional().describe('The installer image. Without a tag, talosVersion is its tag.'),
  ...imageFields,
  rendering: z
    .literal([1, 2], 'must be 1 or 2')
    .optional()
    .describe('Default: 2 for a new node; a prepared one keeps its own. 1 is that of firstboot 0.1.0.'),
  dhcp: z.boolean().optional().describe('false where the platform or the kernel arguments give the address.'),
};

const variables = {
  vars: z.record(z.string(), z.unknown()).optional().describe('Values for ${{ vars.name }}. They win over varsFiles.'),
  varsFiles: z.array(pathSchema).optional().describe('Files of such values, plain or encrypted with sops.'),
};

/** What a role or a group gives its nodes: all that a node may set, but for who it is. */
export const groupSchema = z.strictObject({
  ...variables,
  ...nodeLabelsSchema.shape,
  ...install,
  mode: nodeSchema.shape.mode.unwrap().optional(),
  allowDisk: nodeSchema.shape.allowDisk,
  gateway: otherAddressSchema.optional().describe('The default gateway of a static address.'),
  interface: linkNameSchema.optional().describe('The link for a static address or the VIP. Default: by identity.mac.'),
  patches: patchListSchema.optional().describe('Patches: inline, files or folders.'),
});

const fileNodeSchema = z.strictObject({
  // An approval is of one run, and is never written down beforehand.
  ...nodeSchema.omit({ approved: true }).shape,
  name: nodeSchema.shape.name.describe('Becomes the hostname of a rendered config.'),
  address: nodeAddressSchema.describe(
    'Its IP address once configured. With a prefix length and a gateway it is static.',
  ),
  ...groupSchema.shape,
  groups: z.array(z.string()).optional().describe('Its groups. A later one wins, and the node wins over all.'),
  config: pathSchema.optional().describe('A machine config that another tool has rendered.'),
  configDigest: nodeSchema.shape.configDigest.optional().describe('Pins a config that is already in the store.'),
  publicAddress: publicAddressSchema
    .optional()
    .describe('Where mesh peers reach it, or none behind NAT. Default: address.'),
  mesh: z.strictObject({ address: addressSchema.describe('Default: the first free address of the range.') }).optional(),
});

const dnsLabelSchema = z
  .string()
  .trim()
  .regex(/^[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?$/, 'must be at most 53 lower-case letters, digits or "-"');

const cniSchema = z.strictObject({
  ...specSchema.shape.cni.unwrap().shape,
  manifest: pathSchema.optional().describe('A file of Kubernetes objects.'),
  chart: pathSchema.optional().describe('A chart in repo, an oci:// reference, or the path of a folder or archive.'),
  repo: z.url({ protocol: /^https?$/, error: 'must be the URL of a chart repository' }).optional(),
  version: z
    .string()
    .trim()
    .regex(/^v?\d+\.\d+\.\d+([-+][\w.+-]{1,60})?$/, "must be the chart's exact version, such as 1.18.4")
    .optional(),
  release: dnsLabelSchema.optional().describe("Default: the chart's name."),
  namespace: dnsLabelSchema.optional().describe('Default: kube-system.'),
  values: valuesSchema.optional().describe('Values, inline or files. Later ones win.'),
  apiVersions: z
    .array(
      z
        .string()
        .trim()
        .regex(/^[\w.-]{1,253}(\/\w{1,63}){0,2}$/, 'must be like monitoring.coreos.com/v1, with or without /Kind'),
    )
    .max(200)
    .optional()
    .describe("What the chart is told that the cluster serves, beside Kubernetes' own API versions."),
});

const patchGroupsSchema = z.strictObject({
  all: patchListSchema,
  controlplane: patchListSchema,
  worker: patchListSchema,
});

export const clusterFileSchema = z.strictObject({
  ...specSchema.shape,
  endpoint: endpointSchema
    .optional()
    .describe('The URL of the Kubernetes API: a control plane, the VIP or a load balancer.'),
  talosVersion: versionSchema('v1.12.6').optional().describe('The Talos version to install, such as v1.12.6.'),
  kubernetesVersion: versionSchema('v1.34.3').optional().describe('The Kubernetes version, such as v1.34.3.'),
  ...install,
  allowDisk: nodeSchema.shape.allowDisk.describe('For each node that has no allowDisk of its own.'),
  configLayout: z
    .enum(['v1.13', 'v1.14'], 'must be v1.13 or v1.14')
    .optional()
    .describe('On Talos 1.14, the layout of the configs. Default: v1.14 for a new cluster whose patches allow it.'),
  vip: otherAddressSchema.optional().describe('An address that the control planes share.'),
  nameservers: z.array(otherAddressSchema).optional(),
  secrets: pathSchema.optional().describe('The secrets bundle of an existing cluster, plain or encrypted with sops.'),
  talosconfig: pathSchema.optional().describe('The talosconfig of an existing cluster, plain or encrypted with sops.'),
  roles: z
    .strictObject({ controlplane: groupSchema, worker: groupSchema })
    .partial()
    .optional()
    .describe('What all nodes of a role have. Their groups and their own fields win.'),
  groups: z.record(z.string(), groupSchema).optional().describe('What the nodes that list a group have, by its name.'),
  ...variables,
  imageFactory: factorySchema.optional().describe('A private Image Factory. Default: https://factory.talos.dev.'),
  patches: z
    .union([patchGroupsSchema.partial(), patchListSchema], {
      error: 'must be a list, or a map of all, controlplane and worker',
    })
    .optional()
    .describe('Patches, inline, files or folders: a list for all nodes, or lists under all, controlplane and worker.'),
  cni: z
    .union([z.enum(['default', 'none']), cniSchema], {
      error: 'must be default, none, or a map with manifest or chart',
    })
    .default('default'),
  nodes: z.array(fileNodeSchema).min(1, 'must list at least one node'),
});

/** cluster.yaml as a program writes it. */
export type ClusterFileInput = z.input<typeof clusterFileSchema>;
export type WrittenContent = z.output<typeof clusterFileSchema>;
export type Group = z.output<typeof groupSchema>;

/** A schematic is its id here, however the file gave it. */
type Resolved<T> = Omit<T, keyof typeof imageFields> & { schematic?: string | undefined };
/** With the fields of its role and its groups, but for their patches and values. */
export type FileNode = Resolved<WrittenContent['nodes'][number]>;
export type ClusterContent = Resolved<Omit<WrittenContent, 'nodes'>> & { nodes: FileNode[] };
export type FileCni = z.output<typeof cniSchema>;

/** Whether firstboot renders the node's config, as against taking one from a file or the store. */
export function isRendered(node: Pick<FileNode, 'config' | 'configDigest'>): boolean {
  return node.config === undefined && node.configDigest === undefined;
}

let jsonSchemaOfFile: z.core.JSONSchema.JSONSchema | undefined;

export function clusterJsonSchema(): z.core.JSONSchema.JSONSchema {
  jsonSchemaOfFile ??= z.toJSONSchema(clusterFileSchema, {
    io: 'input',
    target: 'draft-7',
    unrepresentable: 'any',
    override({ jsonSchema }) {
      if (jsonSchema.additionalProperties === false) jsonSchema.patternProperties = { '^x-': {} };
    },
  });
  return { title: 'firstboot cluster.yaml', ...jsonSchemaOfFile };
}
