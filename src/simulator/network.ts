import { createServer, isIP, type Server, type Socket } from 'node:net';
import ipaddr from 'ipaddr.js';

/** An address in its short form, without a prefix length or brackets. Anything else stays as it is. */
export function bare(address: string): string {
  const host = address.replace(/\/\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  return isIP(host) === 6 ? ipaddr.parse(host).toString() : host;
}

export function isLoopback(address: string): boolean {
  return isIP(address) !== 0 && ipaddr.parse(address).range() === 'loopback';
}

export function hostPort(address: string, port: number): string {
  return isIP(address) === 6 ? `[${address}]:${port}` : `${address}:${port}`;
}

/** Talos's order: IPv4 first, then by value. */
export function sortAddresses(addresses: string[]): string[] {
  const bytes = (address: string): Buffer => Buffer.from(ipaddr.parse(address).toByteArray());
  return addresses.toSorted((a, b) => isIP(a) - isIP(b) || Buffer.compare(bytes(a), bytes(b)));
}

/** Applies subnets in order, where a leading `!` takes addresses out again. */
export function inSubnets(addresses: string[], subnets: string[]): string[] {
  let chosen = subnets.every((subnet) => subnet.startsWith('!')) ? addresses : [];
  for (const subnet of subnets) {
    const cidr = subnet.replace(/^!/, '');
    const range = ipaddr.parseCIDR(cidr.includes('/') ? cidr : `${cidr}/${isIP(cidr) === 6 ? 128 : 32}`);
    const inside = addresses.filter((one) => isIP(one) === isIP(bare(cidr)) && ipaddr.parse(one).match(range));
    chosen = subnet.startsWith('!') ? chosen.filter((one) => !inside.includes(one)) : [...chosen, ...inside];
  }
  return [...new Set(chosen)];
}

export interface Listener<Owner> {
  owner: Owner;
  accept(socket: Socket): void;
}

/** Listening ports. Where several owners claim one, as in an address conflict, the latest answers. */
export class Ports<Owner> {
  private readonly open = new Map<string, { server: Server; listeners: Listener<Owner>[] }>();
  private readonly opening = new Set<Promise<void>>();

  constructor(private readonly onError: (error: Error) => void) {}

  /** Returns the way to give the port up. */
  claim(address: string, port: number, listener: Listener<Owner>): () => void {
    if (!isLoopback(address)) throw new Error(`The simulator listens on loopback only, and ${address} is not.`);
    const key = hostPort(address, port);
    const entry = this.open.get(key) ?? this.listen(address, port);
    this.open.set(key, entry);
    entry.listeners.push(listener);
    return () => {
      entry.listeners = entry.listeners.filter((other) => other !== listener);
      if (entry.listeners.length > 0) return;
      this.open.delete(key);
      entry.server.close();
    };
  }

  ownerAt(address: string, port: number): Owner | undefined {
    return this.open.get(hostPort(address, port))?.listeners.at(-1)?.owner;
  }

  async settled(): Promise<void> {
    await Promise.all(this.opening);
  }

  private listen(host: string, port: number): { server: Server; listeners: Listener<Owner>[] } {
    const server = createServer({ noDelay: true, pauseOnConnect: true });
    const entry = { server, listeners: [] as Listener<Owner>[] };
    server.on('connection', (socket) => {
      socket.on('error', () => socket.destroy());
      const listener = entry.listeners.at(-1);
      if (listener) listener.accept(socket);
      else socket.destroy();
    });
    server.on('error', this.onError);
    const opened = new Promise<void>((resolve) => {
      for (const event of ['listening', 'error', 'close']) server.once(event, () => resolve());
    }).then(() => void this.opening.delete(opened));
    this.opening.add(opened);
    server.once('listening', () => entry.listeners.length === 0 && server.close());
    server.listen({ host, port, exclusive: true });
    return entry;
  }
}
