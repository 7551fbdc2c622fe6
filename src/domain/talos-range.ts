// The versions of Talos that firstboot installs and changes, for the file and for the machines alike.
import { parseVersion } from './config/versions.js';

const MINORS = [12, 13, 14];

export const TALOS_RANGE = `1.${MINORS[0]} to 1.${MINORS.at(-1)}`;

export function isSupportedTalos(version: string | undefined): boolean {
  const [major, minor = 0] = parseVersion(version) ?? [];
  return major === 1 && MINORS.includes(minor);
}

/** Whether a version is of this minor release of Talos 1, or a later one. */
export function isAtLeast(version: string | undefined, minor: number): boolean {
  const parsed = parseVersion(version);
  return parsed !== undefined && (parsed[0] > 1 || parsed[1] >= minor);
}
