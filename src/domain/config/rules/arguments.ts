// extraArgs, which Talos checks only when it starts the component.
import type { Entry } from '../setting.js';
import type { Component } from '../config-settings.js';
import { GATES_OF_MINOR } from '../kubernetes/known.js';
import { isKnownGate, meantFlag, meantGate } from '../kubernetes/misspelt.js';
import { gatesOf, refusedByKubernetes } from '../kubernetes/refused.js';
import { parseVersion } from '../versions.js';
import {
  type Fault,
  kubernetesVersionOf,
  rule,
  type Rule,
  type RuleNode,
  runsOn,
  shown,
  talosMinorOf,
  when,
} from './rule.js';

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

const RESERVED_FROM_14 = 'kube-apiserver tls-min-version';

const COMPONENTS = Object.keys(RESERVED) as Component[];

function argumentRule(name: string, judge: (entry: Entry, component: Component, node: RuleNode) => Fault[]): Rule {
  return rule(name, 'refuse', (node) =>
    node.settings.arguments
      .filter(({ component }) => runsOn(node, component))
      .flatMap(({ component, entries }) =>
        entries.flatMap((entry) =>
          judge(entry, component, node).map((fault) => ({ ...fault, field: entry.field, value: entry.value })),
        ),
      ),
  );
}

const reserved = argumentRule('reserved-argument', ({ value }, component, node) =>
  when(
    RESERVED[component].has(value) || (`${component} ${value}` === RESERVED_FROM_14 && (talosMinorOf(node) ?? 0) >= 14),
    {
      what: `gives ${component} the argument ${value}, which Talos keeps for itself, so it does not start ${component}`,
      remedy: 'Take that argument out',
    },
  ),
);

const malformed = argumentRule('malformed-argument', ({ value }, component) =>
  when(value.startsWith('-'), {
    what: `gives ${component} ${shown(value, /^-+[a-z][a-z0-9-]*$/, 'an argument')} with dashes of its own. Talos adds two more, and ${component} exits`,
    remedy: 'Write the name without its leading dashes',
  }),
);

function refusedIn(node: RuleNode, isGate: boolean): Fault[] {
  const runs = (component: Component): string | undefined => kubernetesVersionOf(node, component);
  return [...new Set(COMPONENTS.flatMap((it) => runs(it) ?? []))]
    .flatMap((version) => refusedByKubernetes(node.settings, version).filter((it) => runs(it.component) === version))
    .filter(({ kind }) => (kind === 'feature gate') === isGate)
    .map(({ component, kind, name, why, field, key }) => ({
      what: `gives ${component} the ${kind} ${name}, which ${why}, so ${component} exits`,
      remedy: `Take that ${kind} out`,
      field,
      value: key,
    }));
}

const removed = rule('removed-argument', 'refuse', (node) => refusedIn(node, false));

const featureGate = rule('feature-gate', 'refuse', (node) => [
  ...refusedIn(node, true),
  ...gatesOf(node.settings).flatMap(({ component, on, field, key }) =>
    when(on === undefined && runsOn(node, component), {
      what: `gives ${component} a feature gate that is neither true nor false, so it exits`,
      remedy: 'Write each as Name=true or Name=false, with commas between them',
      field,
      value: key,
    }),
  ),
]);

const unknownName = rule('unknown-argument', 'confirm', (node) => {
  const flags = node.settings.arguments.flatMap(({ component, entries }) =>
    (runsOn(node, component) ? entries : []).flatMap(({ field, value }) => {
      const meant = value.startsWith('-') || RESERVED[component].has(value) ? undefined : meantFlag(component, value);
      return when(meant, {
        what: `gives ${component} ${shown(value, /^[a-z][A-Za-z_-]*$/, 'an argument')}, which it does not know, so it exits`,
        remedy: `Write ${meant}`,
        field,
        value,
      });
    }),
  );
  const gates = gatesOf(node.settings).flatMap(({ component, name, on, field, key }): Fault[] => {
    const minor = parseVersion(kubernetesVersionOf(node, component))?.[1] ?? Infinity;
    if (on === undefined || isKnownGate(name) || minor > GATES_OF_MINOR) return [];
    const meant = meantGate(name);
    return [
      {
        what: `gives ${component} ${shown(name, /^[A-Za-z]{3,60}$/, 'a name')} as a feature gate, and it exits on one that it does not know`,
        remedy: meant ? `Write ${meant}` : 'Check the name against the feature gates of that version',
        field,
        value: key,
        // A patch release can bring a new gate.
        unsure: !meant,
      },
    ];
  });
  return [...flags, ...gates];
});

export const ARGUMENT_RULES = [reserved, malformed, removed, featureGate, unknownName];
