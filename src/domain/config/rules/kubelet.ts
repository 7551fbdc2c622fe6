// What a kubelet may not do: it exits, or the API server's NodeRestriction turns it away.
import { argumentOf } from '../config-settings.js';
import { compareVersions, parseVersion } from '../versions.js';
import { type Fault, rule, type RuleNode, shown, when } from './rule.js';

const OWN_LABELS = new Set(
  `kubernetes.io/hostname kubernetes.io/os kubernetes.io/arch beta.kubernetes.io/os beta.kubernetes.io/arch
  beta.kubernetes.io/instance-type topology.kubernetes.io/zone topology.kubernetes.io/region
  failure-domain.beta.kubernetes.io/zone failure-domain.beta.kubernetes.io/region`.split(/\s+/),
);
const LABEL_KEY = /^([a-z0-9][a-z0-9.-]{0,252}\/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;
const LABEL_VALUE = /^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$/;

/** Kubernetes keeps its own two domains for itself, apart from a few labels that describe the machine. */
export function isRestrictedLabel(key: string): boolean {
  const domain = key.includes('/') ? `.${key.split('/')[0]}` : '';
  return (
    /\.(kubernetes|k8s)\.io$/.test(domain) && !/\.(kubelet|node)\.kubernetes\.io$/.test(domain) && !OWN_LABELS.has(key)
  );
}

/** The items of an argument that takes a list with commas. */
function itemsOf({ settings }: RuleNode, name: string): { item: string; place: Pick<Fault, 'field' | 'value'> }[] {
  const entry = argumentOf(settings, 'kubelet', name);
  const items = entry?.values.flatMap((it) => it.split(',')).filter((it) => it !== '') ?? [];
  return items.map((item) => ({ item: item.trim(), place: { field: `${entry?.field}.${name}` } }));
}

const OTHER_LABEL = 'Use a label under node.kubernetes.io or a domain of your own, or set this one with kubectl label';

const kubeletLabel = rule('kubelet-label', 'refuse', (node) =>
  itemsOf(node, 'node-labels').flatMap(({ item, place }) => {
    const [key = '', value, ...rest] = item.split('=').map((part) => part.trim());
    if (isRestrictedLabel(key)) {
      const what = `gives the kubelet the label ${shown(key, LABEL_KEY, 'of a reserved domain')}, on which it exits`;
      return [{ what, remedy: OTHER_LABEL, ...place }];
    }
    return when(value === undefined || rest.length > 0 || !LABEL_KEY.test(key) || !LABEL_VALUE.test(value), {
      what: 'gives the kubelet a malformed label, on which it exits',
      remedy: 'Write each as key=value, with letters, digits, "-", "_" and "." and no quotes',
      ...place,
    });
  }),
);

const kubeletTaint = rule('kubelet-taint', 'refuse', (node) =>
  [
    ...itemsOf(node, 'register-with-taints').map(({ item, place }) => ({ ...place, effect: item.split(':')[1] })),
    ...node.settings.registeredEffects.map((setting) => ({ ...setting, effect: setting.value })),
  ].flatMap(({ effect = 'NoSchedule', ...place }) =>
    when(!['NoSchedule', 'PreferNoSchedule', 'NoExecute'].includes(effect), {
      what: 'gives the kubelet a taint with an effect that is none, on which it exits',
      remedy: 'Write NoSchedule, PreferNoSchedule or NoExecute',
      ...place,
    }),
  ),
);

const workerLabel = rule('worker-label', 'confirm', ({ role, settings }) =>
  settings.labels.flatMap(({ field, value }) =>
    when(role === 'worker' && isRestrictedLabel(value), {
      what: `has the label ${shown(value, LABEL_KEY, 'of a reserved domain')}, which a worker may not give itself. Its other labels are then not set either`,
      remedy: OTHER_LABEL,
      field,
      value,
    }),
  ),
);

const workerTaint = rule('worker-taint', 'warn', (node) => {
  const { taints, registeredTaints, installImage } = node.settings;
  const version = parseVersion(node.talosVersion ?? installImage[0]?.value.split(':').at(-1));
  // From 1.14 Talos registers the node with its taints.
  if (node.role !== 'worker' || (version && compareVersions(version, [1, 14, 0]) >= 0)) return [];
  const registered = new Set([
    ...registeredTaints.map(({ value }) => value),
    ...itemsOf(node, 'register-with-taints').map(({ item }) => item.split(/[=:]/)[0]),
  ]);
  return taints.flatMap(({ field, value }) =>
    when(!registered.has(value), {
      what: `has the taint ${shown(value, LABEL_KEY, 'of a malformed name')}, which a worker may not give itself once it has joined`,
      remedy: 'Put it in machine.kubelet.extraConfig.registerWithTaints',
      field,
      value,
    }),
  );
});

/** Outside a container Talos runs the kubelet with protectKernelDefaults, under which it demands these. */
const KERNEL_DEFAULTS = new Map([
  ['vm.overcommit_memory', '1'],
  ['vm.panic_on_oom', '0'],
  ['kernel.panic', '10'],
  ['kernel.panic_on_oops', '1'],
  ['kernel.keys.root_maxkeys', '1000000'],
  ['kernel.keys.root_maxbytes', '25000000'],
]);

const kernelDefault = rule('kubelet-sysctl', 'refuse', ({ settings, platform }) =>
  platform === 'container' || argumentOf(settings, 'kubelet', 'protect-kernel-defaults')?.values[0] === 'false'
    ? []
    : settings.sysctls.flatMap(({ field, value, values }) => {
        const needed = KERNEL_DEFAULTS.get(value.replaceAll('/', '.'));
        if (needed === undefined || values[0]?.trim() === needed) return [];
        const what = `changes ${value}, and the kubelet exits unless that is ${needed}`;
        return [{ what, remedy: 'Take that sysctl out', field, value }];
      }),
);

export const KUBELET_RULES = [kubeletLabel, kubeletTaint, workerLabel, workerTaint, kernelDefault];
