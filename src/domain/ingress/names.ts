import { canonicalAddress, hostAndPort } from '../address.js';

export interface Listen {
  /** Empty for every interface. */
  address: string;
  port: number;
}

export function isWildcard(host: string): boolean {
  return host.includes('*');
}

/** Whether a pattern matches a host other than itself. As in Caddy and in certificates, `*` stands for one label. */
export function covers(pattern: string, host: string): boolean {
  if (pattern === host || !isWildcard(pattern)) return false;
  const [wanted, labels] = [pattern.split('.'), host.split('.')];
  return wanted.length === labels.length && wanted.every((label, index) => label === '*' || label === labels[index]);
}

/** Takes `:443`, `443`, `192.0.2.1:443` and `[2001:db8::1]:443`. */
export function parseListen(text: string): Listen | undefined {
  const [, host = '', digits] = /^(?:(\[.*\]|[^:]*):)?(\d{1,5})$/.exec(text) ?? [];
  const address = host === '' ? '' : canonicalAddress(host);
  const port = Number(digits);
  return address !== undefined && port >= 1 && port <= 65_535 ? { address, port } : undefined;
}

export function formatListen({ address, port }: Listen): string {
  return hostAndPort(address, port);
}

export function portOf(listen: string): number {
  return Number(listen.slice(listen.lastIndexOf(':') + 1));
}
