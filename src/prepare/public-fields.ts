// A few fields of a config are what firstboot works with: it names Nodes, dials the API, shows the disk and pulls the
// images. They are in plans and in Temporal's history, so a secret there is refused.
import { besideFile } from '../cluster-file/named-files.js';
import { parseTrees } from '../cluster-file/parse-tree.js';
import { declaredDisk } from '../cluster-file/platform.js';
import type { ClusterFile } from '../cluster-file/read.js';
import type { ClusterContent, FileNode } from '../cluster-file/schema.js';
import { flawProblem } from '../cluster-file/source.js';
import { childOf, type Position } from '../cluster-file/tree.js';
import { addressWithin } from '../domain/address.js';
import { at, isMap, textAt } from '../domain/config/tree.js';
import { covers } from '../domain/diff/decrypted.js';
import type { Problem } from '../domain/problems.js';
import { SECTIONS } from '../domain/upgrade/components.js';
import type { Input, NodeInputs } from './inputs.js';

/** In `acknowledge`, it says that those values are no secret. */
export const SECRET_IN_PLAN = 'secret-in-plan';

interface PublicField {
  what: string;
  /** Each starts with a document's kind, or with a dot for v1alpha1. */
  paths: string[];
  /** Whether a value tells nothing that cluster.yaml or the machine does not tell anyway. */
  isKnown(value: string, content: ClusterContent, node: FileNode): boolean;
  instead: string;
}

const KERNEL_DISK = /^\/dev\/((s|v|xv|h)d[a-z]{1,2}|nvme\d+n\d+|mmcblk\d+)$/;
const STOCK_IMAGE = /^(ghcr\.io\/siderolabs|registry\.k8s\.io|factory\.talos\.dev)\//;

const FIELDS: PublicField[] = [
  {
    what: 'hostname',
    paths: [
      '.machine.network.hostname',
      'HostnameConfig.hostname',
      '.machine.kubelet.extraArgs.hostname-override',
      'KubeletConfig.extraArgs.hostname-override',
    ],
    isKnown: (value, _, { name }) => `${name}.`.toLowerCase().startsWith(`${value.toLowerCase()}.`),
    instead: 'Name the node as its host is named',
  },
  {
    what: 'endpoint',
    paths: ['.cluster.controlPlane.endpoint', 'KubeClusterConfig.endpoint'],
    isKnown: (value, { endpoint, vip, nodes }) =>
      value.replace(/\/$/, '').toLowerCase() === endpoint ||
      [vip, ...nodes.map(({ address }) => address.address)].includes(addressWithin(value) ?? ''),
    instead: 'Write it as endpoint in cluster.yaml',
  },
  {
    what: "cluster's name",
    paths: ['.cluster.clusterName', 'KubeClusterConfig.clusterName'],
    isKnown: (value, { cluster }) => value === cluster,
    instead: 'Give the cluster that name in cluster.yaml',
  },
  {
    what: 'install disk',
    paths: [
      '.machine.install.disk',
      '.machine.install.diskSelector',
      'UnattendedInstallConfig.provisioning.diskSelector',
    ],
    isKnown(value, content, node) {
      const { installDisk, installDiskSelector = {} } = declaredDisk(content, node);
      return KERNEL_DISK.test(value) || [installDisk, ...Object.values(installDiskSelector)].includes(value);
    },
    instead: 'Write it in the clear',
  },
  {
    what: 'image',
    paths: [
      '.machine.install.image',
      'UnattendedInstallConfig.installer.image',
      ...Object.values(SECTIONS).flatMap(([kind, path]) => [`.${path}.image`, `${kind}.image`]),
    ],
    isKnown: (value, content, node) => STOCK_IMAGE.test(value) || value === (node.installImage ?? content.installImage),
    instead: 'Name the public image, and give the private registry as its mirror',
  },
];

function placeOf(file: ClusterFile, input: Input, index: number, keys: readonly string[]): Position | undefined {
  const trees =
    input.filled ?? (input.name ? parseTrees(input.encrypted ?? '', besideFile(file.path, input.name)).trees : []);
  return keys.reduce((tree, key) => childOf(tree, key), trees?.[index])?.at;
}

/** The keys of each secret value that a document has in that field. */
function secretsAt(
  document: unknown,
  { decrypted = [] }: Input,
  { paths }: PublicField,
): [keys: string[], value: string][] {
  return paths.flatMap((path) => {
    const [kind = '', ...keys] = path.split('.');
    const found = kind === (textAt(document, 'kind') ?? '') ? at(document, keys.join('.')) : undefined;
    const leaves = isMap(found) ? Object.keys(found).map((key) => [...keys, key]) : found === undefined ? [] : [keys];
    return leaves.flatMap((leaf): [string[], string][] => {
      const value = textAt(document, leaf.join('.'));
      return value !== undefined && covers(decrypted, [kind, ...leaf]) ? [[leaf, value]] : [];
    });
  });
}

function problemsIn(file: ClusterFile, node: FileNode, input: Input): Problem[] {
  return input.documents.flatMap((document, index) =>
    FIELDS.flatMap((field): Problem[] => {
      const [keys] = secretsAt(document, input, field).find(([, it]) => !field.isKnown(it, file.content, node)) ?? [];
      if (!keys) return [];
      const message = `has a secret as the ${field.what}, which plans and Temporal's history show`;
      const place = placeOf(file, input, index, keys);
      const problem = place
        ? flawProblem(file.path, { at: place, message: `${keys.join('.')} ${message}` })
        : file.problemAt({ path: input.field, message });
      const next = `Nothing was stored. ${field.instead}. Or, if it may be shown, write "acknowledge: [${SECRET_IN_PLAN}]".`;
      return [{ ...problem, type: 'InvalidConfig', next }];
    }),
  );
}

export function secretsInPublicFields(file: ClusterFile, nodes: readonly NodeInputs[]): Problem[] {
  if (file.content.acknowledge?.includes(SECRET_IN_PLAN)) return [];
  const problems = nodes.flatMap(({ node, given, sharedPatches, ownPatches }) =>
    (given ? [given] : [...sharedPatches, ...ownPatches]).flatMap((input) =>
      input.decrypted?.length ? problemsIn(file, node, input) : [],
    ),
  );
  return [...new Map(problems.map((it) => [it.message, it])).values()];
}
