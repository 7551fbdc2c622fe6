// Configs that differ only in values of a kind that Talos takes whatever they are get one verdict from talosctl, which
// costs far more to start than to validate.
import { isIPv4 } from 'node:net';
import { sha256 } from '../adapters/digest.js';
import { isMap } from '../domain/config/tree.js';

const isName = (text: string): boolean => /^[a-z][a-z\d-]{0,61}(\.[a-z\d-]{1,62}){0,3}$/.test(text);

function isPrefix(text: string): boolean {
  const [, address = ''] = /^([1-9][\d.]+)\/([89]|[12]\d|3[0-2])$/.exec(text) ?? [];
  return isIPv4(address);
}

/** By field. Talos checks each of these by itself, and asks less of it than this does. */
const ALWAYS_TAKEN = new Map<string, (text: string) => boolean>([
  ['hostname', isName],
  ['certSANs', (text) => isName(text) || isIPv4(text)],
  ['address', isPrefix],
  ['addresses', isPrefix],
  ['validSubnets', isPrefix],
  ['advertisedSubnets', isPrefix],
  ['hardwareAddr', (text) => /^([\da-f]{2}:){5}[\da-f]{2}$/.test(text)],
  ['nodeLabels', (text) => /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i.test(text)],
]);

function blanked(value: unknown, field: string): unknown {
  if (typeof value === 'string') return ALWAYS_TAKEN.get(field)?.(value) ? ['taken'] : ['text', value];
  if (Array.isArray(value)) return ['list', value.map((it) => blanked(it, field))];
  if (!isMap(value)) return value;
  return ['map', Object.entries(value).map(([key, it]) => [key, blanked(it, field === 'nodeLabels' ? field : key)])];
}

/** Equal for two configs that talosctl has rendered only where it is sure to judge them alike. */
export function formOf(documents: readonly unknown[]): string {
  return sha256(JSON.stringify(blanked(documents, '')));
}
