// The versions of Talos that firstboot installs and changes, for the file and for the machines alike.
import { parseVersion } from './config/versions.js';

const MINORS = [12, 13, 14];

export const TALOS_RANGE = `1.${MINORS[0]} to 1.${MINORS.at(-1)}`;

export function isSupportedTalos(version: string | undefined): boolean {
  const [major, minor = 0] = parseVersion(version) ?? [];
  return major === 1 && MINORS.includes(minor);
}

/** Installs, the bootstrap, reboots, resets and restores are read back and the same in each version, so these take one. */
export function isNewerTalos(version: string | undefined): boolean {
  return parseVersion(version)?.[0] === 1 && isAtLeast(version, Math.max(...MINORS) + 1);
}

/** What `acknowledge` takes for the steps that go by what firstboot knows of each version. */
export const NEWER_TALOS = 'newer-talos';

export const IF_NEWER = `Use a firstboot that knows that version. Or, to have it treated as Talos 1.${MINORS.at(-1)}, write "acknowledge: [${NEWER_TALOS}]" and start again.`;

/** For an upgrade, and for a change of config, of which the version decides whether it needs a reboot. */
export function mayChangeTalos(version: string | undefined, acknowledged: readonly string[] = []): boolean {
  return isSupportedTalos(version) || (isNewerTalos(version) && acknowledged.includes(NEWER_TALOS));
}

/** Whether a version is of this minor release of Talos 1, or a later one. */
export function isAtLeast(version: string | undefined, minor: number): boolean {
  const parsed = parseVersion(version);
  return parsed !== undefined && (parsed[0] > 1 || parsed[1] >= minor);
}
