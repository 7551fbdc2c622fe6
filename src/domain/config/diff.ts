import { at, isMap, textAt } from './tree.js';

export interface ConfigDiff {
  /** `cosmetic`: only comments or the order of keys and documents. `kubernetes-versions`: as after upgrade-k8s. */
  kind: 'cosmetic' | 'kubernetes-versions' | 'changed';
  /** Sorted, such as `machine.sysctls` or `WireguardConfig/wg0.peers`. Past the bound, the last is `and N more`. */
  paths: string[];
}

/** One place where two configs differ. It holds values, so it stays in the activity. */
export interface Difference {
  /** The kind of its document, or '' for the `version: v1alpha1` document. */
  kind: string;
  keys: string[];
  /** Safe to show. */
  path: string;
  live: unknown;
  pinned: unknown;
}

export const MOST_PATHS = 20;
const MOST_DEPTH = 6;
export const FIELD_NAME = /^[A-Za-z][A-Za-z0-9]{0,39}$/;
const DOCUMENT_NAME = /^[\w.:/*-]{1,40}$/;

/** Talos's fields whose keys are the user's own text, which may be as secret as any value. A path ends at them. */
const FREE_TEXT = new Set(
  `annotations args auditPolicy backendExtraConfig baseRuntimeSpecOverrides config configuration
  credentialProviderConfig env environment extraArgs extraConfig extraManifestHeaders extraTags headers labels limits
  mirrors nodeAnnotations nodeLabels nodeTaints overrides params pod requests sysctls sysfs taints value variables
  webhook`.split(/\s+/),
);

const KUBERNETES_IMAGE =
  /^(machine\.kubelet|cluster\.(apiServer|controllerManager|scheduler|proxy)|Kube(let|APIServer|ControllerManager|Scheduler|Proxy)Config)\.image$/;

export function same(a: unknown, b: unknown): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, i) => same(item, b[i]));
  if (!isMap(a) || !isMap(b)) return Object.is(a, b);
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => Object.hasOwn(b, key) && same(a[key], b[key]));
}

function differingKeys(live: unknown, pinned: unknown, keys: string[]): Pick<Difference, 'keys' | 'live' | 'pinned'>[] {
  if (same(live, pinned)) return [];
  const here = [{ keys, live, pinned }];
  const [a, b] = [live ?? {}, pinned ?? {}];
  const last = keys.at(-1) ?? '';
  const free = FREE_TEXT.has(last) || (last === 'features' && keys[0] !== 'machine');
  if (!isMap(a) || !isMap(b) || free || keys.length >= MOST_DEPTH) return here;
  const names = [...new Set([...Object.keys(a), ...Object.keys(b)])];
  if (!names.every((name) => FIELD_NAME.test(name))) return here;
  const inner = names.flatMap((name) => differingKeys(at(a, name), at(b, name), [...keys, name]));
  return inner.length > 0 ? inner : here;
}

export function byIdentity(documents: readonly unknown[]): Map<string, unknown> {
  const found = new Map<string, unknown>();
  for (const document of documents) {
    let identity = JSON.stringify([textAt(document, 'kind'), textAt(document, 'name')]);
    while (found.has(identity)) identity += '+';
    found.set(identity, document);
  }
  return found;
}

function titleOf(kind: string, name: string | undefined): string {
  const title = kind === '' || FIELD_NAME.test(kind) ? kind : 'a document';
  return name !== undefined && DOCUMENT_NAME.test(name) ? `${title}/${name}` : title;
}

/** Documents are matched by kind and name. A list is compared whole, since its order has meaning to Talos. */
export function differencesOf(live: readonly unknown[], pinned: readonly unknown[]): Difference[] {
  const [before, after] = [byIdentity(live), byIdentity(pinned)];
  return [...new Set([...before.keys(), ...after.keys()])].flatMap((identity) => {
    const [a, b] = [before.get(identity), after.get(identity)];
    const kind = textAt(a ?? b, 'kind') ?? '';
    const title = titleOf(kind, textAt(a ?? b, 'name'));
    const found = a === undefined || b === undefined ? [{ keys: [], live: a, pinned: b }] : differingKeys(a, b, []);
    return found.map((it) => ({ ...it, kind, path: [title, ...it.keys].filter(Boolean).join('.') || 'v1alpha1' }));
  });
}

function isVersionChange({ path, live, pinned }: Difference): boolean {
  // upgrade-k8s also writes an image where the config had left it to the default.
  const repository = (image: unknown): string => String(image).replace(/(:[^:/@]+)?(@.*)?$/, '');
  return KUBERNETES_IMAGE.test(path) && (!live || !pinned || repository(live) === repository(pinned));
}

export function summarize(differences: readonly Difference[], most = MOST_PATHS): ConfigDiff {
  if (differences.length === 0) return { kind: 'cosmetic', paths: [] };
  const all = [...new Set(differences.map(({ path }) => path))].toSorted();
  const paths = all.length > most ? [...all.slice(0, most - 1), `and ${all.length - most + 1} more`] : all;
  return { kind: differences.every(isVersionChange) ? 'kubernetes-versions' : 'changed', paths };
}

/** Where two parsed configs differ, with no value and no key that a user chose. */
export function diffConfigs(live: readonly unknown[], pinned: readonly unknown[]): ConfigDiff {
  return summarize(differencesOf(live, pinned));
}
