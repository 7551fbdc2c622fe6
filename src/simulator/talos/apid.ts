import { createHash } from 'node:crypto';
import {
  createSecureServer,
  type Http2SecureServer,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import type { Socket } from 'node:net';
import type { Machine } from '../machine.js';
import { bare, isLoopback } from '../network.js';
import { issue, standardKey } from '../pki.js';
import { dispatch } from './dispatch.js';
import { alertOnRefusal } from './refusal-alert.js';
import { TALOS_PORT } from './routing.js';

const MAINTENANCE_NAME = 'maintenance-service.talos.dev';

/** A machine's port 50000: whether it listens, where, and with which certificate. */
export class Apid {
  mode: 'closed' | 'maintenance' | 'secure' = 'closed';
  private identity = '';
  /** Made at the first connection, since many boots get none. */
  private tls: { server: Http2SecureServer; fingerprint: string } | undefined;
  private readonly claims = new Map<string, () => void>();
  private readonly sockets = new Set<Socket>();
  private readonly ignored = new Set<Socket>();
  private readonly sessions = new Set<ServerHttp2Session>();

  constructor(private readonly machine: Machine) {}

  get fingerprint(): string {
    if (this.mode === 'closed') throw new Error(`${this.machine.id} has no API now.`);
    return this.serve().fingerprint;
  }

  update(): void {
    const { machine } = this;
    const { phase, signer, world } = machine;
    const early = phase === 'installing' && machine.version !== '1.12';
    const mode = phase === 'maintenance' ? phase : signer && (phase === 'booted' || early) ? 'secure' : 'closed';
    const held =
      phase === 'off' || phase === 'rebooting'
        ? []
        : machine.cards.flatMap((card) => (card.carrier ? card.prefixes.map(bare) : []));
    for (const address of held) world.addressOwners.set(address, machine);
    const wanted = mode === 'closed' ? [] : held.filter(isLoopback);
    const identity = [mode, machine.bootId, ...this.names(), ...(signer?.accepted ?? [])].join();
    if (identity !== this.identity) this.tls = undefined;
    if (mode !== this.mode) for (const session of this.sessions) session.close();
    this.identity = identity;
    this.mode = mode;
    for (const [address, release] of this.claims) {
      if (wanted.includes(address)) continue;
      release();
      this.claims.delete(address);
    }
    for (const address of wanted.filter((one) => !this.claims.has(one))) {
      const accept = (socket: Socket): void => this.accept(socket);
      this.claims.set(address, world.talosPorts.claim(address, TALOS_PORT, { owner: machine, accept }));
    }
  }

  /** Talos makes a new key at half the certificate's life, and when its clock is set. */
  renew(): void {
    this.tls = undefined;
  }

  /** Ends every connection, or those that a silent machine left unanswered. */
  cut(which: 'all' | 'ignored'): void {
    for (const socket of which === 'all' ? this.sockets : this.ignored) socket.destroy();
  }

  /** Cuts the connection of a call, with no word of goodbye. */
  drop(stream: ServerHttp2Stream): void {
    const socket = this.socketFrom(stream.session?.socket.remotePort);
    if (socket) socket.destroy();
    else stream.session?.destroy();
  }

  /** Keeps a connection open, unanswered, until the machine speaks again. */
  private ignore(socket: Socket): void {
    this.ignored.add(socket);
    socket.once('close', () => this.ignored.delete(socket));
  }

  private socketFrom(port: number | undefined): Socket | undefined {
    return [...this.sockets].find((socket) => socket.remotePort === port);
  }

  private names(): string[] {
    const { addresses, hostname, config } = this.machine;
    return [...new Set([...addresses, hostname, ...(config?.vips ?? []), ...(config?.certSANs ?? [])])];
  }

  private accept(socket: Socket): void {
    const { connections } = this.machine.world.journal;
    connections.set(this.machine.id, (connections.get(this.machine.id) ?? 0) + 1);
    this.sockets.add(socket);
    socket.once('close', () => this.sockets.delete(socket));
    if (this.machine.faults.silent) this.ignore(socket.resume());
    else this.serve().server.emit('connection', socket);
  }

  private serve(): { server: Http2SecureServer; fingerprint: string } {
    if (this.tls) return this.tls;
    const { machine } = this;
    const { config, signer } = machine;
    const secure = this.mode === 'secure' && config && signer;
    const { crt, key, fingerprint } = secure
      ? issue(signer, { usage: 'server', commonName: machine.hostname, names: this.names() })
      : issue(issue('ed25519', { usage: 'authority' }), {
          usage: 'server',
          commonName: MAINTENANCE_NAME,
          names: [MAINTENANCE_NAME, ...machine.addresses],
          // The key is new at each new name or address, but the authority only at each boot.
          authorityKeyId: createHash('sha1').update(machine.bootId).digest(),
        });
    const server = createSecureServer({
      cert: crt,
      key: standardKey(key),
      minVersion: 'TLSv1.3',
      // An empty list spares OpenSSL the system's roots.
      ca: secure ? signer.accepted : [],
      requestCert: !!secure,
      rejectUnauthorized: !!secure,
    });
    if (secure) alertOnRefusal(server, signer.accepted, (port) => this.socketFrom(port));
    server.on('session', (session) => {
      this.sessions.add(session);
      session.once('close', () => this.sessions.delete(session));
    });
    server.on('stream', (stream, headers) => dispatch(machine, !secure, stream, headers));
    this.tls = { server, fingerprint };
    return this.tls;
  }
}
