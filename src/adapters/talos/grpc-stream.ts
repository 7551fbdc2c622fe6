// One gRPC call on a connection of its own, for calls that stream or change something. It never waits in a queue.
import { type ClientHttp2Session, type ClientHttp2Stream, connect, type IncomingHttpHeaders } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import { hostAndPort } from '../../domain/address.js';
import { openConnection, TALOS_PORT } from './connect.js';
import { fault } from './faults.js';
import { frame, FRAME_HEADER, type GrpcStatus, requestHeaders, statusOf } from './grpc.js';
import type { Answer, Fault, Target } from './port.js';

/** How much a node may send ahead of the reader. HTTP/2's default of 64 KiB gives 1 MB/s over 60 ms. */
const WINDOW_BYTES = 8 * 1024 * 1024;
const MAX_MESSAGE_BYTES = 4 * 1024 * 1024;

/** What the target's time limit covers. `each-wait` does not count the time that the caller takes between two. */
export type TimeLimit = 'whole-call' | 'each-wait';

export class GrpcStream {
  readonly #target: Target;
  readonly #deadline: number | undefined;
  readonly #socket: TLSSocket;
  readonly #session: ClientHttp2Session;
  readonly #stream: ClientHttp2Stream;
  readonly #interrupt = (): void => this.#fail(fault('interrupted'));
  #status: IncomingHttpHeaders = {};
  #fault: Fault | undefined;
  #wake: () => void = () => {};

  private constructor(target: Target, path: string, socket: TLSSocket, deadline: number | undefined) {
    this.#target = target;
    this.#deadline = deadline;
    this.#socket = socket;
    this.#session = connect(`https://${hostAndPort(target.address, TALOS_PORT)}`, {
      createConnection: () => socket,
      settings: { initialWindowSize: WINDOW_BYTES },
    });
    this.#session.on('error', () => {}).once('connect', () => this.#widenWindow());
    this.#stream = this.#session.request(requestHeaders(path));
    for (const event of ['response', 'trailers'])
      this.#stream.on(event, (headers: IncomingHttpHeaders) => (this.#status = headers));
    for (const event of ['response', 'readable', 'drain', 'end', 'error', 'close'])
      this.#stream.on(event, () => this.#wake());
    target.signal?.addEventListener('abort', this.#interrupt);
  }

  /** A fault here means that nothing was sent. The caller closes what it gets. */
  static async open(target: Target, path: string, limit: TimeLimit): Promise<Answer<GrpcStream>> {
    const deadline = limit === 'whole-call' ? performance.now() + target.timeoutMs : undefined;
    const socket = await openConnection(target);
    return socket.ok ? { ok: true, value: new GrpcStream(target, path, socket.value, deadline) } : socket;
  }

  /** How the call ended, once `messages` has. */
  get ending(): Answer<GrpcStatus> {
    return this.#fault ?? statusOf(this.#status);
  }

  /** Waits while the node is behind. False once the node has ended the call, or the call has failed. */
  async send(message: Uint8Array): Promise<boolean> {
    if (this.#ended) return false;
    this.#stream.write(frame(message));
    while (this.#stream.writableNeedDrain && !this.#ended) await this.#wait();
    return !this.#ended;
  }

  /** Tells the node that the request is complete. */
  finish(message?: Uint8Array): void {
    if (this.#ended) return;
    if (message) this.#stream.end(frame(message));
    else this.#stream.end();
  }

  /** The node's messages, as many at a time as have arrived. The node waits while they are not taken. */
  async *messages(): AsyncGenerator<Buffer[]> {
    let rest: Buffer = Buffer.alloc(0);
    while (!this.#fault) {
      const chunk = this.#stream.read() as Buffer | null;
      if (chunk) {
        const messages: Buffer[] = [];
        rest = this.#split(rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk, messages);
        yield messages;
      } else if (this.#stream.readableEnded || this.#stream.destroyed) {
        if (rest.length > 0 || !this.#stream.readableEnded) this.#fail(fault('dropped'));
        break;
      } else await this.#wait();
    }
    this.#target.signal?.throwIfAborted();
  }

  /** The socket goes first: closing the stream would end it politely, and a cut upload would look complete. */
  close(): void {
    this.#target.signal?.removeEventListener('abort', this.#interrupt);
    this.#socket.destroy();
    this.#session.destroy();
  }

  get #ended(): boolean {
    return this.#fault !== undefined || this.#stream.closed || this.#stream.destroyed || 'grpc-status' in this.#status;
  }

  #widenWindow(): void {
    if (!this.#session.destroyed) this.#session.setLocalWindowSize(WINDOW_BYTES);
  }

  /** Returns what is left of a message that has not arrived whole. */
  #split(bytes: Buffer, messages: Buffer[]): Buffer {
    let at = 0;
    while (at + FRAME_HEADER <= bytes.length) {
      const length = bytes.readUInt32BE(at + 1);
      if (bytes[at] !== 0 || length > MAX_MESSAGE_BYTES) this.#fail(fault('unreadable'));
      if (this.#fault || at + FRAME_HEADER + length > bytes.length) break;
      at += FRAME_HEADER + length;
      messages.push(bytes.subarray(at - length, at));
    }
    return bytes.subarray(at);
  }

  #fail(why: Fault): void {
    this.#fault ??= why;
    this.close();
    this.#wake();
  }

  async #wait(): Promise<void> {
    const ms = this.#deadline === undefined ? this.#target.timeoutMs : this.#deadline - performance.now();
    const timer = setTimeout(() => this.#fail(fault('silent')), Math.max(0, ms));
    await new Promise<void>((resolve) => (this.#wake = resolve));
    clearTimeout(timer);
  }
}
