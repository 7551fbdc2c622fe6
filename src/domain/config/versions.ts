export type Version = readonly [major: number, minor: number, patch: number];

export function parseVersion(text: string | undefined): Version | undefined {
  const match = /^v?(\d+)\.(\d+)(?:\.(\d+))?/i.exec(text?.trim() ?? '');
  return match ? [Number(match[1]), Number(match[2]), Number(match[3] ?? 0)] : undefined;
}

export function compareVersions(a: Version, b: Version): number {
  return a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
}

/** The Kubernetes minor versions that each Talos minor version accepts. */
const KUBERNETES_MINORS: Record<string, [number, number]> = {
  '1.9': [27, 32],
  '1.10': [28, 33],
  '1.11': [29, 34],
  '1.12': [30, 35],
  '1.13': [31, 36],
  '1.14': [32, 37],
};

/** What a config that names no image gets: the newest that its Talos accepts. */
export function defaultKubernetes(talos: string): string | undefined {
  const range = KUBERNETES_MINORS[parseVersion(talos)?.slice(0, 2).join('.') ?? ''];
  return range && `v1.${range[1]}`;
}

/** The range that this Talos accepts, if it refuses this Kubernetes. A Talos that is not listed judges for itself. */
export function refusedKubernetes(talos: string | undefined, kubernetes: string): string | undefined {
  const range = KUBERNETES_MINORS[parseVersion(talos)?.slice(0, 2).join('.') ?? ''];
  const version = parseVersion(kubernetes);
  if (!range || !version || (version[0] === 1 && version[1] >= range[0] && version[1] <= range[1])) return undefined;
  return `1.${range[0]} to 1.${range[1]}`;
}
