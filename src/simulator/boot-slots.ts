import type { Config } from './config.js';
import { text } from './data.js';
import type { Machine } from './machine.js';
import { RELEASES, type MachineOptions, type TalosVersion } from './options.js';
import type { TalosImage } from './registry.js';

export function installerOf({ main, documents }: Config): string {
  const unattended = documents.find((document) => document['kind'] === 'UnattendedInstallConfig');
  return text(unattended, 'installer.image') || text(main, 'machine.install.image');
}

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
  }

  /** For a machine that starts out configured. It has the image that its config names, if that is of its release. */
  preinstall(config: Config): void {
    const named = this.machine.world.registry.installer(installerOf(config));
    const fits = !this.givenImage && named?.version === this.medium.version;
    this.next = fits ? { ...named, platform: undefined, secureBoot: this.medium.secureBoot } : this.medium;
  }

  /** An older release than the medium's is installed only on request, so that one config can serve every release. */
  installFirst(config: Config): void {
    const named = this.machine.world.registry.installer(installerOf(config));
    const follows = named && (named.version >= this.medium.version || this.options.installsOlder);
    this.next = follows ? named : this.medium;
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
    this.onTrial = false;
  }

  /** How far a boot gets. Talos goes back by itself only on a fatal error of its own, and never from a hung kernel. */
  load(): 'boots' | 'reverts' | 'hangs' {
    const { faults, secureBoot } = this.machine;
    const image = this.next ?? this.medium;
    if ((secureBoot && !image.secureBoot && image !== this.medium) || (this.onTrial && faults.upgrade === 'hangs'))
      return 'hangs';
    if (this.onTrial && faults.upgrade === 'reverts' && this.switchSlots()) return 'reverts';
    this.onTrial = this.busy = false;
    this.running = image;
    return 'boots';
  }
}
