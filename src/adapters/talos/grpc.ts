// Calls a node's API from this process: a talosctl process costs about fifty times as much. A call names no target, so
// the node that was dialled answers for itself.
// A gRPC library hides which certificate answered and why TLS failed, and those are the evidence, so this uses HTTP/2.
import type { ClientHttp2Session, IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http2';
import { performance } from 'node:perf_hooks';
import { unescape } from 'node:querystring';
import type { TLSSocket } from 'node:tls';
import type protobuf from 'protobufjs';
import type { z } from 'zod';
import { Limiter } from '../limiter.js';
import { withConnection } from './connect.js';
import { fault, faultOfStatus, GRPC_CODES, type GrpcCode } from './faults.js';
import type { Answer, Target } from './port.js';
import { sessionOver } from './shared-connection.js';

/** How the node has ended a call. Its message can quote a config: match on it, and never show it. */
export interface GrpcStatus {
  code: GrpcCode;
  message: string;
}

export interface GrpcReply extends GrpcStatus {
  body: Buffer;
}

export type GrpcCall = (path: string, request: Uint8Array) => Promise<Answer<GrpcReply>>;

export const FRAME_HEADER = 5;
const MAX_REPLY_BYTES = 64 * 1024 * 1024;

export function frame(message: Uint8Array): Buffer {
  const header = Buffer.alloc(FRAME_HEADER);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}

/** The messages of a reply's body. Undefined for one that is cut short or unexpected. */
export function decodeMessages<T>(body: Buffer, type: protobuf.Type, shape: z.ZodType<T>): T[] | undefined {
  const messages: T[] = [];
  try {
    for (let at = 0; at < body.length;) {
      const end = at + FRAME_HEADER + body.readUInt32BE(at + 1);
      if (body[at] !== 0 || end > body.length) return undefined;
      const message = type.decode(body.subarray(at + FRAME_HEADER, end));
      messages.push(shape.parse(type.toObject(message, { defaults: true, longs: String })));
      at = end;
    }
    return messages;
  } catch {
    return undefined;
  }
}

export const machineService = (method: string): string => `/machine.MachineService/${method}`;

export function requestHeaders(path: string): OutgoingHttpHeaders {
  return { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
}

export function statusOf(headers: IncomingHttpHeaders): Answer<GrpcStatus> {
  const code = GRPC_CODES[Number(headers['grpc-status'] ?? Number.NaN)];
  const message = unescape(String(headers['grpc-message'] ?? ''));
  return code === undefined ? fault('dropped') : { ok: true, value: { code, message } };
}

function replyOf(headers: IncomingHttpHeaders, body: Buffer): Answer<GrpcReply> {
  const status = statusOf(headers);
  return status.ok ? { ok: true, value: { ...status.value, body } } : status;
}

export function callOver(session: ClientHttp2Session, path: string, request: Uint8Array): Promise<Answer<GrpcReply>> {
  return new Promise((resolve) => {
    const stream = session.request(requestHeaders(path));
    const chunks: Buffer[] = [];
    let size = 0;
    let status: IncomingHttpHeaders = {};
    stream.on('response', (headers) => (status = headers));
    stream.on('trailers', (trailers: IncomingHttpHeaders) => (status = trailers));
    stream.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > MAX_REPLY_BYTES) resolve(fault('unreadable'));
      else chunks.push(chunk);
    });
    stream.on('end', () => resolve(replyOf(status, Buffer.concat(chunks))));
    stream.on('error', () => resolve(fault('dropped'))).on('close', () => resolve(fault('dropped')));
    stream.end(frame(request));
  });
}

function measureLoad(): () => number {
  const start = performance.eventLoopUtilization();
  return () => performance.eventLoopUtilization(start).utilization;
}

/** Holds a bounded number of connections at a time. A time limit starts with the connection, not in the queue. */
export class Grpc {
  readonly #limiter = new Limiter({ busy: 32, busyMs: 500, measureLoad, total: 4000, perLane: 1000 });

  /** Calls one method of the machine service. `decode` gives undefined for a reply that it cannot read. */
  ask<T>(
    target: Target,
    method: string,
    request: Uint8Array,
    decode: (body: Buffer) => T | undefined,
  ): Promise<Answer<T>> {
    return this.session(target, async (send) => {
      const answer = await send(machineService(method), request);
      if (!answer.ok) return answer;
      const { code, message, body } = answer.value;
      if (code !== 'OK') return faultOfStatus(code, message);
      const value = decode(body);
      return value === undefined ? fault('unreadable') : { ok: true, value };
    });
  }

  /** One connection to a node, for the length of `use`. */
  session<T>(target: Target, use: (call: GrpcCall, socket: TLSSocket) => Promise<Answer<T>>): Promise<Answer<T>> {
    const over = (session: ClientHttp2Session, socket: TLSSocket): Promise<Answer<T>> =>
      use((path, request) => callOver(session, path, request), socket);
    const { connection, credentials } = target;
    return this.#limiter.run(target.lane, target.signal, () => {
      if (connection && credentials) return connection.use(target, ({ session, socket }) => over(session, socket));
      return withConnection(target, (socket) => {
        const session = sessionOver(socket, target);
        return over(session, socket).finally(() => session.destroy());
      });
    });
  }
}
