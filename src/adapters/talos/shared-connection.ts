import { type ClientHttp2Session, connect } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import { hostAndPort } from '../../domain/address.js';
import { openConnection, TALOS_PORT } from './connect.js';
import { fault } from './faults.js';
import type { Answer, Connection, Fault, Opened, Target } from './port.js';

export function sessionOver(socket: TLSSocket, { address }: Target): ClientHttp2Session {
  return connect(`https://${hostAndPort(address, TALOS_PORT)}`, { createConnection: () => socket }).on(
    'error',
    () => {},
  );
}

/**
 * One connection for the calls of one look at one node, since a handshake costs more than all of them. Once it has been
 * open it is never made again, so all who answer on it are one machine in one boot.
 */
export class SharedConnection implements Connection {
  #opening: Promise<Answer<Opened>> | undefined;
  #opened: Opened | undefined;
  #closed = false;

  static async during<T>(look: (connection: SharedConnection) => Promise<T>): Promise<T> {
    const connection = new SharedConnection();
    try {
      return await look(connection);
    } finally {
      connection.#close();
    }
  }

  get isOpen(): boolean {
    const session = this.#opened?.session;
    return session !== undefined && !session.closed && !session.destroyed;
  }

  /** Each use has the target's time limit, and one that runs out ends the connection. */
  async use<T>(target: Target, use: (opened: Opened) => Promise<Answer<T>>): Promise<Answer<T>> {
    const deadline = performance.now() + target.timeoutMs;
    const opened = await (this.#opening ??= this.#open(target));
    if (!opened.ok) return opened;
    target.signal?.throwIfAborted();
    if (!this.isOpen) return fault('dropped');

    let end: (why: Fault) => void = () => {};
    const ended = new Promise<Fault>((resolve) => (end = resolve));
    const interrupt = (): void => end(fault('interrupted'));
    const timer = setTimeout(() => end(fault('silent')), deadline - performance.now());
    target.signal?.addEventListener('abort', interrupt);
    void ended.then(() => this.#close());
    try {
      const answer = await Promise.race([ended, use(opened.value)]);
      target.signal?.throwIfAborted();
      return answer;
    } finally {
      clearTimeout(timer);
      target.signal?.removeEventListener('abort', interrupt);
    }
  }

  async #open(target: Target): Promise<Answer<Opened>> {
    const socket = await openConnection(target);
    if (!socket.ok) {
      this.#opening = undefined;
      return socket;
    }
    this.#opened = { socket: socket.value, session: sessionOver(socket.value, target) };
    if (this.#closed) this.#close();
    return { ok: true, value: this.#opened };
  }

  #close(): void {
    this.#closed = true;
    this.#opened?.socket.destroy();
    this.#opened?.session.destroy();
  }
}
