import { canonicalAddress, hostAndPort } from '../address.js';

export interface Endpoint {
  address: string;
  port: number | undefined;
}

/** Takes `v4`, `v4:port`, `v6`, `[v6]` and `[v6]:port`. Talos takes no DNS name as a peer's endpoint. */
export function parseEndpoint(text: string): Endpoint | undefined {
  const [, host = text, digits] = /^(\[.*\]|[^:]*):\s*(\d{1,5})$/.exec(text.trim()) ?? [];
  const address = canonicalAddress(host);
  const port = digits === undefined ? undefined : Number(digits);
  if (!address || address === '0.0.0.0' || address === '::') return undefined;
  return port === undefined || (port >= 1 && port <= 65_535) ? { address, port } : undefined;
}

/** One spelling for each `address:port`, so that endpoints compare as text. */
export function canonicalEndpoint(text: string, defaultPort?: number): string | undefined {
  const endpoint = parseEndpoint(text);
  const port = endpoint?.port ?? defaultPort;
  return endpoint && port !== undefined ? hostAndPort(endpoint.address, port) : undefined;
}
