import { type Difference, same } from '../config/diff.js';
import { valuesAt } from '../config/setting.js';
import { at, isMap, listAt } from '../config/tree.js';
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

/** Talos looks for a volume only until it has found it. */
const FOUND_AT_BOOT = /^(ExistingVolumeConfig\.discovery|ExternalVolumeConfig\.(filesystemType|mount\.virtiofs))/;

function isFrom114(talosVersion: string | undefined): boolean {
  return compareVersions(parseVersion(talosVersion) ?? [1, 14, 0], [1, 14, 0]) >= 0;
}

/**
 * Whether a difference takes effect only after a reboot. Talos 1.14 accepts every change as live and does not say which
 * have no effect yet, so there the older list stands, with the exceptions that its release notes and reference name.
 */
export function needsReboot({ kind, keys }: Difference, talosVersion: string | undefined): boolean {
  const silent = isFrom114(talosVersion);
  if (kind !== '') return READ_AT_BOOT.has(kind) || FOUND_AT_BOOT.test([kind, ...keys].join('.'));
  const [section, field = '', feature = ''] = keys;
  // etcd gets its image, arguments and addresses as it starts, and Talos never restarts it for a change.
  if (section === 'cluster') return field === 'etcd' && feature !== 'ca';
  if (section === 'debug') return false;
  if (section !== 'machine') return true;
  if (field === 'features') return !LIVE_FEATURES.has(feature);
  return !LIVE.has(field) && !(silent && field === 'baseRuntimeSpecOverrides');
}

function modulesOf(documents: readonly unknown[]): Map<unknown, string> {
  const modules = ['machine.kernel.modules', 'KernelModuleConfig'].flatMap((field) => valuesAt(documents, field));
  return new Map(modules.map((it) => [at(it, 'name'), listAt(it, 'parameters').join(' ')]));
}

/** Talos never unloads a module, and one that is new to the config may have been loaded for its hardware already. */
export function modulesNeedReboot(live: readonly unknown[], pinned: readonly unknown[]): boolean {
  const [before, after] = [modulesOf(live), modulesOf(pinned)];
  return [...before.keys(), ...after.keys()].some((name) => (before.get(name) ?? '') !== after.get(name));
}

function loginsOf(documents: readonly unknown[]): Record<string, unknown> {
  const logins = [
    ...valuesAt(documents, 'machine.registries.config')
      .filter(isMap)
      .flatMap((registries) => Object.entries(registries).map(([host, it]) => [host, at(it, 'auth')])),
    ...valuesAt(documents, 'RegistryAuthConfig').map((it) => [at(it, 'name'), it]),
  ];
  const fields = ['username', 'password', 'auth', 'identityToken'];
  return Object.fromEntries(
    logins.flatMap(([host, login]) => (login ? [[host, fields.map((field) => at(login, field) ?? '')]] : [])),
  );
}

/** containerd reads logins as it starts, and only Talos 1.14 restarts it for them. It reads mirrors and TLS at each pull. */
export function loginsNeedReboot(
  live: readonly unknown[],
  pinned: readonly unknown[],
  talosVersion: string | undefined,
): boolean {
  return !(talosVersion && isFrom114(talosVersion)) && !same(loginsOf(live), loginsOf(pinned));
}
