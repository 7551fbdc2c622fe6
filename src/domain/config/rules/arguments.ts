// extraArgs, which Talos checks only when it starts the component.
import type { Entry } from '../setting.js';
import type { Component } from '../config-settings.js';
import { parseVersion } from '../versions.js';
import { type Fault, rule, type Rule, type RuleNode, shown, when } from './rule.js';

const words = (text: string): Set<string> => new Set(text.split(/\s+/));

/** Those that every supported Talos keeps for itself. */
const RESERVED: Record<Component, Set<string>> = {
  kubelet: words('bootstrap-kubeconfig kubeconfig container-runtime container-runtime-endpoint config cert-dir'),
  'kube-apiserver': words(`etcd-servers client-ca-file requestheader-client-ca-file proxy-client-cert-file
    proxy-client-key-file encryption-provider-config etcd-cafile etcd-certfile etcd-keyfile kubelet-client-certificate
    kubelet-client-key service-account-key-file service-account-signing-key-file tls-cert-file tls-private-key-file
    authorization-config`),
  'kube-controller-manager': words(`cluster-signing-cert-file cluster-signing-key-file authentication-kubeconfig
    authorization-kubeconfig root-ca-file service-account-private-key-file`),
  'kube-scheduler': words('kubeconfig authentication-kubeconfig authorization-kubeconfig config'),
  'kube-proxy': words('kubeconfig'),
  etcd: words(`name auto-tls peer-auto-tls data-dir listen-peer-urls listen-client-urls client-cert-auth cert-file
    key-file trusted-ca-file peer-client-cert-auth peer-cert-file peer-key-file peer-trusted-ca-file`),
};

/** The minor version of Kubernetes from which each is gone. */
const REMOVED = new Map([
  ['kubelet network-plugin', 24],
  ['kubelet cni-bin-dir', 24],
  ['kubelet cni-conf-dir', 24],
  ['kube-apiserver insecure-port', 24],
  ['kube-apiserver insecure-bind-address', 24],
  ['kube-apiserver cloud-provider', 33],
  ['kube-apiserver cloud-config', 33],
]);

function argumentRule(name: string, judge: (entry: Entry, component: Component, node: RuleNode) => Fault[]): Rule {
  return rule(name, 'refuse', (node) =>
    node.settings.arguments
      .filter(({ component }) => component === 'kubelet' || node.role === 'controlplane')
      .flatMap(({ component, entries }) =>
        entries.flatMap((entry) =>
          judge(entry, component, node).map((fault) => ({ ...fault, field: entry.field, value: entry.value })),
        ),
      ),
  );
}

const reserved = argumentRule('reserved-argument', ({ value }, component) =>
  when(RESERVED[component].has(value), {
    what: `gives ${component} the argument ${value}, which Talos keeps for itself, so it does not start ${component}`,
    remedy: 'Take that argument out',
  }),
);

const malformed = argumentRule('malformed-argument', ({ value }, component) =>
  when(value.startsWith('-'), {
    what: `gives ${component} ${shown(value, /^-+[a-z][a-z0-9-]*$/, 'an argument')} with dashes of its own. Talos adds two more, and ${component} exits`,
    remedy: 'Write the name without its leading dashes',
  }),
);

const removed = argumentRule('removed-argument', ({ value }, component, { facts }) => {
  const since = REMOVED.get(`${component} ${value}`);
  const minor = parseVersion(facts.kubernetesVersions[component])?.[1] ?? 0;
  return when(since !== undefined && minor >= since, {
    what: `gives ${component} the argument ${value}, which is gone since Kubernetes 1.${since}, so it exits`,
    remedy: 'Take that argument out',
  });
});

export const ARGUMENT_RULES = [reserved, malformed, removed];
