import { parseAllDocuments, stringify } from 'yaml';
import { fromBase64 } from '../../src/simulator/pki.js';

/** Rewrites a generated config as talosctl 1.14 lays it out: v1alpha1 keeps only the machine's and etcd's secrets. */
export function inNewLayout(text: string): string {
  const [{ machine, cluster }, ...others] = parseAllDocuments(text).map((document) => document.toJS());
  const { type, token, ca } = machine;
  const controlPlane = type === 'controlplane';
  const { cni, ...network } = cluster.network;
  const kubernetesCa = { cert: fromBase64(cluster.ca.crt), key: fromBase64(cluster.ca.key) };
  const documents = {
    DiscoveryServiceConfig: { name: 'default', endpoint: 'https://discovery.talos.dev/' },
    DiscoveryIdentityConfig: { clusterID: cluster.id, clusterSecret: cluster.secret },
    UnattendedInstallConfig: {
      provisioning: { diskSelector: { match: `disk.dev_path == "${machine.install.disk}"` } },
    },
    KubeClusterConfig: { clusterName: cluster.clusterName, endpoint: cluster.controlPlane.endpoint },
    KubeletConfig: { image: machine.kubelet.image },
    KubeNetworkConfig: network,
    KubeAPIServerCAConfig: controlPlane ? { issuingCA: kubernetesCa } : { acceptedCAs: [kubernetesCa.cert] },
    ...(controlPlane && {
      KubeEtcdEncryptionConfig: {
        config: {
          resources: [
            {
              resources: ['secrets'],
              providers: [{ secretbox: { keys: [{ name: 'key2', secret: cluster.secretboxEncryptionSecret }] } }],
            },
          ],
        },
      },
      KubeAggregatorCAConfig: {
        issuingCA: { cert: fromBase64(cluster.aggregatorCA.crt), key: fromBase64(cluster.aggregatorCA.key) },
      },
      KubeServiceAccountConfig: {
        issuer: { privateKey: fromBase64(cluster.serviceAccount.key), issuerURL: cluster.controlPlane.endpoint },
      },
      KubeAPIServerConfig: { image: cluster.apiServer.image },
      KubeAuthenticationConfig: { configuration: { jwt: [] } },
      KubeControllerManagerConfig: { image: cluster.controllerManager.image },
      KubeSchedulerConfig: { image: cluster.scheduler.image },
      ...(cni?.name !== 'none' && { KubeFlannelCNIConfig: { backendType: 'vxlan' } }),
    }),
  };
  return [
    { version: 'v1alpha1', machine: { type, token, ca }, cluster: { token: cluster.token, etcd: cluster.etcd } },
    ...Object.entries(documents).map(([kind, fields]) => ({ apiVersion: 'v1alpha1', kind, ...fields })),
    ...(controlPlane ? ['Node', 'RBAC'] : []).map((it) => ({
      apiVersion: 'v1alpha1',
      kind: 'KubeAuthorizerConfig',
      name: it.toLowerCase(),
      type: it,
    })),
    ...others,
  ]
    .map((document) => stringify(document, { lineWidth: 0 }))
    .join('---\n');
}
