import { lookup } from 'node:dns/promises';
import { addressWithin, canonicalAddress } from '../domain/address.js';
import type { ResolvedEndpoint } from '../domain/endpoint.js';

/** A name is resolved as the service's host resolves it. */
export async function resolveEndpoint(url: string): Promise<ResolvedEndpoint> {
  const literal = addressWithin(url);
  if (literal) return { url, addresses: [literal] };
  const found = URL.canParse(url) ? await lookup(new URL(url).hostname, { all: true }).catch(() => []) : [];
  return { url, addresses: found.flatMap(({ address }) => canonicalAddress(address) ?? []) };
}
