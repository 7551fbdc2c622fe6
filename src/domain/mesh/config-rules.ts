// What a machine config must not contradict, for the mesh to work.
import { documentsOfKind, listAt, mainDocument, textAt } from '../config/tree.js';
import type { WireguardMesh } from '../spec/mesh.js';
import { contains, formatRange, overlaps, parseRange, type Range, rangeOf } from './range.js';

/** What Talos uses where a config names no range. */
const DEFAULT_SUBNETS = { pod: '10.244.0.0/16', service: '10.96.0.0/12' };

function rangesIn(values: unknown[]): Range[] {
  return values.flatMap((text) => parseRange(String(text)) ?? []);
}

/** Each sentence completes "the mesh's range ...". */
export function rangeConflicts(mesh: WireguardMesh, documents: readonly unknown[]): string[] {
  const main = mainDocument(documents);
  return (['pod', 'service'] as const).flatMap((kind) => {
    const named = [
      ...listAt(main, `cluster.network.${kind}Subnets`),
      ...listAt(documentsOfKind(documents, 'KubeNetworkConfig')[0], `${kind}Subnets`),
    ];
    return rangesIn(named.length > 0 ? named : [DEFAULT_SUBNETS[kind]])
      .filter((range) => overlaps(range, rangeOf(mesh.cidr)))
      .map((range) => `${mesh.cidr} overlaps the ${kind} range ${formatRange(range)}`);
  });
}

/** Talos does not notice a link that both forms of config define. */
export function definesLink(documents: readonly unknown[], name: string): boolean {
  return (
    listAt(mainDocument(documents), 'machine.network.interfaces').some((link) => textAt(link, 'interface') === name) ||
    documentsOfKind(documents, 'WireguardConfig').some((link) => textAt(link, 'name') === name)
  );
}

/** The subnet lists that would let etcd or the kubelet pick the node's other address. */
export function subnetsAdmitting(documents: readonly unknown[], address: string): string[] {
  return ['cluster.etcd.advertisedSubnets', 'machine.kubelet.nodeIP.validSubnets'].filter((path) => {
    const entries = listAt(mainDocument(documents), path).map(String);
    const excluded = entries.filter((entry) => entry.startsWith('!')).map((entry) => entry.slice(1));
    const admits = (list: string[]): boolean => rangesIn(list).some((range) => contains(range, address));
    return admits(entries) && !admits(excluded);
  });
}
