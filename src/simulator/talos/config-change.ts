import { stringify } from 'yaml';
import type { Config } from '../config.js';
import { canonical, fields, type Fields } from '../data.js';

const LIVE_MACHINE_FIELDS = [
  'ca',
  'acceptedCAs',
  'time',
  'certSANs',
  'install',
  'network',
  'sysfs',
  'sysctls',
  'logging',
  'controlPlane',
  'kubelet',
  'kernel',
  'registries',
  'pods',
  'seccompProfiles',
  'nodeLabels',
  'nodeAnnotations',
  'nodeTaints',
  'features',
];
const LIVE_FEATURES = ['kubernetesTalosAPIAccess', 'kubePrism', 'hostDNS', 'imageCache', 'nodeAddressSortAlgorithm'];
const CONTEXT_LINES = 3;

const without = (from: Fields, keys: string[]): Fields =>
  Object.fromEntries(Object.entries(from).filter(([key]) => !keys.includes(key)));

/** On Talos 1.12 and 1.13: whether anything changes besides `cluster`, extra documents and the live fields. */
export function needsReboot(live: Config, next: Config): boolean {
  const fixed = ({ main }: Config): string =>
    canonical([
      without(fields(main, 'machine'), LIVE_MACHINE_FIELDS),
      without(fields(main, 'machine.features'), LIVE_FEATURES),
    ]);
  return fixed(live) !== fixed(next);
}

/** A unified diff in one hunk. As in Talos, nothing in it is redacted. */
export function configDiff(live: Config | undefined, next: Config): string {
  const lines = (config?: Config): string[] =>
    config?.documents
      .map((document) => stringify(document, { indent: 4, lineWidth: 0 }))
      .join('---\n')
      .trimEnd()
      .split('\n') ?? [];
  const [a, b] = [lines(live), lines(next)];
  let head = 0;
  let tail = 0;
  while (head < Math.min(a.length, b.length) && a[head] === b[head]) head += 1;
  if (head === a.length && head === b.length) return '';
  while (tail < Math.min(a.length, b.length) - head && a.at(-1 - tail) === b.at(-1 - tail)) tail += 1;
  const start = Math.max(0, head - CONTEXT_LINES);
  const after = a.slice(a.length - tail).slice(0, CONTEXT_LINES);
  const range = (side: string[]): string => `${start + 1},${side.length - tail - start + after.length}`;
  return [
    '--- a',
    '+++ b',
    `@@ -${range(a)} +${range(b)} @@`,
    ...a.slice(start, head).map((line) => ` ${line}`),
    ...a.slice(head, a.length - tail).map((line) => `-${line}`),
    ...b.slice(head, b.length - tail).map((line) => `+${line}`),
    ...after.map((line) => ` ${line}`),
    '',
  ].join('\n');
}
