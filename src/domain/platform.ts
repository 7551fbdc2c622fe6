// Where Talos runs decides how it validates a config, and whether it installs itself.

/** As Talos names them in `talosctl get platformmetadata`. */
export const PLATFORMS = [
  'metal',
  'container',
  'akamai',
  'aws',
  'azure',
  'cloudstack',
  'digital-ocean',
  'equinixMetal',
  'exoscale',
  'gcp',
  'hcloud',
  'nocloud',
  'opennebula',
  'openstack',
  'oracle',
  'scaleway',
  'upcloud',
  'vmware',
  'vultr',
] as const;

export type Platform = (typeof PLATFORMS)[number];

/** The modes of `talosctl validate`. Only `metal` demands an install disk. */
export type ValidationMode = 'metal' | 'cloud' | 'container';

/** A metal machine that has Talos on its disk asks for no install disk, and so validates as a cloud machine does. */
export function validationModeOf(platform: string = 'metal', installed = false): ValidationMode {
  if (platform === 'container') return 'container';
  return (platform === 'metal' || platform === 'equinixMetal') && !installed ? 'metal' : 'cloud';
}

/**
 * The install disk in the config of a metal machine that has Talos already. An upgrade's installer wants one named, and
 * uses the disk that Talos is on. No machine has this one, so a blank machine that gets the config erases nothing.
 */
export const NO_INSTALL_DISK = '/dev/preinstalled';

/** The Image Factory's name for an installer. One for another platform turns the machine into that platform's. */
export function installerName(platform: string, secureBoot: boolean): string {
  return `${platform === 'container' ? 'metal' : platform.toLowerCase()}-installer${secureBoot ? '-secureboot' : ''}`;
}
