// Settings of the control plane's pods and of etcd, which Talos passes on unread.
import { argumentOf } from '../config-settings.js';
import type { PodSettings } from '../control-plane.js';
import { itemsOf, words } from '../kubernetes/refused.js';
import { at, isMap, listAt, textAt } from '../tree.js';
import { type Fault, PATH, rule, type Rule, type RuleNode, runsOn, shown, talosMinorOf, when } from './rule.js';

function podRule(name: string, level: Rule['level'], judge: (pod: PodSettings, node: RuleNode) => Fault[]): Rule {
  return rule(name, level, (node) =>
    node.settings.pods.filter(({ component }) => runsOn(node, component)).flatMap((pod) => judge(pod, node)),
  );
}

const badVolume = podRule('control-plane-volume', 'refuse', ({ component, volumes }) => {
  const names = volumes.map(({ mountPath }) => mountPath.replace(/[/_.]/g, '-').replace(/^-+|-+$/g, ''));
  return volumes.flatMap(({ field, hostPath, mountPath }, index) => {
    const name = names[index] ?? '';
    return when(!hostPath || !/^[a-z0-9-]{1,63}$/.test(name) || names.indexOf(name) < index, {
      what: `gives ${component} a volume at ${shown(mountPath, PATH, 'no usable path')} that makes its pod invalid, so it does not run`,
      remedy:
        'Give each volume a hostPath and a mountPath of its own. Talos names the volume after that, so keep it in lower case and within 63 characters',
      field,
      value: mountPath || undefined,
    });
  });
});

/** Arguments that name a file which the component reads as it starts. */
const READS = /^(?!log-file$).*(-file|-config)$/;
/** What Talos mounts into the pods, and what their images have. */
const PROVIDED = /^\/(system\/(config|secrets)|etc\/ssl|var\/log\/audit|dev)\//;

function isWithin(path: string, folder: string): boolean {
  return folder !== '' && `${path}/`.startsWith(folder.replace(/\/*$/, '/'));
}

/** YAML's 0644 is read as octal by Talos and as decimal here, so either reading may be the right one. */
function othersRead(permissions: number): boolean {
  return [permissions, parseInt(String(permissions), 8)].some((mode) => (mode & 0o004) !== 0);
}

const unreadableFile = podRule('argument-file-unreadable', 'confirm', ({ component, volumes }, { settings }) =>
  (settings.arguments.find((it) => it.component === component)?.entries ?? []).flatMap(
    ({ field, value, values: [path = ''] }): Fault[] => {
      if (!READS.test(value) || !path.startsWith('/') || PROVIDED.test(path)) return [];
      const reads = `has ${component} read ${shown(path, PATH, 'a file')}`;
      const volume = volumes.findLast(({ mountPath }) => isWithin(path, mountPath));
      if (!volume) {
        const what = `${reads}, which is in none of its volumes, so it exits`;
        return [
          { what, remedy: "Put the file under /var, and its folder in the component's extraVolumes", field, value },
        ];
      }
      const onHost = `${volume.hostPath}/${path.slice(volume.mountPath.length)}`
        .replace(/\/+/g, '/')
        .replace(/\/$/, '');
      const file = settings.files.findLast((it) => it.path === onHost);
      return when(file?.permissions !== undefined && !othersRead(file.permissions), {
        what: `${reads}, which only root may read. It runs as another user, and exits`,
        remedy: 'Give the file the permissions 0o644',
        field: 'machine.files.path',
        value: onHost,
      });
    },
  ),
);

const DEFAULT_REQUESTS = {
  'kube-apiserver': { cpu: '200m', memory: '512Mi' },
  'kube-controller-manager': { cpu: '50m', memory: '256Mi' },
  'kube-scheduler': { cpu: '10m', memory: '64Mi' },
};

/** NaN for text that is not a Kubernetes quantity. */
function quantityOf(text: string): number {
  const [, count, binary, decimal] =
    /^(\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/.exec(text) ?? [];
  const factor = binary ? 1024 ** ' KMGTPE'.indexOf(binary) : 1000 ** ('num kMGTPE'.indexOf(decimal ?? ' ') - 3);
  return Number(count) * factor;
}

const badResources = podRule('control-plane-resources', 'refuse', ({ component, resources }) =>
  (['cpu', 'memory'] as const).flatMap((resource): Fault[] => {
    const byDefault = DEFAULT_REQUESTS[component][resource];
    const [request, limit] = ['requests', 'limits'].map((it) => textAt(resources?.value, `${it}.${resource}`));
    const [least, most] = [quantityOf(request ?? byDefault), limit === undefined ? Infinity : quantityOf(limit)];
    const field = resources?.field;
    if (Number.isNaN(least + most)) {
      const what = `gives ${component} an amount of ${resource} that is no Kubernetes quantity, so Talos does not start it`;
      return [{ what, remedy: `Write it like ${byDefault}`, field }];
    }
    return when(most < least * (1 - 1e-9), {
      what: `limits the ${resource} of ${component} to less than its request, which makes its pod invalid`,
      remedy: `Raise the limit or lower the request. Talos's own request is ${byDefault}`,
      field,
    });
  }),
);

const POLICY_KEYS = words('apiVersion kind metadata rules omitStages omitManagedFields');
const RULE_KEYS = words(
  'level users userGroups verbs resources namespaces nonResourceURLs omitStages omitManagedFields',
);
const RESOURCE_KEYS = words('group resources resourceNames');
const LEVELS = words('None Metadata Request RequestResponse');

const badAuditPolicy = rule('audit-policy', 'refuse', (node) =>
  (runsOn(node, 'kube-apiserver') ? node.settings.auditPolicy : []).flatMap(({ field, value: policy }) => {
    const strangers = (map: unknown, known: string[]): string[] =>
      Object.keys(isMap(map) ? map : {}).filter((key) => !known.includes(key));
    const rules = listAt(policy, 'rules');
    const [unknown] = [
      ...strangers(policy, POLICY_KEYS),
      ...rules.flatMap((it) => strangers(it, RULE_KEYS)),
      ...rules.flatMap((it) => listAt(it, 'resources')).flatMap((it) => strangers(it, RESOURCE_KEYS)),
    ];
    return [
      ...when(unknown !== undefined, {
        what: `has an audit policy with ${shown(unknown, /^[a-z][A-Za-z]*$/, 'a field')}, which no policy has, so Talos does not start the API server`,
        remedy: 'Correct that name',
        field,
      }),
      ...when(
        rules.some((it) => !LEVELS.includes(textAt(it, 'level') ?? '')),
        {
          what: 'has an audit rule with a level that is none, so the API server exits',
          remedy: `Write one of ${LEVELS.join(', ')}`,
          field,
        },
      ),
    ];
  }),
);

const authenticationTwice = rule('authentication-twice', 'refuse', (node) => {
  const file = argumentOf(node.settings, 'kube-apiserver', 'authentication-config');
  const issuer = argumentOf(node.settings, 'kube-apiserver', 'oidc-issuer-url');
  return when(runsOn(node, 'kube-apiserver') && file && issuer, {
    what: 'gives the API server both authentication-config and oidc arguments, so it exits',
    remedy: 'Move the OIDC settings into that file',
    field: issuer?.field,
    value: issuer?.value,
  });
});

/** In the layout of Talos 1.14, one document ends the defaults that others must then supply. */
const missingDocument = rule('document-missing', 'confirm', ({ role, settings }) => {
  if (role !== 'controlplane') return [];
  const has = (kind: string): boolean => settings.kinds.includes(kind);
  const lacking = ['Node', 'RBAC'].filter((type) => !settings.authorizers.some(({ value }) => value === type));
  const remedy = 'Add it, as talosctl gen config writes it';
  return [
    ...when(has('KubeAPIServerConfig') && !has('KubeAuthenticationConfig'), {
      what: 'has a KubeAPIServerConfig and no KubeAuthenticationConfig, so the API server exits',
      remedy,
    }),
    ...when(has('KubeAPIServerConfig') && lacking.length > 0, {
      what: `has a KubeAPIServerConfig and no KubeAuthorizerConfig for ${lacking.join(' or ')}, which Talos then does not add`,
      remedy,
    }),
    ...when(has('KubeClusterConfig') && settings.hasV1alpha1ServiceAccount, {
      what: 'has a KubeClusterConfig beside cluster.serviceAccount, for which Talos then finds no endpoint',
      remedy: 'Move the key into a KubeServiceAccountConfig',
      field: 'cluster.serviceAccount',
    }),
  ];
});

const ETCD_NUMBERS = words('quota-backend-bytes election-timeout heartbeat-interval snapshot-count max-request-bytes');

function etcdFaults(node: RuleNode): [name: string, what: string, remedy: string][] {
  const { settings, facts, liveEndpoint } = node;
  const valueOf = (name: string): string | undefined => argumentOf(settings, 'etcd', name)?.values[0];
  const faults = ETCD_NUMBERS.filter((name) => !/^\d+$/.test(valueOf(name) ?? '0')).map(
    (name): [string, string, string] => [name, `a ${name} that is no whole number`, 'Write digits only, with no unit'],
  );
  const [election, heartbeat] = [valueOf('election-timeout') ?? 1000, valueOf('heartbeat-interval') ?? 100];
  if (Number(election) < 5 * Number(heartbeat) || Number(election) > 50_000) {
    const what = 'an election-timeout below five heartbeats or above 50000';
    faults.push(['heartbeat-interval', what, 'Set both, in milliseconds. The defaults are 1000 and 100']);
  }
  const metrics = argumentOf(settings, 'etcd', 'listen-metrics-urls');
  if (metrics && itemsOf(metrics).some((url) => !/^(https?:\/\/[^/]+:\d+$|unixs?:)/.test(url)))
    faults.push([
      metrics.value,
      'a listen-metrics-urls that is no URL with a port',
      'Write it like http://0.0.0.0:2381',
    ]);
  // Talos 1.14 brings etcd 3.7. For a node that runs, that is a guard of its upgrade.
  const experimental = facts.etcdArguments.find((name) => name.startsWith('experimental-'));
  if (experimental && !liveEndpoint && settings.etcdImage.length === 0 && (talosMinorOf(node) ?? 0) >= 14)
    faults.push([
      experimental,
      'an experimental- argument, which etcd 3.7 no longer has',
      "Use that argument's stable name, or its feature gate",
    ]);
  return faults;
}

const badEtcdArgument = rule('etcd-argument', 'refuse', (node) =>
  (node.role === 'controlplane' ? etcdFaults(node) : []).map(([value, what, remedy]) => ({
    what: `gives etcd ${what}, so it exits`,
    remedy,
    field: 'cluster.etcd.extraArgs',
    value,
  })),
);

const badStaticPod = rule('static-pod', 'confirm', ({ settings }) => [
  ...settings.files.flatMap(({ path }) =>
    when(!settings.readsManifestFolder && path.startsWith('/etc/kubernetes/manifests/'), {
      what: 'has a file in /etc/kubernetes/manifests, a folder that its kubelet does not read',
      remedy: 'Put the pod in machine.pods',
      field: 'machine.files.path',
      value: path,
    }),
  ),
  ...settings.staticPods.flatMap(({ field, value: pod }) => {
    const isNamed = field !== 'machine.pods' || textAt(pod, 'metadata.name') !== undefined;
    return when(!isNamed || (at(pod, 'kind') ?? 'Pod') !== 'Pod' || listAt(pod, 'spec.containers').length === 0, {
      what: 'has a static pod that is not a Pod with a name and containers, so the kubelet does not run it',
      remedy: 'Write a whole Pod there. Other objects belong in an inline manifest',
      field,
    });
  }),
]);

export const CONTROL_PLANE_RULES = [
  badVolume,
  unreadableFile,
  badResources,
  badAuditPolicy,
  authenticationTwice,
  missingDocument,
  badEtcdArgument,
  badStaticPod,
];
