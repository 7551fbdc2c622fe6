// The patch that each of talhelper's fields stands for.
import { at, documentsOfKind, isMap, listAt } from '../../domain/config/tree.js';
import type { Fields } from './setup.js';

/** The rendered config says which of Talos's layouts this talhelper writes. */
export type Field = (value: unknown, rendered: readonly unknown[]) => Fields[];

const document = (kind: string, fields: unknown): Fields => ({ apiVersion: 'v1alpha1', kind, ...(fields as Fields) });
const itemsOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function setting(path: string): Field {
  return (value) => [path.split('.').reduceRight((inner, key) => ({ [key]: inner }), value) as Fields];
}

function each(kind: string): Field {
  return (value) => itemsOf(value).map((item) => document(kind, item));
}

function moved(path: string, kind: string, fields: (value: unknown) => Fields): Field {
  return (value, rendered) =>
    documentsOfKind(rendered, kind).length > 0 ? [document(kind, fields(value))] : setting(path)(value, rendered);
}

/** A value that is a template comes from the rendered config. */
function untemplated(path: string): Field {
  return (value, rendered) => {
    const plain = Object.entries(isMap(value) ? value : {}).filter(([, it]) => !/(?<!\$)\{\{/.test(String(it)));
    return plain.length > 0 ? setting(path)(Object.fromEntries(plain), rendered) : [];
  };
}

export const CLUSTER_FIELDS: Record<string, Field> = {
  domain: moved('cluster.network.dnsDomain', 'KubeNetworkConfig', (dnsDomain) => ({ dnsDomain })),
  clusterPodNets: moved('cluster.network.podSubnets', 'KubeNetworkConfig', (podSubnets) => ({ podSubnets })),
  clusterSvcNets: moved('cluster.network.serviceSubnets', 'KubeNetworkConfig', (serviceSubnets) => ({
    serviceSubnets,
  })),
  cniConfig: (value, rendered) =>
    documentsOfKind(rendered, 'KubeNetworkConfig').length > 0 ? [] : setting('cluster.network.cni')(value, rendered),
  allowSchedulingOnMasters: setting('cluster.allowSchedulingOnControlPlanes'),
  allowSchedulingOnControlPlanes: setting('cluster.allowSchedulingOnControlPlanes'),
  additionalMachineCertSans: setting('machine.certSANs'),
  additionalApiServerCertSans: setting('cluster.apiServer.certSANs'),
  inlineManifests: setting('cluster.inlineManifests'),
};

export const NODE_FIELDS: Record<string, Field> = {
  nameservers: moved('machine.network.nameservers', 'ResolverConfig', (list) => ({
    nameservers: itemsOf(list).map((address) => ({ address })),
  })),
  disableSearchDomain: moved('machine.network.disableSearchDomain', 'ResolverConfig', (disableDefault) => ({
    searchDomains: { disableDefault },
  })),
  nodeLabels: untemplated('machine.nodeLabels'),
  nodeAnnotations: untemplated('machine.nodeAnnotations'),
  nodeTaints: setting('machine.nodeTaints'),
  machineDisks: setting('machine.disks'),
  machineFiles: setting('machine.files'),
  kernelModules: setting('machine.kernel.modules'),
  ingressFirewall: (value) => [
    document('NetworkDefaultActionConfig', { ingress: at(value, 'defaultAction') ?? 'accept' }),
    ...listAt(value, 'rules').map((rule) => document('NetworkRuleConfig', rule)),
  ],
  extensionServices: each('ExtensionServiceConfig'),
  volumes: each('VolumeConfig'),
  userVolumes: each('UserVolumeConfig'),
};
