import type { Config } from './config.js';
import { at, text, texts } from './data.js';
import type { Machine } from './machine.js';
import { RELEASES, type DiskOptions, type MachineOptions, type TalosVersion } from './options.js';
import type { TalosImage } from './registry.js';

export function installerOf({ main, documents }: Config): string {
  const unattended = documents.find((document) => document['kind'] === 'UnattendedInstallConfig');
  return text(unattended, 'installer.image') || text(main, 'machine.install.image');
}

/** `kexec` goes from one Talos to the one on its disk, past the boot order. `medium` is chosen at the console. */
export type BootPath = 'firmware' | 'kexec' | 'medium';

/** Which Talos a machine runs, and which two its disk can boot. */
export class BootSlots {
  running: TalosImage;
  /** The slot that the next boot takes, and the other one. */
  next: TalosImage | undefined;
  fallback: TalosImage | undefined;
  /** An install is running. */
  busy = false;
  /** What is in its containerd, as `namespace reference`. It lies on EPHEMERAL. */
  readonly pulled = new Set<string>();
  /** The image of an upgrade that is to be installed at the next boot. */
  staged: string | undefined;
  /** Where the ISO in its drive is in the boot order. */
  order: MachineOptions['medium'];
  /** The disk has Talos's partitions, and nothing that boots. */
  unbootable = false;
  /** What it boots without Talos on its disk. */
  private readonly medium: TalosImage;
  private readonly givenImage: boolean;
  /** The next boot is the first since an upgrade, which is the only one that Talos reverts. */
  private onTrial = false;

  constructor(
    private readonly machine: Machine,
    version: TalosVersion,
    private readonly options: MachineOptions,
  ) {
    const given = options.image === undefined ? undefined : machine.world.registry.installer(options.image);
    if (options.image !== undefined && !given)
      throw new Error(`${options.image} is no installer of a simulated Talos.`);
    this.givenImage = given !== undefined;
    this.medium = given ?? { tag: RELEASES[version].tag, version, secureBoot: machine.secureBoot, extensions: [] };
    this.running = this.medium;
    this.order = options.medium;
  }

  get grub(): boolean {
    return this.options.grub ?? false;
  }

  get drive(): DiskOptions[] | undefined {
    const label = `TALOS_${this.medium.tag.toUpperCase().replaceAll('.', '_')}`;
    return this.order && [{ name: 'sr0', cdrom: true, size: 300 * 2 ** 20, holds: { filesystem: 'iso9660', label } }];
  }

  /** Only GRUB takes the config's kernel arguments, and only where it is not told to use the image's. */
  withKernelArgs(image: TalosImage, config: Config | undefined): TalosImage {
    const install = at(config?.main, 'machine.install');
    const kernelArgs = this.grub && !at(install, 'grubUseUKICmdline') ? texts(install, 'extraKernelArgs') : [];
    return kernelArgs.length > 0 ? Object.assign(Object.create(image) as TalosImage, { kernelArgs }) : image;
  }

  /** For a machine that starts out configured. It has the image that its config names, if that is of its release. */
  preinstall(config: Config): void {
    const named = this.machine.world.registry.installer(installerOf(config));
    const fits = !this.givenImage && named?.version === this.medium.version;
    const image = fits ? { ...named, platform: undefined, secureBoot: this.medium.secureBoot } : this.medium;
    this.next = this.withKernelArgs(image, config);
  }

  /** An older release than the medium's is installed only on request, so that one config can serve every release. */
  installFirst(config: Config): void {
    const named = this.machine.world.registry.installer(installerOf(config));
    const follows = named && (named.version >= this.medium.version || this.options.installsOlder);
    this.next = this.withKernelArgs(follows ? named : this.medium, config);
    this.fallback = undefined;
  }

  /** The installer keeps the slot that would boot next, which after an earlier install is not the running one. */
  install(image: TalosImage): void {
    this.fallback = this.next ?? this.running;
    this.next = image;
    this.onTrial = true;
    this.machine.record('upgrade-installed', image.tag);
  }

  /** False where there is no other slot. */
  switchSlots(): boolean {
    if (!this.fallback) return false;
    [this.next, this.fallback] = [this.fallback, this.next];
    this.onTrial = false;
    return true;
  }

  erase(): void {
    this.next = this.fallback = this.staged = undefined;
    this.onTrial = this.unbootable = false;
  }

  /** How far a boot gets. Talos goes back by itself only on a fatal error of its own, and never from a hung kernel. */
  load(path: BootPath): 'boots' | 'reverts' | 'hangs' | 'halts' {
    const { faults, secureBoot, installed } = this.machine;
    const fromMedium = path === 'medium' || this.unbootable || (path === 'firmware' && this.order === 'first');
    // Every ISO has talos.halt_if_installed=1.
    if (fromMedium && installed) return 'halts';
    const image = this.next ?? this.medium;
    if ((secureBoot && !image.secureBoot && image !== this.medium) || (this.onTrial && faults.upgrade === 'hangs'))
      return 'hangs';
    if (this.onTrial && faults.upgrade === 'reverts' && this.switchSlots()) return 'reverts';
    this.onTrial = this.busy = false;
    this.running = image;
    return 'boots';
  }
}
