// What Talos's installer reads in a node's config. It is given the config that the node runs, and not its pin.
import { same } from '../config/diff.js';
import { at, listAt, mainDocument } from '../config/tree.js';
import { validationModeOf } from '../platform.js';
import { isAtLeast } from '../talos-range.js';
import type { RunningImage } from './installer.js';

/** How a node's upgrade goes, as far as its two configs and its Talos tell. */
export interface Outlook {
  /** The install leaves the node running, and needs no other config first. */
  installsLive?: boolean;
  /** The installer would refuse its pin as well as its live config, for naming no disk. */
  lacksDisk: boolean;
  /** Its pin has what the installer needs, so it gets that before the install. */
  configFirst: boolean;
  /** Whether the Talos that it runs takes its pin. Asked only where that matters. */
  takesPin?: boolean | undefined;
  /** Its config's change needs a reboot, and cannot share the upgrade's. */
  secondReboot: boolean;
}

const installOf = (documents: readonly unknown[]): unknown => at(mainDocument(documents), 'machine.install');

/** The installer validates in the platform's own mode, also on a machine that has Talos. From 1.14 the section may be absent. */
export function lacksDisk(documents: readonly unknown[], { platform }: RunningImage, to: string): boolean {
  const install = installOf(documents);
  if (validationModeOf(platform) !== 'metal' || (!install && isAtLeast(to, 14))) return false;
  return !at(install, 'disk') && !at(install, 'diskSelector');
}

/** Only GRUB takes them. They may hold a secret. */
export function kernelArgsOf(documents: readonly unknown[], { bootedWithUki }: RunningImage): unknown[] {
  return bootedWithUki ? [] : listAt(installOf(documents), 'extraKernelArgs');
}

export function needsConfigFirst(
  { live, pinned }: Record<'live' | 'pinned', readonly unknown[]>,
  running: RunningImage,
  to: string,
): boolean {
  return lacksDisk(live, running, to) || !same(kernelArgsOf(live, running), kernelArgsOf(pinned, running));
}
