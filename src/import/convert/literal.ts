// What a node's config has beyond its translated patches becomes patches too.
import { at, documentsOfKind, mainDocument } from '../../domain/config/tree.js';
import { patchesBetween } from './compare.js';
import type { Fields, OldNode, Patch } from './setup.js';
import { mapText, OUR_EXPRESSION, type Values, withExpressions } from './values.js';

export const LITERAL = 'a literal patch';

/** The filters that firstboot adds of its own where no patch has one. */
const FILTERS = [
  [undefined, 'machine.kubelet.nodeIP.validSubnets'],
  [undefined, 'cluster.etcd.advertisedSubnets'],
  ['KubeNodeConfig', 'nodeIP.validSubnets'],
] as const;

/** They are set before the first rendering, since each takes the place of firstboot's own. */
export function filtersOf({ reference }: OldNode, patches: readonly Patch[]): Fields[] {
  const written = patches.flatMap(({ documents }) => documents);
  return FILTERS.flatMap(([kind, path]) => {
    const value = at(kind ? documentsOfKind(reference.documents, kind)[0] : mainDocument(reference.documents), path);
    if (!Array.isArray(value) || value.length === 0) return [];
    if (written.some((it) => at(it, 'kind') === kind && Array.isArray(at(it, path)))) return [];
    const setting = path.split('.').reduceRight<unknown>((inner, key) => ({ [key]: inner }), value) as Fields;
    return [kind ? { apiVersion: 'v1alpha1', kind, ...setting } : setting];
  });
}

export function missingFrom(made: readonly unknown[] | undefined, { reference }: OldNode): Fields[] {
  return made ? patchesBetween(made, reference.documents) : [];
}

/** A node's name and address become expressions where that lets more nodes share the patch. */
export function literalPatches(
  missing: ReadonlyMap<OldNode, readonly Fields[]>,
  values: Values,
): Map<OldNode, Patch[]> {
  const uses = new Map<string, number>();
  const count = (document: unknown): number => uses.get(JSON.stringify(document)) ?? 0;
  const forms = [...missing].map(([node, documents]) => {
    const own = new Map([
      [node.address, 'node.address'],
      [node.name, 'node.name'],
    ]);
    const both = documents.map((document) => {
      const plain = values.protect(mapText(document, (text) => text.replace(OUR_EXPRESSION, '$$$&')));
      const general = mapText(plain, (text) => withExpressions(text, own));
      for (const key of new Set([plain, general].map((it) => JSON.stringify(it))))
        uses.set(key, (uses.get(key) ?? 0) + 1);
      return { plain, general };
    });
    return [node, both] as const;
  });
  return new Map(
    forms.map(([node, both]) => [
      node,
      both.map(({ plain, general }): Patch => {
        const isLate = at(plain, 'kind') === 'HostnameConfig' || isOwnInstall(plain);
        return { origin: LITERAL, documents: [count(general) > count(plain) ? general : plain], isLate };
      }),
    ]),
  );
}

function isOwnInstall(document: unknown): boolean {
  const fields = ['image', 'disk', 'diskSelector', '$patch'].map((it) => `machine.install.${it}`);
  return at(document, 'kind') === 'UnattendedInstallConfig' || fields.some((it) => at(document, it) !== undefined);
}
