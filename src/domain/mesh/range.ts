// Address arithmetic for IPv4 and IPv6 ranges.
import { canonicalAddress } from '../address.js';

export interface Range {
  bits: 32 | 128;
  prefixLength: number;
  first: bigint;
  last: bigint;
}

function bitsOf(address: string): 32 | 128 {
  return address.includes(':') ? 128 : 32;
}

function numberOf(canonical: string): bigint {
  if (bitsOf(canonical) === 32) return canonical.split('.').reduce((sum, part) => sum * 256n + BigInt(part), 0n);
  const [head = [], tail = []] = canonical.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array.from({ length: 8 - head.length - tail.length }, () => '0'), ...tail];
  return BigInt(`0x${groups.map((group) => group.padStart(4, '0')).join('')}`);
}

function addressOf(value: bigint, bits: 32 | 128): string {
  if (bits === 32) return [24n, 16n, 8n, 0n].map((shift) => (value >> shift) & 255n).join('.');
  const long = value
    .toString(16)
    .padStart(32, '0')
    .replace(/(.{4})(?!$)/g, '$1:');
  return canonicalAddress(long) ?? long;
}

/** The range that holds `address/length`. Undefined for other text. */
export function parseRange(text: string): Range | undefined {
  const [, host = '', length] = /^(.+)\/\s*(\d{1,3})$/.exec(text.trim()) ?? [];
  const address = canonicalAddress(host);
  if (!address || Number(length) > bitsOf(address)) return undefined;
  const bits = bitsOf(address);
  const hostMask = (1n << BigInt(bits - Number(length))) - 1n;
  const first = numberOf(address) & ~hostMask;
  return { bits, prefixLength: Number(length), first, last: first | hostMask };
}

/** For text that a schema has already accepted. */
export function rangeOf(cidr: string): Range {
  const range = parseRange(cidr);
  if (!range) throw new Error('A checked range does not parse.');
  return range;
}

export function formatRange(range: Range): string {
  return `${addressOf(range.first, range.bits)}/${range.prefixLength}`;
}

/** The range that holds one address and no other. */
export function hostRange(address: string): string {
  return `${address}/${bitsOf(address)}`;
}

export function overlaps(a: Range, b: Range): boolean {
  return a.bits === b.bits && a.first <= b.last && b.first <= a.last;
}

export function contains(range: Range, address: string): boolean {
  return overlaps(range, rangeOf(hostRange(address)));
}

/** The network's own address is no host's, nor is IPv4's broadcast address. */
function hostsOf(range: Range): Range {
  return { ...range, first: range.first + 1n, last: range.bits === 32 ? range.last - 1n : range.last };
}

export function hostCount(range: Range): number {
  const { first, last } = hostsOf(range);
  return Math.max(0, Number(last - first + 1n));
}

export function isHostOf(range: Range, address: string): boolean {
  return contains(hostsOf(range), address);
}

export function* hostAddresses(range: Range): Generator<string, undefined> {
  const { first, last } = hostsOf(range);
  for (let value = first; value <= last; value++) yield addressOf(value, range.bits);
}
