// Address arithmetic for IPv4 and IPv6 ranges.
import ipaddr from 'ipaddr.js';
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

function numberOf(address: string): bigint {
  return ipaddr
    .parse(address)
    .toByteArray()
    .reduce((sum, byte) => sum * 256n + BigInt(byte), 0n);
}

function addressOf(value: bigint, bits: 32 | 128): string {
  const bytes = Array.from({ length: bits / 8 }, (_, index) =>
    Number((value >> BigInt(bits - 8 * (index + 1))) & 255n),
  );
  return ipaddr.fromByteArray(bytes).toString();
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
