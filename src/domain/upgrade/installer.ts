// What the reference of an installer image says of the Talos in it.
import { compareVersions, parseVersion } from '../config/versions.js';

/** The Image Factory's schematic with no additions. */
export const PLAIN_SCHEMATIC = '376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba';

export interface RunningImage {
  version: string;
  /** Undefined for an image that is not from an Image Factory. */
  schematic: string | undefined;
  extensions: { name: string; version: string }[];
  platform: string | undefined;
  secureBoot: boolean | undefined;
  /** Otherwise it boots through GRUB. */
  bootedWithUki?: boolean | undefined;
  /** What its schematic adds beside extensions, such as "the overlay rpi_generic". */
  otherAdditions?: string[];
}

export interface Installer {
  image: string;
  version: string;
  /** Undefined for an image of the user's own making, which may hold anything. */
  build: { schematic: string; name: string; secureBoot: boolean } | undefined;
}

const RELEASE = /^v?(\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)\.\d+)?)/;
const REFERENCE = /^(?<repository>[\w.:/-]{1,300}):(?<tag>[\w.-]{1,128})(@\w+:\w+)?$/;
const FROM_FACTORY = /\/(?<platform>[a-z-]{1,20}-)?installer(?<signed>-secureboot)?\/(?<schematic>[0-9a-f]{64})$/;

/** The release that a tag or a reported version begins with, as `v1.14.0-rc.1`. */
export function releaseOf(text: string | undefined): string | undefined {
  const release = RELEASE.exec(text ?? '')?.[1];
  return release && `v${release}`;
}

export function releaseOfImage(image: string | undefined): string | undefined {
  return releaseOf(REFERENCE.exec(image ?? '')?.groups?.['tag']);
}

export function minorOf(release: string | undefined): number {
  return parseVersion(release)?.[1] ?? NaN;
}

/** A prerelease is older than its release. */
export function compareReleases(a: string, b: string): number {
  const [early = 'z', late = 'z'] = [a, b].map((it) => releaseOf(it)?.split('-')[1]);
  const numbers = compareVersions(parseVersion(a) ?? [0, 0, 0], parseVersion(b) ?? [0, 0, 0]);
  return numbers || early.localeCompare(late, 'en', { numeric: true });
}

/** Undefined where its tag names no version. */
export function parseInstaller(image: string | undefined): Installer | undefined {
  const version = releaseOfImage(image);
  if (!image || !version) return undefined;
  const repository = REFERENCE.exec(image)?.groups?.['repository'] ?? '';
  const found = FROM_FACTORY.exec(repository)?.groups;
  if (!found && !repository.endsWith('/siderolabs/installer')) return { image, version, build: undefined };
  const { platform = 'metal-', signed, schematic = PLAIN_SCHEMATIC } = found ?? {};
  return { image, version, build: { schematic, name: `${platform}installer`, secureBoot: signed !== undefined } };
}

export function schematicOf({ schematic }: RunningImage): string {
  return schematic ?? PLAIN_SCHEMATIC;
}

/** A container has no image of the installer's, so only its version counts. */
export function runsInstaller(running: RunningImage, { version, build }: Installer): boolean {
  const sameBuild = !build || running.platform === 'container' || build.schematic === schematicOf(running);
  return sameBuild && releaseOf(running.version) === version;
}

export function describeTalos(version: string, schematic = PLAIN_SCHEMATIC): string {
  return `Talos ${version}${schematic === PLAIN_SCHEMATIC ? '' : ` with the schematic ${schematic}`}`;
}

/** The minor versions on the way, as "v1.13, then v1.14.2". */
export function describeWay(from: number, to: string): string {
  const between = Array.from({ length: Math.min(minorOf(to) - from - 1, 20) }, (_, index) => `v1.${from + index + 1}`);
  return [...between, to].join(', then ');
}
