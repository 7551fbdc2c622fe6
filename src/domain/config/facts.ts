import { NO_INSTALL_DISK } from '../platform.js';
import { addressWithin } from '../address.js';
import { at, documentsOfKind, isMap, listAt, mainDocument, textAt } from './tree.js';

export type InstallTarget =
  | { by: 'path'; path: string }
  | { by: 'selector'; selector: Record<string, unknown> }
  | { by: 'expression'; expression: string }
  | { by: 'nothing' };

/** What firstboot needs to know of a machine config, in the layout of any supported Talos. It holds no key. */
export interface ConfigFacts {
  type: string | undefined;
  clusterId: string | undefined;
  clusterName: string | undefined;
  endpoint: string | undefined;
  hostname: string | undefined;
  /** Whether the node learns of its peers from the discovery service. */
  discovery: boolean;
  /** Certificates as the config holds them: PEM, or base64 of PEM. */
  machineCa: string | undefined;
  acceptedCas: string[];
  kubernetesCa: string | undefined;
  /** Image tags by component, such as `kubelet: v1.34.3`. */
  kubernetesVersions: Record<string, string>;
  install: InstallTarget;
  installer: string | undefined;
  vips: string[];
  staticAddresses: string[];
  etcdArguments: string[];
}

const COMPONENTS = [
  ['kubelet', 'machine.kubelet.image', 'KubeletConfig'],
  ['kube-apiserver', 'cluster.apiServer.image', 'KubeAPIServerConfig'],
  ['kube-controller-manager', 'cluster.controllerManager.image', 'KubeControllerManagerConfig'],
  ['kube-scheduler', 'cluster.scheduler.image', 'KubeSchedulerConfig'],
] as const;

const LINK_KINDS = ['LinkConfig', 'BondConfig', 'BridgeConfig', 'VLANConfig'];

function addressesIn(values: unknown[]): string[] {
  return values.flatMap((value) => (typeof value === 'string' ? (addressWithin(value) ?? []) : []));
}

function installTarget(main: unknown, expression: string | undefined): InstallTarget {
  if (expression) return { by: 'expression', expression };
  // Talos takes the selector where a config has both.
  const selector = at(main, 'machine.install.diskSelector');
  if (isMap(selector)) return { by: 'selector', selector };
  const path = textAt(main, 'machine.install.disk');
  return path && path !== NO_INSTALL_DISK ? { by: 'path', path } : { by: 'nothing' };
}

export function factsOf(documents: readonly unknown[]): ConfigFacts {
  const main = mainDocument(documents);
  const ofKinds = (...kinds: string[]): unknown[] => kinds.flatMap((kind) => documentsOfKind(documents, kind));
  const inDocument = (kind: string, path: string): string | undefined => textAt(ofKinds(kind)[0], path);
  const links = listAt(main, 'machine.network.interfaces').flatMap((link) => [link, ...listAt(link, 'vlans')]);
  const etcdArguments = at(main, 'cluster.etcd.extraArgs');
  return {
    type: textAt(main, 'machine.type'),
    clusterId: inDocument('DiscoveryIdentityConfig', 'clusterID') ?? textAt(main, 'cluster.id'),
    clusterName: inDocument('KubeClusterConfig', 'clusterName') ?? textAt(main, 'cluster.clusterName'),
    endpoint: inDocument('KubeClusterConfig', 'endpoint') ?? textAt(main, 'cluster.controlPlane.endpoint'),
    hostname: inDocument('HostnameConfig', 'hostname') ?? textAt(main, 'machine.network.hostname'),
    discovery:
      ofKinds('DiscoveryServiceConfig').length > 0 ||
      (at(main, 'cluster.discovery.enabled') === true &&
        at(main, 'cluster.discovery.registries.service.disabled') !== true),
    machineCa: textAt(main, 'machine.ca.crt'),
    acceptedCas: listAt(main, 'machine.acceptedCAs').flatMap((ca) => textAt(ca, 'crt') ?? []),
    kubernetesCa: inDocument('KubeAPIServerCAConfig', 'issuingCA.cert') ?? textAt(main, 'cluster.ca.crt'),
    kubernetesVersions: Object.fromEntries(
      COMPONENTS.flatMap(([component, path, kind]) => {
        const tag = /:(v?\d+\.\d+\.\d+)[^:/]*(@.*)?$/.exec(inDocument(kind, 'image') ?? textAt(main, path) ?? '')?.[1];
        return tag ? [[component, tag]] : [];
      }),
    ),
    install: installTarget(main, inDocument('UnattendedInstallConfig', 'provisioning.diskSelector.match')),
    installer: inDocument('UnattendedInstallConfig', 'installer.image') ?? textAt(main, 'machine.install.image'),
    vips: addressesIn([
      ...links.map((link) => at(link, 'vip.ip')),
      ...ofKinds('Layer2VIPConfig', 'HCloudVIPConfig').map((vip) => at(vip, 'name')),
    ]),
    staticAddresses: addressesIn([
      ...links.flatMap((link) => listAt(link, 'addresses')),
      ...ofKinds(...LINK_KINDS).flatMap((link) => listAt(link, 'addresses').map((entry) => at(entry, 'address'))),
    ]),
    etcdArguments: isMap(etcdArguments) ? Object.keys(etcdArguments) : [],
  };
}
