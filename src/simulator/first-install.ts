import { installerOf } from './boot-slots.js';
import type { Config } from './config.js';
import { installDisk } from './disks.js';
import type { Machine } from './machine.js';

function finish(machine: Machine, config: Config): void {
  const disk = installDisk(machine.disks, config.install);
  if (
    !disk ||
    disk.readonly ||
    machine.faults.install === 'fails' ||
    machine.world.registry.wasRemoved(installerOf(config))
  ) {
    const error = disk ? 'installer exited with code 1' : 'no disk matched the install settings';
    machine.record('install-failed', error);
    if (machine.unattended) machine.unattended = { phase: 'failed', error };
    else machine.reboot(false);
    return;
  }
  machine.record('installed', disk.dev_path);
  const restart = (): void => {
    const { install: fault } = machine.faults;
    if (fault !== 'boots-iso') {
      machine.storage.install(disk.dev_path, config);
      machine.slots.installFirst(config);
      machine.stored.config = machine.persistent ?? config;
    }
    if (fault === 'never-returns') machine.halt('off', false);
    else machine.reboot(false);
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
  machine.after(machine.times.install, () => machine.unless('installHeld', () => finish(machine, config)));
}
