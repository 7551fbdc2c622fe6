// One gRPC call: framing, forwarding, roles, the journal and intercepts.
import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { setTimeout as delay } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import type { Fields } from '../data.js';
import { sha256 } from '../digest.js';
import type { Verdict } from '../intercepts.js';
import type { Machine } from '../machine.js';
import { decode, encode } from './messages.js';
import type { Method } from './method.js';
import { METHODS } from './methods.js';
import { isSelf, reach, TALOS_PORT } from './routing.js';
import { CODES, Status } from './status.js';
import { drained, framed, uploaded } from './streams.js';

const HANDSHAKE_TIMEOUT_MS = 20_000;

/** Thrown when the caller is to get no answer at all. */
class Unanswered extends Error {}

interface Exchange {
  stream: ServerHttp2Stream;
  method: Method;
  request: Fields;
  requestBytes: Buffer;
  address: string;
  /** The target as the caller named it, where each reply is labelled with that. */
  label?: string;
  insecure: boolean;
  roles: string[];
  sleep: (ms: number) => Promise<void>;
}

function rolesOf(socket: TLSSocket): string[] {
  return [socket.getPeerCertificate().subject?.O ?? []].flat();
}

/** Roles are read once for a connection, which can carry many calls. */
const sessionRoles = new WeakMap<object, string[]>();

function writeFrames(stream: ServerHttp2Stream, frames: Buffer): void {
  if (stream.destroyed || stream.closed) return;
  if (!stream.headersSent)
    stream.respond({ ':status': 200, 'content-type': 'application/grpc' }, { waitForTrailers: true });
  stream.write(frames);
}

function write(stream: ServerHttp2Stream, message: Buffer): void {
  const header = Buffer.alloc(5);
  header.writeUInt32BE(message.length, 1);
  writeFrames(stream, Buffer.concat([header, message]));
}

function finish(stream: ServerHttp2Stream, status?: Status): void {
  if (stream.destroyed || stream.closed) return;
  const trailers = {
    'grpc-status': status ? CODES[status.code] : 0,
    'grpc-message': (status?.message ?? '').replace(/[^ -$&-~]|^ | $/gu, encodeURIComponent),
  };
  if (!stream.headersSent) {
    return stream.respond({ ':status': 200, 'content-type': 'application/grpc', ...trailers }, { endStream: true });
  }
  stream.once('wantTrailers', () => stream.sendTrailers(trailers));
  stream.end();
}

function refusal({ method, insecure, roles }: Exchange, machine: Machine): Status | undefined {
  if (insecure !== (machine.phase === 'maintenance') || machine.apid.mode === 'closed') {
    return new Status('Unavailable', 'error reading from server: EOF');
  }
  if ((method.since ?? '1.12') > machine.version) return new Status('Unimplemented', 'unknown service');
  if (insecure ? method.inMaintenance?.(machine) : roles.some((role) => method.roles.includes(role))) return undefined;
  if (!insecure || machine.version !== '1.12') return new Status('PermissionDenied', 'not authorized');
  const guarded = method.name === 'Version' || method.name === 'Reset';
  return new Status(
    'Unimplemented',
    guarded ? 'API is not implemented in maintenance mode' : `method ${method.name} not implemented`,
  );
}

async function callMachine(exchange: Exchange, machine: Machine, send: (reply: Fields) => void): Promise<void> {
  const { stream, method, request, address, insecure, roles } = exchange;
  const { journal, intercepts } = machine.world;
  const call = journal.addCall({
    api: 'talos',
    machine: machine.id,
    address,
    method: method.name,
    request: sha256(exchange.requestBytes),
    insecure,
    changing: false,
    ...method.describe?.(request),
  });
  const hooks = intercepts.select(call);
  const obey = (verdict: Verdict): void => {
    if (!verdict) return;
    if (typeof verdict === 'object') throw new Status(verdict.code ?? 'Unknown', verdict.message);
    call.outcome = verdict === 'hang' ? 'hung' : 'dropped';
    if (verdict === 'drop') machine.apid.drop(stream);
    throw new Unanswered();
  };
  const { bootId } = machine;
  const waiting = async (wait: Promise<void>): Promise<void> => {
    await wait;
    if (machine.bootId !== bootId || machine.apid.mode === 'closed')
      throw new Status('Unavailable', 'error reading from server: EOF');
  };
  const sleep = (ms: number): Promise<void> => waiting(exchange.sleep(ms));
  const sendBytes = (bytes: Buffer, size: number): Promise<void> => {
    writeFrames(stream, framed(bytes, size, exchange.label));
    return waiting(drained(stream));
  };
  try {
    obey(machine.faults.silent ? 'hang' : await hooks('before'));
    const refused = refusal(exchange, machine);
    if (refused) throw refused;
    await method.handle({ machine, request, roles, call, send, sendBytes, upload: uploaded(stream), sleep });
    call.accepted = true;
    obey(await hooks('after'));
    call.outcome = 'OK';
  } catch (error) {
    if (error instanceof Unanswered) throw error;
    const status = Status.from(error);
    call.outcome = status.code;
    call.error = status.message;
    throw status;
  }
}

async function forward(
  exchange: Exchange,
  from: Machine,
  target: string,
  send: (reply: Fields) => void,
): Promise<void> {
  const reached = reach(from, target);
  if (!(reached instanceof Status)) return callMachine(exchange, reached, send);
  if (from.world.talosPorts.ownerAt(target, TALOS_PORT)?.faults.silent) await exchange.sleep(HANDSHAKE_TIMEOUT_MS);
  throw reached;
}

async function route(exchange: Exchange, machine: Machine, headers: IncomingHttpHeaders): Promise<void> {
  const { stream, method, insecure } = exchange;
  const named = (key: string): string[] =>
    insecure
      ? []
      : String(headers[key] ?? '')
          .split(/,\s*/)
          .filter(Boolean);
  const [nodes, [node]] = [named('nodes'), named('node')];
  const messages: Buffer[] = [];
  const send = (reply: Fields): void => {
    const message = encode(method.reply, reply);
    if (method.shape === 'stream') write(stream, message);
    else messages.push(message);
  };
  const targets = node === undefined ? nodes : [node];
  if (targets.length === 0 || !machine.config?.controlPlane) {
    if (targets.length > 1 || targets.some((target) => !isSelf(machine, target))) {
      throw new Status('PermissionDenied', 'no request forwarding');
    }
    await callMachine(exchange, machine, send);
  } else if (node !== undefined) {
    await forward(exchange, machine, node, send);
  } else if (method.shape === 'resource') {
    if (nodes.length > 1) throw new Status('InvalidArgument', 'one-2-many proxying is not supported for COSI methods');
    await forward(exchange, machine, nodes[0] ?? '', send);
  } else {
    await Promise.all(
      nodes.map(async (hostname) => {
        const replies: Fields[] = [];
        const label = (reply: Fields): void => send({ ...reply, metadata: { hostname } });
        try {
          await forward(
            { ...exchange, label: hostname },
            machine,
            hostname,
            method.shape === 'stream' ? label : (reply) => replies.push(reply),
          );
          replies.forEach(label);
        } catch (error) {
          if (!(error instanceof Status)) throw error;
          const status = { code: CODES[error.code], message: error.message };
          send({ metadata: { hostname, error: error.toString(), status } });
        }
      }),
    );
  }
  if (method.shape === 'enveloped') write(stream, encode('Envelope', { messages }));
  else for (const message of messages) write(stream, message);
}

export function dispatch(
  machine: Machine,
  insecure: boolean,
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
): void {
  stream.on('error', () => stream.destroy());
  const { session } = stream;
  if (!session) return;
  const socket = session.socket as TLSSocket;
  const roles = sessionRoles.get(session) ?? (insecure ? ['os:reader'] : rolesOf(socket));
  sessionRoles.set(session, roles);
  const address = socket.localAddress ?? '';
  const sleep = async (ms: number): Promise<void> => {
    if (!stream.closed) await delay(ms, undefined, { ref: false });
    if (stream.closed) throw new Status('Canceled', 'context canceled');
  };
  const path = String(headers[':path']);
  const method = METHODS[path];
  const chunks: Buffer[] = [];
  const answer = async (): Promise<void> => {
    if (!method) {
      const name = path.split('/').at(-1) ?? '';
      const call = machine.world.journal.addCall({
        api: 'talos',
        machine: machine.id,
        address,
        method: name,
        insecure,
        changing: false,
      });
      call.outcome = 'Unimplemented';
      throw new Status('Unimplemented', `method ${name} not implemented`);
    }
    const body = method.uploads ? Buffer.alloc(5) : Buffer.concat(chunks);
    // A caller that dies in the middle of its request has asked for nothing.
    if (body.length < 5 || body.readUInt32BE(1) !== body.length - 5) throw new Status('Internal', 'unexpected EOF');
    const requestBytes = body.subarray(5);
    const request = decode(method.request, requestBytes);
    await route({ stream, method, request, requestBytes, address, insecure, roles, sleep }, machine, headers);
  };
  const begin = (): void =>
    void answer().then(
      () => finish(stream),
      (error: unknown) => error instanceof Unanswered || finish(stream, Status.from(error)),
    );
  if (method?.uploads) begin();
  else stream.on('data', (chunk: Buffer) => chunks.push(chunk)).once('end', begin);
}
