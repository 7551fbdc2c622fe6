// The nodes' configs against each other, and against the cluster that runs.
import { label } from '../../problems.js';
import type { Setting } from '../setting.js';
import { argumentOf } from '../config-settings.js';
import { parseVersion } from '../versions.js';
import { controlPlanesOf, type Fault, rule, type Rule, type RuleNode, when } from './rule.js';

const evenControlPlanes = rule('even-control-planes', 'warn', (node, { reference, controlPlaneCount: count }) =>
  when(node === reference && count % 2 === 0, {
    what:
      count === 2
        ? 'is for one of 2 control planes: etcd loses its quorum when either is down, even for a reboot'
        : `is for one of ${count} control planes: etcd keeps its quorum through no more failures than with ${count - 1}`,
    remedy: `Declare ${count - 1} or ${count + 1} control planes`,
  }),
);

const componentOff = rule('component-off', 'warn', (node, cluster) =>
  (node === cluster.reference ? node.settings.componentsOff : []).flatMap(({ field, value: component }) =>
    when(
      controlPlanesOf(cluster).every(({ settings }) => settings.componentsOff.some(({ value }) => value === component)),
      {
        what: `turns ${component} off, as every control plane's does, so no pod runs`,
        remedy: 'Leave it on somewhere',
        field,
      },
    ),
  ),
);

const settingsDiffer = rule('cluster-settings-differ', 'warn', (node, { reference }) => {
  if (!reference || node === reference) return [];
  const compare = (name: 'serviceSubnets' | 'podSubnets' | 'dnsDomain' | 'endpoint', title: string): Fault[] => {
    const text = (settings: Setting[]): string => settings.map(({ value }) => value).join() || 'cluster.local';
    const [own, other] = [node.settings[name], reference.settings[name]];
    return when(text(own) !== text(other), {
      what: `has another ${title} than ${label(reference)}`,
      remedy: 'Set it in a patch for all nodes',
      field: (own[0] ?? other[0])?.field,
    });
  };
  const isControlPlane = node.role === 'controlplane';
  return [
    // A worker takes the address of the cluster's DNS from its own service range.
    ...(isControlPlane || node.settings.clusterDns.length === 0 ? compare('serviceSubnets', 'service range') : []),
    ...compare('dnsDomain', 'DNS domain'),
    ...(isControlPlane ? [...compare('podSubnets', 'pod range'), ...compare('endpoint', 'endpoint')] : []),
  ];
});

const versionSkew = rule('kubelet-version-skew', 'warn', ({ facts }, { reference }) => {
  const kubelet = parseVersion(facts.kubernetesVersions['kubelet'])?.[1];
  const api = parseVersion(reference?.facts.kubernetesVersions['kube-apiserver'])?.[1];
  if (kubelet === undefined || api === undefined) return [];
  return when(kubelet > api || kubelet < api - 3, {
    what: `has a kubelet of 1.${kubelet}, which Kubernetes does not support beside an API server of 1.${api}`,
    remedy: `Use a kubelet of 1.${api - 3} to 1.${api}`,
    field: 'machine.kubelet.image',
  });
});

function acceptsIssuer({ settings }: RuleNode, issuer: string): boolean {
  const argument = argumentOf(settings, 'kube-apiserver', 'service-account-issuer');
  // With an issuer of its own, a cluster's tokens do not name the endpoint.
  return argument !== undefined || settings.acceptedIssuers.some(({ value }) => value === issuer);
}

const endpointChanged: Rule = {
  name: 'endpoint-changed',
  level: 'confirm',
  check({ nodes }) {
    const live = nodes.filter(({ role }) => role === 'controlplane').map(({ liveEndpoint }) => liveEndpoint);
    const running = (endpoint: string | undefined): number => live.filter((it) => it === endpoint).length;
    return (node) => {
      const { role, liveEndpoint, facts, settings } = node;
      // Where as many control planes run the endpoint already, the change is half done or is being reverted.
      if (role !== 'controlplane' || !liveEndpoint || running(facts.endpoint) >= running(liveEndpoint)) return [];
      return when(!acceptsIssuer(node, liveEndpoint), {
        what: 'changes the endpoint of a running cluster. The endpoint is the issuer of its service account tokens, so every token that a pod holds becomes void',
        remedy: 'Put the endpoint back, or plan to restart every pod that talks to the API',
        field: settings.endpoint[0]?.field,
      });
    };
  },
};

export const CLUSTER_RULES = [evenControlPlanes, componentOff, settingsDiffer, versionSkew, endpointChanged];
