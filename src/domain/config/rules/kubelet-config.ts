// The kubelet's config file and mounts. Talos takes any, and then does not start the kubelet, or the kubelet exits.
import { cnisOf } from '../cnis.js';
import { argumentOf, type ConfigSettings } from '../config-settings.js';
import { FIELDS_OF_TALOS, KUBELET_FIELDS, secondsOf } from '../kubernetes/kubelet-fields.js';
import { meantBy } from '../kubernetes/misspelt.js';
import { at, isMap, listAt, textAt } from '../tree.js';
import { approvesServingCertificates } from '../manifest.js';
import { controlPlanesOf, type Fault, PATH, rule, shown, talosMinorOf, when } from './rule.js';

const NAMES = new Set(KUBELET_FIELDS.keys());

const badField = rule('kubelet-config', 'refuse', (node) =>
  node.settings.kubeletConfig.flatMap(({ field, value: config }) =>
    Object.entries(isMap(config) ? config : {}).flatMap(([name, value]): Fault[] => {
      const type = KUBELET_FIELDS.get(name);
      if (type) {
        const what = `gives the kubelet's ${name} a value of another type, so Talos does not start the kubelet`;
        return when(value !== null && !type.holds(value), { what, remedy: `Write ${type.title}`, field, value: name });
      }
      const meant = meantBy(name, NAMES);
      return [
        {
          what: `gives the kubelet ${shown(name, /^[a-z][A-Za-z-]*$/, 'a field')}, which its config does not have, so Talos does not start it`,
          remedy: meant ? `Write ${meant}` : 'Take that field out',
          field,
          value: name,
          unsure: (talosMinorOf(node) ?? 0) > FIELDS_OF_TALOS,
        },
      ];
    }),
  ),
);

const keysAt = (config: unknown, name: string): string[] => Object.keys(at(config, name) ?? {});

/** Each is the field at fault, what is wrong, and the remedy. The defaults are Talos's, or else the kubelet's. */
function conflictsIn(config: unknown, settings: ConfigSettings): [string, string, string][] {
  const number = (name: string, flag: string, byDefault: number): number =>
    Number(argumentOf(settings, 'kubelet', flag)?.values[0] ?? at(config, name) ?? byDefault);
  const total = secondsOf(textAt(config, 'shutdownGracePeriod') ?? '30s');
  const critical = secondsOf(textAt(config, 'shutdownGracePeriodCriticalPods') ?? '10s');
  const high = number('imageGCHighThresholdPercent', 'image-gc-high-threshold', 85);
  const low = number('imageGCLowThresholdPercent', 'image-gc-low-threshold', 80);
  const hasFlag = (flag: string): boolean => argumentOf(settings, 'kubelet', flag) !== undefined;
  const hasShutdown = at(config, 'featureGates.GracefulNodeShutdown') !== false;
  const all: [unknown, string, string, string][] = [
    [
      hasShutdown && critical > total,
      'shutdownGracePeriod',
      'a shutdownGracePeriod below that for critical pods, which Talos sets to 10s',
      'Set shutdownGracePeriodCriticalPods too, to no more than shutdownGracePeriod',
    ],
    [
      listAt(config, 'shutdownGracePeriodByPodPriority').length > 0 && total + critical > 0,
      'shutdownGracePeriodByPodPriority',
      'shutdown periods by priority beside the two plain ones, which Talos sets',
      'Set shutdownGracePeriod and shutdownGracePeriodCriticalPods to 0s',
    ],
    [
      low >= high,
      'imageGCHighThresholdPercent',
      `thresholds for deleting images of which the low one, ${low}, is not below the high one, ${high}`,
      'Set both imageGCLowThresholdPercent and imageGCHighThresholdPercent',
    ],
    [
      at(config, 'serializeImagePulls') === true && Number(at(config, 'maxParallelImagePulls')) > 1,
      'maxParallelImagePulls',
      'parallel image pulls together with serializeImagePulls',
      'Take one of the two out',
    ],
    [
      !hasFlag('eviction-soft-grace-period') &&
        keysAt(config, 'evictionSoft').some((signal) => !keysAt(config, 'evictionSoftGracePeriod').includes(signal)),
      'evictionSoft',
      'a soft eviction threshold with no grace period',
      'Give each signal in evictionSoft a period in evictionSoftGracePeriod',
    ],
    [
      !['', 'NoSwap', 'LimitedSwap'].includes(textAt(config, 'memorySwap.swapBehavior') ?? ''),
      'memorySwap',
      'a swapBehavior that is none',
      'Write NoSwap or LimitedSwap',
    ],
    [
      at(config, 'memoryManagerPolicy') === 'Static' &&
        listAt(config, 'reservedMemory').length === 0 &&
        !hasFlag('reserved-memory'),
      'memoryManagerPolicy',
      'the Static memory policy and no reservedMemory',
      'Set reservedMemory to the sum of systemReserved, kubeReserved and the hard eviction threshold',
    ],
  ];
  return all.flatMap(([holds, ...conflict]) => (holds ? [conflict] : []));
}

const conflict = rule('kubelet-config-conflict', 'refuse', ({ settings }) => {
  const [config] = settings.kubeletConfig;
  return conflictsIn(config?.value, settings).map(([value, what, remedy]) => ({
    what: `gives the kubelet ${what}, so it exits`,
    remedy,
    field: config?.field,
    value,
  }));
});

/** The folders at the top of Talos's root that are writable, or that hold what a kubelet may need. */
const MOUNTABLE = /^\/+((var|run|dev|sys|proc|system|tmp|opt|etc|usr|lib|lib64|s?bin)(\/|$)|mnt\/?$|$)/;

const badMount = rule('kubelet-mount', 'confirm', ({ settings, platform }) =>
  settings.kubeletMounts.flatMap((mount): Fault[] => {
    const path = shown(mount.value, PATH, 'a path');
    if (settings.files.some((file) => file.path === mount.value)) {
      const what = `mounts the file ${path} into the kubelet. Talos makes each source a folder, fails on this one, and does not start the kubelet`;
      return [{ what, remedy: 'Mount the folder that holds it', ...mount }];
    }
    return when(platform !== 'container' && mount.value.startsWith('/') && !MOUNTABLE.test(mount.value), {
      what: `mounts ${path} into the kubelet. Talos cannot make that folder on its read-only root, and does not start the kubelet`,
      remedy: 'Use a folder under /var',
      ...mount,
    });
  }),
);

const unapproved = rule('serving-certificates-unapproved', 'warn', ({ settings }, cluster) => {
  const flag = argumentOf(settings, 'kubelet', 'rotate-server-certificates');
  const config = settings.kubeletConfig.find(({ value }) => at(value, 'serverTLSBootstrap') === true);
  if (!(flag ? flag.values[0] === 'true' : config)) return [];
  const controlPlanes = controlPlanesOf(cluster);
  // The tool that installs the CNI, such as Flux or helmfile, installs the approver too.
  if (!cluster.cniManifest && controlPlanes.every((it) => cnisOf(it.settings).length === 0)) return [];
  const hasApprover = controlPlanes.some(
    ({ settings: { inlineManifests, manifestUrls, cloudManifestUrls } }) =>
      inlineManifests.some(({ approves }) => approves) ||
      [...manifestUrls, ...cloudManifestUrls].some(({ value }) => approvesServingCertificates(value)),
  );
  return when(!hasApprover && !cluster.cniManifest?.approves, {
    what: 'has the kubelet ask for its serving certificate, and no manifest has an approver. Until the request is approved, kubectl logs and exec fail, and so does the health check',
    remedy: "Add an approver, such as kubelet-serving-cert-approver, to the control planes' manifests",
    ...(flag ? { field: flag.field, value: flag.value } : { field: config?.field, value: 'serverTLSBootstrap' }),
  });
});

export const KUBELET_CONFIG_RULES = [badField, conflict, badMount, unapproved];
