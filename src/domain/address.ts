import ipaddr from 'ipaddr.js';
import { z } from 'zod';

/** ipaddr.js alone also takes zones, and reads 010.1.1.1 as 8.1.1.1. */
const strictAddress = z.union([z.ipv4(), z.ipv6()]);
/** Past any address in any form. The patterns below take quadratic time on longer text. */
const LONGEST = 300;
/** One spelling for each IP address (RFC 5952 for IPv6), so that addresses compare as text. Undefined for other text. */
export function canonicalAddress(text: string): string | undefined {
  if (text.length > LONGEST) return undefined;
  const bare = text
    .trim()
    .toLowerCase()
    .replace(/^\[(.*:.*)\]$/, '$1');
  return strictAddress.safeParse(bare).success && ipaddr.isValid(bare) ? ipaddr.process(bare).toString() : undefined;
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
