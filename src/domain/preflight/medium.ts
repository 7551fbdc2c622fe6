// Every ISO of Talos halts over a disk that has Talos, with its network up and port 50000 closed. An install ends by
// kexec, so a machine that boots its medium first shows that only at its first power cycle.
import type { Machine } from '../machine.js';
import { listOf } from '../problems.js';
import { shellWord } from '../shell-word.js';
import type { NodeRef } from '../spec/views.js';
import type { Disk } from './disks.js';

/** Follows a node's name. */
export const HALTS =
  'refuses connections, as Talos does while it starts, and for good once its ISO has booted over an installed disk';

/** The names of that entry in GRUB's menu and in systemd-boot's. */
export const WIPE_FROM_MEDIUM = 'choose "Reset Talos installation" or "Reset system disk" in the boot menu of the ISO';

export const BOOT_FROM_DISK =
  'If its console says that Talos is already installed to disk, take out the install medium and reboot it.';

function isMedium({ contents }: Disk): boolean {
  return (contents?.volumes ?? []).some(({ filesystem, label }) => filesystem === 'iso9660' && /^TALOS/i.test(label));
}

/** No machine tells its boot order, so any that has the medium is named. */
export function mediumWarnings(found: ReadonlyMap<string, Machine | undefined>): string[] {
  const names = [...found].flatMap(([name, it]) => (it && 'disks' in it && it.disks.some(isMedium) ? name : []));
  if (names.length === 0) return [];
  return [
    `Talos's install medium is attached to ${listOf(names, 5)}. Take it out once Talos is on the disk: a machine that boots it first halts at its next power cycle.`,
  ];
}

/** `reason` is why its Talos API cannot be read. */
export function adviceOnSilence(reason: string): string {
  return reason.includes('connection refused')
    ? `Talos's ISO halts like that over an installed disk. ${BOOT_FROM_DISK} To erase that disk instead, ${WIPE_FROM_MEDIUM}. Otherwise check its address.`
    : 'Check that it is on, has this address, and that the service reaches its port 50000.';
}

/** An ISO halts over a member's disk, so one that is in maintenance mode with its data has lost only its config. */
export function giveConfigBack({ name, address, answersAt = address }: NodeRef & { answersAt?: string }): string {
  const apply = `talosctl apply-config --insecure --nodes ${answersAt} --file /dev/stdin`;
  return `To start it with that data, run: firstboot config ${shellWord(name)} --secrets | ${apply}. Then start again.`;
}
