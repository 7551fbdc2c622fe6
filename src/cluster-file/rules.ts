// The rules of cluster.yaml that span fields.
import { addressWithin } from '../domain/address.js';
import { parseSizeCondition } from '../domain/disk-size.js';
import { compareVersions, parseVersion, refusedKubernetes, type Version } from '../domain/config/versions.js';
import type { SpecIssue } from '../domain/spec/schema.js';
import { isAtLeast, TALOS_RANGE } from '../domain/talos-range.js';
import { platformOf } from './platform.js';
import { type ClusterContent, type FileCni, type FileNode, isRendered } from './schema.js';

const HOSTNAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$/i;
const RENDER_FIELDS = ['installDisk', 'installDiskSelector', 'secureBoot', 'gateway', 'interface'] as const;
const CHART_FIELDS = ['repo', 'version', 'release', 'namespace', 'values', 'apiVersions'] as const;

type Rule = [broken: unknown, path: PropertyKey[], message: string];

function broken(rules: Rule[], under: PropertyKey[] = []): SpecIssue[] {
  return rules.filter(([isBroken]) => isBroken).map(([, path, message]) => ({ path: [...under, ...path], message }));
}

function installRules(place: ClusterContent | FileNode): Rule[] {
  return [
    [
      place.installDisk && place.installDiskSelector,
      ['installDiskSelector'],
      'cannot stand beside installDisk: keep one',
    ],
    [
      place.installDiskSelector?.size && !parseSizeCondition(place.installDiskSelector.size),
      ['installDiskSelector', 'size'],
      'must be a size, such as ">= 100GB"',
    ],
    [
      place.preinstalled && (place.installDisk ?? place.installDiskSelector),
      ['preinstalled'],
      'cannot stand beside an install disk, since Talos then installs nothing: keep one',
    ],
  ];
}

const NOT_IN_A_CONTAINER = ['installDisk', 'installDiskSelector', 'secureBoot', 'gateway'] as const;

function renderedNodeRules(content: ClusterContent, node: FileNode): Rule[] {
  const { address, prefixLength } = node.address;
  const otherFamily = node.gateway && node.gateway.includes(':') !== address.includes(':');
  return [
    ...installRules(node),
    ...NOT_IN_A_CONTAINER.map((field): Rule => [
      node[field] && platformOf(content, node).name === 'container',
      [field],
      'has no effect in a container, whose runtime gives it its storage and its address: remove it',
    ]),
    [!HOSTNAME.test(node.name), ['name'], 'becomes the hostname, so it must be letters, digits, "-" and "."'],
    [
      prefixLength !== undefined && !node.gateway,
      ['address'],
      `has a prefix length, so it is static: add gateway, or write "${address}"`,
    ],
    [
      node.gateway && prefixLength === undefined,
      ['address'],
      `needs its prefix length beside a gateway, as in ${address}/${address.includes(':') ? 64 : 24}`,
    ],
    [otherFamily, ['gateway'], 'must be of the same IP version as address'],
    [node.gateway === address, ['gateway'], "must be the router's address, not the node's own"],
  ];
}

function givenNodeRules(content: ClusterContent, node: FileNode): Rule[] {
  const source = node.config === undefined ? 'configDigest' : 'config';
  return [
    ...RENDER_FIELDS.map((field): Rule => [
      node[field],
      [field],
      `has no effect beside ${source}, which is used as it is`,
    ]),
    [node.address.prefixLength !== undefined, ['address'], `must be the bare IP address beside ${source}`],
    [
      node.config && node.configDigest,
      ['configDigest'],
      'pins a config that is already in the store: keep it or config',
    ],
    [
      content.mesh && !node.config,
      ['configDigest'],
      'pins a stored config, which cannot join the mesh: give config instead',
    ],
  ];
}

function nodeRules(content: ClusterContent, node: FileNode): Rule[] {
  const wireguard = content.mesh?.type === 'wireguard';
  return [
    ...(isRendered(node) ? renderedNodeRules(content, node) : givenNodeRules(content, node)),
    [
      node.configVersion && !node.configDigest,
      ['configVersion'],
      'needs configDigest; for other nodes prepare works it out',
    ],
    [node.publicAddress && !wireguard, ['publicAddress'], 'needs a mesh of type wireguard'],
    [node.mesh && !wireguard, ['mesh'], 'needs a mesh of type wireguard'],
    [node.address.address === content.vip, ['address'], "is the VIP: write the machine's own address"],
    [
      node.maintenanceAddress && node.maintenanceAddress === content.vip,
      ['maintenanceAddress'],
      "is the VIP: write the machine's own address",
    ],
  ];
}

function hostnameIssues({ nodes }: ClusterContent): SpecIssue[] {
  const seen = new Map<string, string>();
  return nodes.flatMap((node, index) => {
    if (!isRendered(node)) return [];
    const other = seen.get(node.name.toLowerCase()) ?? node.name;
    seen.set(node.name.toLowerCase(), other);
    return broken([[other !== node.name, ['nodes', index, 'name'], `is the same hostname as "${other}"`]]);
  });
}

function versionRules({ talosVersion, kubernetesVersion, mesh, configLayout }: ClusterContent): Rule[] {
  const talos = parseVersion(talosVersion);
  const before = (version: Version): boolean => talos !== undefined && compareVersions(talos, version) < 0;
  const accepted = kubernetesVersion && refusedKubernetes(talosVersion, kubernetesVersion);
  return [
    // A cluster may have been prepared with 1.9 to 1.11, which only prepare can tell.
    [before([1, mesh?.type === 'wireguard' ? 12 : 9, 0]), ['talosVersion'], `must be Talos ${TALOS_RANGE}`],
    [configLayout === 'v1.14' && !isAtLeast(talosVersion, 14), ['configLayout'], 'needs a talosVersion of 1.14'],
    [accepted, ['kubernetesVersion'], `must be ${accepted} on Talos ${talosVersion}`],
  ];
}

function cniRules(cni: FileCni): Rule[] {
  const remote = cni.repo !== undefined || cni.chart?.startsWith('oci://');
  const withLogin = (url: string | undefined): boolean => /^\w+:\/\/[^/]*@/.test(url ?? '');
  return [
    ...CHART_FIELDS.map((field): Rule => [cni[field] && !cni.chart, [field], 'needs chart']),
    ...(['repo', 'chart'] as const).map((field): Rule => [
      withLogin(cni[field]),
      [field],
      'must not hold a login: use helm pull, and name the archive',
    ]),
    [cni.install && !(cni.manifest ?? cni.chart ?? cni.manifestDigest), ['install'], 'needs manifest or chart'],
    [cni.manifest && cni.chart, ['chart'], 'cannot stand beside manifest: keep one'],
    [
      cni.chart && remote && !cni.version,
      ['version'],
      'is required for a chart that is downloaded, so that it is the same each time',
    ],
    [
      cni.manifestDigest && (cni.manifest ?? cni.chart),
      ['manifestDigest'],
      'pins a manifest that is already in the store: remove it',
    ],
  ];
}

export function isEndpointOn({ endpoint = '', vip }: ClusterContent, { role, address }: FileNode): boolean {
  const host = addressWithin(endpoint);
  return role === 'controlplane' && host !== undefined && (host === address.address || host === vip);
}

/** Nothing else finds a wrong endpoint until the disks are erased and the nodes cannot reach each other. */
function endpointRules(content: ClusterContent): Rule[] {
  const { endpoint = '', nodes } = content;
  const host = addressWithin(endpoint) ?? '';
  const owner = nodes.find((node) => node.address.address === host);
  const lessee = owner || host === content.vip ? undefined : nodes.find((node) => node.maintenanceAddress === host);
  const faults: [unknown, string][] = [
    [
      owner?.role === 'worker',
      `is the address of the worker ${owner?.name}: name a control plane, the VIP or a load balancer`,
    ],
    [lessee, `is the maintenanceAddress of ${lessee?.name}, which it gives up once it is configured: use its address`],
    [endpoint.endsWith(':50000'), 'has the port of the Talos API: that of the Kubernetes API is 6443'],
    [
      !/:\d+$/.test(endpoint) && nodes.some((node) => isEndpointOn(content, node)),
      `has no port, which means 443: write ${endpoint}:6443`,
    ],
  ];
  return faults.map(([isBroken, message]) => [isBroken, ['endpoint'], message]);
}

export function fileIssues(content: ClusterContent): SpecIssue[] {
  return [
    ...broken([...installRules(content), ...versionRules(content), ...endpointRules(content)]),
    ...(typeof content.cni === 'string' ? [] : broken(cniRules(content.cni), ['cni'])),
    ...content.nodes.flatMap((node, index) => broken(nodeRules(content, node), ['nodes', index])),
    ...hostnameIssues(content),
  ];
}
