import type { Difference } from '../config/diff.js';
import { compareVersions, parseVersion } from '../config/versions.js';

/** The fields of `machine` that Talos 1.12 and 1.13 apply without a reboot, as they do `cluster` and documents. */
const LIVE = new Set(
  `ca acceptedCAs time certSANs install network sysfs sysctls logging controlPlane kubelet kernel registries pods
  seccompProfiles nodeLabels nodeAnnotations nodeTaints`.split(/\s+/),
);
const LIVE_FEATURES = new Set([
  'kubernetesTalosAPIAccess',
  'kubePrism',
  'hostDNS',
  'imageCache',
  'nodeAddressSortAlgorithm',
]);

/** Talos accepts these live, but services read their environment as they start, and the sandbox starts at boot. */
const READ_AT_BOOT = new Set(['EnvironmentConfig', 'SecurityProfileConfig']);

/**
 * Whether a difference takes effect only after a reboot. Talos 1.14 accepts every change as live and does not say which
 * have no effect yet, so there the older list stands, with the exceptions that its release notes and reference name.
 */
export function needsReboot({ kind, keys }: Difference, talosVersion: string | undefined): boolean {
  const silent = compareVersions(parseVersion(talosVersion) ?? [1, 14, 0], [1, 14, 0]) >= 0;
  if (kind !== '') return READ_AT_BOOT.has(kind);
  const [section, field = '', feature = ''] = keys;
  // etcd gets its image, arguments and addresses as it starts, and Talos never restarts it for a change.
  if (section === 'cluster') return field === 'etcd' && feature !== 'ca';
  if (section === 'debug') return false;
  if (section !== 'machine') return true;
  if (field === 'features') return !LIVE_FEATURES.has(feature);
  return !LIVE.has(field) && !(silent && field === 'baseRuntimeSpecOverrides');
}
