// What a finished config must agree with. Talos's own rules are left to `talosctl validate`.
import { declaredDisk } from '../cluster-file/platform.js';
import { isEndpointOn } from '../cluster-file/rules.js';
import type { FileNode } from '../cluster-file/schema.js';
import { addressWithin } from '../domain/address.js';
import { type ConfigFacts, factsOf } from '../domain/config/facts.js';
import { documentsOfKind, mainDocument, textAt } from '../domain/config/tree.js';
import { definesLink, rangeConflicts, subnetsAdmitting } from '../domain/mesh/config-rules.js';
import type { SpecIssue } from '../domain/spec/schema.js';
import { type Bundle, isOfBundle } from './bundle.js';
import type { Context } from './context.js';
import type { NodeInputs } from './inputs.js';
import { isGatewayOffLink } from './patches.js';

export interface Draft {
  inputs: NodeInputs;
  /** Without the WireguardConfig. */
  documents: unknown[];
  meshAddress: string | undefined;
}

function keepsDeclaredDisk({ file }: Context, node: FileNode, { install }: ConfigFacts): boolean {
  const { installDisk, installDiskSelector } = declaredDisk(file.content, node);
  if (installDisk) return install.by === 'path' && install.path === installDisk;
  if (!installDiskSelector) return true;
  return (
    install.by === 'selector' &&
    Object.entries(installDiskSelector).every(([key, value]) => String(install.selector[key]) === value)
  );
}

/** Each sentence completes "The config of <node> ...". */
export function configFaults(context: Context, bundle: Bundle, { inputs, documents, meshAddress }: Draft): string[] {
  const { node, given } = inputs;
  const { mesh } = context.file.content;
  const facts = factsOf(documents);
  const type = ['controlplane', 'worker', 'init'].includes(facts.type ?? '') ? facts.type : 'unknown';
  const unused = mesh?.clusterTraffic ? node.address.address : meshAddress;
  const admitting = unused === undefined ? [] : subnetsAdmitting(documents, unused);
  const checks: [unknown, string][] = [
    [type !== node.role, `has the machine type ${type}, where the role is ${node.role}`],
    [!isOfBundle(documents, bundle), "was made with other secrets than this cluster's"],
    [
      !given && !keepsDeclaredDisk(context, node, facts),
      'would erase another disk than the declared one: take the disk out of the patches',
    ],
    [
      !given &&
        textAt(mainDocument(documents), 'machine.network.hostname') &&
        documentsOfKind(documents, 'HostnameConfig')[0],
      "has machine.network.hostname from a patch, but the node's name is its hostname: take that out",
    ],
    [
      mesh?.type === 'wireguard' && definesLink(documents, mesh.interface),
      'already has a link of the name in mesh.interface',
    ],
    [admitting.length > 0, `admits both of the node's addresses in ${admitting.join(' and ')}: leave that to the mesh`],
  ];
  return checks.filter(([broken]) => broken).map(([, fault]) => fault);
}

export function meshRangeIssues({ file }: Context, { documents }: Draft): SpecIssue[] {
  const { mesh } = file.content;
  const conflicts = mesh?.type === 'wireguard' ? rangeConflicts(mesh, documents) : [];
  return conflicts.map((conflict) => ({ path: ['mesh', 'cidr'], message: `${conflict}: choose another range` }));
}

/** Each sentence completes "The config of <node> ...". */
export function configCautions({ file }: Context, { inputs, documents }: Draft): string[] {
  const { node, given, sharedPatches } = inputs;
  const { vip, talosVersion, endpoint = '' } = file.content;
  const port = textAt(mainDocument(documents), 'cluster.localAPIServerPort') ?? '6443';
  const image = textAt(mainDocument(documents), 'machine.install.image') ?? '';
  const everyLink = (node.gateway ?? (vip && node.role === 'controlplane')) && !node.interface && !node.identity?.mac;
  const checks: [unknown, string][] = given
    ? [[sharedPatches.length > 0, 'is already rendered, so the shared patches do not apply to it']]
    : [
        [factsOf(documents).hostname !== node.name, "has another hostname than the node's name, from a patch"],
        [!`${image}@`.includes(`:${talosVersion}@`), `installs an image whose tag is not ${talosVersion}`],
        [
          isEndpointOn(file.content, node) && !endpoint.endsWith(`:${port}`),
          `serves the Kubernetes API on port ${port}, which is not the endpoint's`,
        ],
        [isGatewayOffLink(node), "has a gateway outside the node's subnet: check it, and the prefix length"],
        [
          everyLink,
          'puts its static address or the VIP on every physical link: with several, set interface or identity.mac',
        ],
      ];
  return checks.filter(([applies]) => applies).map(([, caution]) => caution);
}

/** For a new cluster only: a load balancer looks the same as a slip, and its owner need not be told at every run. */
export function warnOfOutsideEndpoint({ file: { content }, warnings }: Context): void {
  const address = addressWithin(content.endpoint ?? '');
  if (address === undefined || content.nodes.some((node) => isEndpointOn(content, node))) return;
  warnings.add(`The endpoint ${address} is neither a control plane nor the VIP, so a load balancer must answer there.`);
}
