import { z } from 'zod';

const ipv4 = z.ipv4();
/** Past any address in any form. The patterns below take quadratic time on longer text. */
const LONGEST = 300;
const IPV6_GROUP = /^[0-9a-f]{1,4}$/;

function groupsOf(part: string): number[] | undefined {
  const words = part === '' ? [] : part.split(':');
  return words.every((word) => IPV6_GROUP.test(word)) ? words.map((word) => Number.parseInt(word, 16)) : undefined;
}

function ipv6Groups(text: string): number[] | undefined {
  const hexOnly = text.replace(/(?<=:)\d+\.\d+\.\d+\.\d+$/, (dotted) => {
    if (!ipv4.safeParse(dotted).success) return dotted;
    const [a = 0, b = 0, c = 0, d = 0] = dotted.split('.').map(Number);
    return `${(a * 256 + b).toString(16)}:${(c * 256 + d).toString(16)}`;
  });
  const halves = hexOnly.split('::').map(groupsOf);
  const [head, tail] = halves;
  if (halves.length === 1) return head?.length === 8 ? head : undefined;
  if (halves.length > 2 || !head || !tail || head.length + tail.length > 7) return undefined;
  return [...head, ...Array.from({ length: 8 - head.length - tail.length }, () => 0), ...tail];
}

function shortIpv6(groups: number[]): string {
  const full = `:${groups.map((group) => group.toString(16)).join(':')}:`;
  const longest = (full.match(/:(0:){2,}/g) ?? []).reduce((a, b) => (b.length > a.length ? b : a), '');
  return (longest ? full.replace(longest, '::') : full).replace(/^:(?!:)|(?<!:):$/g, '');
}

/** One spelling for each IP address (RFC 5952 for IPv6), so that addresses compare as text. Undefined for other text. */
export function canonicalAddress(text: string): string | undefined {
  if (text.length > LONGEST) return undefined;
  const bare = text
    .trim()
    .toLowerCase()
    .replace(/^\[(.*:.*)\]$/, '$1');
  if (ipv4.safeParse(bare).success) return bare;
  const groups = ipv6Groups(bare);
  if (!groups) return undefined;
  const [high = 0, low = 0] = groups.slice(6);
  const mapped = groups.slice(0, 6).join() === '0,0,0,0,0,65535';
  return mapped ? [high >> 8, high & 255, low >> 8, low & 255].join('.') : shortIpv6(groups);
}

export function hostAndPort(address: string, port: number): string {
  return address.includes(':') ? `[${address}]:${port}` : `${address}:${port}`;
}

/** The address in a URL, a `host:port` or a CIDR. */
export function addressWithin(text: string): string | undefined {
  if (text.length > LONGEST) return undefined;
  const host = text
    .trim()
    .replace(/^[a-z][a-z0-9+.-]*:\/\//i, '')
    .replace(/\/.*$/, '');
  return canonicalAddress(host) ?? canonicalAddress(host.replace(/:\d+$/, ''));
}

export const addressSchema = z.string().transform((text, context) => {
  const address = canonicalAddress(text);
  if (address && address !== '0.0.0.0' && address !== '::') return address;
  const meant = address ? undefined : addressWithin(text);
  context.addIssue({
    code: 'custom',
    message: meant
      ? `must be the bare IP address: write "${meant}"`
      : "must be the machine's own IP address, such as 192.0.2.11, and not a name or a URL",
  });
  return z.NEVER;
});
