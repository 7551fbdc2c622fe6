// What an edit changes beside the machine configs: the spec's own fields, and the CNI.
import { digestOf, digestOfValue } from '../../adapters/digest.js';
import { specInputOf } from '../../cluster-file/to-spec.js';
import { isMap, listAt, textAt } from '../../domain/config/tree.js';
import { MASK } from '../../domain/diff/decrypted.js';
import type { ValueChange } from '../../domain/diff/values.js';
import { contentDigest } from '../cni.js';
import type { Written } from './sides.js';

function leaves(value: unknown, path: string): [string, string][] {
  if (isMap(value) && (Object.keys(value).length > 0 || path === 'backup'))
    return Object.keys(value).length === 0
      ? [[path, '{}']]
      : Object.entries(value).flatMap(([key, it]) => leaves(it, path ? `${path}.${key}` : key));
  if (value === undefined || isMap(value)) return [];
  return [[path, typeof value === 'string' ? value : JSON.stringify(value)]];
}

/** What has a digest here may hold a secret, and is shown only as changed. */
async function settingsOf(
  { file: { content }, cni }: Written,
  nodes: ReadonlySet<string>,
): Promise<Map<string, string>> {
  const spec = specInputOf(content, { cni: {}, node: ({ configDigest = '' }) => ({ configDigest }) });
  const hidden = (digest: string | undefined): string | undefined => digest && `${MASK}${digest}`;
  const own = listAt(spec, 'nodes').filter((node) => nodes.has(textAt(node, 'name') ?? ''));
  const settings = {
    ...spec,
    secrets: content.secrets,
    talosconfig: content.talosconfig,
    nodes: Object.fromEntries(own.map((node) => [textAt(node, 'name'), node])) as unknown,
    cni:
      typeof content.cni === 'string'
        ? content.cni
        : {
            ...content.cni,
            manifest: hidden(cni.manifest && digestOf(cni.manifest)),
            values:
              cni.values.length > 0 ? hidden(digestOfValue(cni.values.map(({ documents }) => documents))) : undefined,
            chart:
              hidden(cni.localChart && (await contentDigest(cni.localChart).catch(() => undefined))) ??
              content.cni.chart,
          },
  };
  return new Map(leaves(settings, ''));
}

export async function settingChanges(base: Written, head: Written): Promise<ValueChange[]> {
  const kept = new Set([...base.file.configKeys.keys()].filter((name) => head.file.configKeys.has(name)));
  const [before, after] = [await settingsOf(base, kept), await settingsOf(head, kept)];
  const shown = (value: string | undefined): string | undefined => (value?.startsWith(MASK) ? MASK : value);
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => before.get(path) !== after.get(path))
    .map((path) => ({ path, old: shown(before.get(path)), new: shown(after.get(path)) }));
}
