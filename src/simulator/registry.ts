import { stringify } from 'yaml';
import { RELEASES, type TalosVersion } from './options.js';

/** What an installer image puts into a boot slot. */
export interface TalosImage {
  tag: string;
  version: TalosVersion;
  /** These two are built into an Image Factory's images, and absent from others. */
  schematic?: string | undefined;
  platform?: string | undefined;
  secureBoot: boolean;
  extensions: string[];
  /** Those of the config, which the installer has written into GRUB's menu. */
  kernelArgs?: string[];
}

/** What a schematic has beside its extensions. */
export interface SchematicOptions {
  overlay?: { image: string; name: string };
  kernelArgs?: string[];
}

const INSTALLER = /(?:^|\/)(?:([\w-]+?)-)?installer(-secureboot)?(?:\/([0-9a-f]{64}))?:(v(\d+\.\d+)\.[^@]+)(?:@.*)?$/;

/** Every registry that the machines pull from. It has any image until that is removed. */
export class Registry {
  private readonly removed = new Set<string | RegExp>();
  private readonly schematics = new Map<string, SchematicOptions & { extensions: string[] }>();

  /** By the name that a pull gave it, which may have lost its tag. */
  private readonly pulledAs = new Map<string, string>();

  /** Removes each image whose reference contains this text or matches this pattern. Returns the way to put it back. */
  remove(images: string | RegExp): () => void {
    this.removed.add(images);
    return () => void this.removed.delete(images);
  }

  /** A schematic that was not added has no extensions. */
  addSchematic(id: string, extensions: string[], options: SchematicOptions = {}): void {
    this.schematics.set(id, { extensions, ...options });
  }

  /** As the Image Factory writes it. */
  schematicText(id: string): string {
    const { extensions = [], overlay, kernelArgs } = this.schematics.get(id) ?? {};
    const officialExtensions = extensions.map((name) => `siderolabs/${name}`);
    const systemExtensions = extensions.length > 0 ? { officialExtensions } : undefined;
    return stringify({ overlay, customization: { extraKernelArgs: kernelArgs, systemExtensions } }, { indent: 4 });
  }

  wasRemoved(reference: string): boolean {
    return [...this.removed].some((it) => (typeof it === 'string' ? reference.includes(it) : it.test(reference)));
  }

  /** Talos 1.14 publishes its installer through the Image Factory alone. */
  has(reference: string): boolean {
    return !this.wasRemoved(reference) && !reference.startsWith('ghcr.io/siderolabs/installer:v1.14.');
  }

  /** The name that containerd keeps an image under: without the tag beside a digest, and with a registry. */
  nameOf(reference: string): string {
    const qualified = /^([^/]*[.:][^/]*|localhost)\//.test(reference) ? reference : `docker.io/${reference}`;
    const name = qualified.replace(/:[^:/@]+@/, '@');
    this.pulledAs.set(name, reference);
    return name;
  }

  /** Undefined for an image that is no installer of a simulated release. A later one behaves as the newest. */
  installer(reference: string): TalosImage | undefined {
    const [, platform, secureBoot, schematic, tag = '', named = ''] =
      INSTALLER.exec(this.pulledAs.get(reference) ?? reference) ?? [];
    const minor = /^1\.(1[5-9]|[2-9]\d)$/.test(named) ? '1.14' : named;
    if (!(minor in RELEASES)) return undefined;
    const { schematics } = this;
    return {
      tag,
      version: minor as TalosVersion,
      schematic,
      platform: schematic && platform,
      secureBoot: secureBoot !== undefined,
      // A test can add a schematic only after the machines that boot it have started.
      get extensions() {
        return schematics.get(schematic ?? '')?.extensions ?? [];
      },
    };
  }
}

export function notFound(reference: string): string {
  return `failed to pull image "${reference}": failed to resolve reference "${reference}": ${reference}: not found`;
}
