import { distance } from 'fastest-levenshtein';

/** `control-plane`, `Control Plane` and `controlplane` are one word. */
export function squashed(text: string): string {
  return text.toLowerCase().replace(/[\s_-]/g, '');
}

/** What other Talos tools call the same thing. */
const SYNONYMS = new Map([
  ['clustername', 'cluster'],
  ['clusterendpoint', 'endpoint'],
  ['hostname', 'name'],
  ['host', 'name'],
  ['ip', 'address'],
  ['ipaddress', 'address'],
  ['k8sversion', 'kubernetesVersion'],
  ['master', 'controlplane'],
  ['cp', 'controlplane'],
  ['disk', 'installDisk'],
  ['diskselector', 'installDiskSelector'],
  ['image', 'installImage'],
]);

export function nearest(text: string, options: readonly string[]): string | undefined {
  const word = squashed(text).slice(0, 100);
  const synonym = SYNONYMS.get(word);
  if (synonym !== undefined && options.includes(synonym)) return synonym;
  const [best] = options
    .map((option) => ({ option, apart: distance(word, squashed(option)) }))
    .toSorted((a, b) => a.apart - b.apart);
  return best && best.apart <= Math.max(2, best.option.length / 3) && best.apart < word.length
    ? best.option
    : undefined;
}
