import { installerOf } from './boot-slots.js';
import type { Config } from './config.js';
import { installDisk } from './disks.js';
import type { Machine } from './machine.js';
import { notFound } from './registry.js';

/** Talos reboots through the firmware, which boots the medium again. An unattended install only reports its failure. */
function fail(machine: Machine, error: string): void {
  machine.record('install-failed', error);
  if (machine.unattended) return void (machine.unattended = { phase: 'failed', error });
  for (const line of `[talos] task install (1/1): failed: ${error}`.split('\n')) machine.log.add(line);
  machine.log.add('[talos] install sequence: failed');
  machine.reboot();
}

function finish(machine: Machine, config: Config): void {
  const disk = installDisk(machine.disks, config.install);
  const { install: fault } = machine.faults;
  if (machine.world.registry.wasRemoved(installerOf(config)))
    return fail(machine, `1 error(s) occurred:\n\t${notFound(installerOf(config))}`);
  if (!disk) return fail(machine, 'no disk matched the install settings');
  const partition = (): void => {
    machine.storage.install(disk.dev_path, config);
    machine.stored.config = machine.persistent ?? config;
  };
  if (disk.readonly || fault === 'fails' || fault === 'fails-late') {
    const late = !disk.readonly && fault === 'fails-late';
    if (late) partition();
    machine.slots.unbootable = late;
    const cause = late ? 'failed to install bootloader: no space left on device' : 'failed to wipe: input/output error';
    machine.log.add(`Error: ${cause}`);
    return fail(machine, 'task "upgrade" failed: exit code 1');
  }
  machine.record('installed', disk.dev_path);
  const restart = (): void => {
    partition();
    machine.slots.installFirst(config);
    if (fault === 'never-returns') machine.halt('off', false);
    else machine.reboot(false, fault === 'boots-iso' ? 'medium' : 'kexec', true);
  };
  if (machine.unattended) machine.unattended = { phase: 'waiting-for-reboot' };
  if (machine.version === '1.12') restart();
  else machine.shutDown(restart);
}

/** Puts Talos on the disk that the config names, and reboots into it. */
export function install(machine: Machine, config: Config): void {
  if (config.install.unattended && !installDisk(machine.disks, config.install)) {
    machine.unattended = { phase: 'pending', error: 'no disk matched the selector' };
    return;
  }
  machine.record('installing');
  // A missing installer is tried again for about two minutes, which the time of the install stands for.
  if (machine.world.registry.wasRemoved(installerOf(config)))
    machine.log.add(`[talos] retrying error: ${notFound(installerOf(config))}`);
  machine.after(machine.times.install, () => machine.unless('installHeld', () => finish(machine, config)));
}
