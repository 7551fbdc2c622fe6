// The file that describes real nodes to the conformance suite. docs/maintainers/conformance.md has its fields.
import { parse } from 'yaml';
import { z } from 'zod';
import { canonicalAddress } from '../../src/domain/address.js';
import { durationSchema } from '../../src/domain/spec/fields.js';

const node = z.strictObject({
  name: z.string().regex(/^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/, 'must be a lower-case host name, with no dot'),
  address: z.union([z.ipv4(), z.ipv6()], 'must be an IP address').transform((it) => canonicalAddress(it) ?? it),
});

const version = (pattern: RegExp, example: string): z.ZodType<string> =>
  z
    .string()
    .regex(pattern, `must be a version such as ${example}`)
    .transform((it) => it.replace(/^v?/, 'v'));

const command = z.tuple([z.string()], z.string());

const spare = node.extend({
  upgradeTo: z.string().regex(/:v1\.\d+\.\d+[\w.-]*$/, 'must be an installer whose tag is its version'),
  faults: z
    .strictObject({ install: z.string().min(1), boot: z.string().min(1), blank: command, eject: command })
    .optional(),
});

const schema = z
  .strictObject({
    platform: z.string().default('metal'),
    talosVersion: version(/^v?1\.1[234]\.\d+(-[\w.]+)?$/, 'v1.13.9, from 1.12 to 1.14'),
    kubernetesVersion: version(/^v?1\.\d+\.\d+$/, 'v1.34.3'),
    controlPlanes: z.tuple([node, node, node], 'must list three nodes').optional(),
    worker: node.optional(),
    spare: spare.optional(),
    install: z.strictObject({ disk: z.string().startsWith('/dev/'), image: z.string().min(1) }).optional(),
    restart: command.optional(),
    timeout: durationSchema().default('15m'),
    patches: z.array(z.record(z.string(), z.unknown())).default([]),
  })
  .superRefine((file, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    if (file.platform === 'container' && !file.restart)
      refuse('restart', 'a container cannot reboot itself, so name a command, such as [docker, restart]');
    if (file.platform === 'container' && file.install) refuse('install', 'a container has no disk to install on');
    if (!file.controlPlanes && (file.worker || !file.spare)) refuse('controlPlanes', 'must list three nodes');
    if (file.spare && !file.install) refuse('install', 'the spare machine needs it');
    if (file.spare?.upgradeTo.endsWith(`:${file.talosVersion}`)) refuse('spare', 'upgradeTo must be another version');
    const nodes = nodesOf(file);
    if (new Set(nodes.flatMap(({ name, address }) => [name, address])).size < 2 * nodes.length)
      refuse('controlPlanes', 'two nodes have the same name or address');
  });

export type Node = z.infer<typeof node>;
export type NodesFile = z.infer<typeof schema>;

export type ClusterFile = NodesFile & { controlPlanes: [Node, Node, Node] };
export type SpareFile = NodesFile & { spare: z.infer<typeof spare> };

export function nodesOf(file: {
  controlPlanes?: Node[] | undefined;
  worker?: Node | undefined;
  spare?: Node | undefined;
}): Node[] {
  return [file.controlPlanes, file.worker, file.spare].flatMap((it) => it ?? []);
}

/** Throws an error that names each wrong field. */
export function parseNodesFile(text: string): NodesFile {
  const { data, error } = schema.safeParse(parse(text));
  if (error) throw new Error(z.prettifyError(error));
  return data;
}
