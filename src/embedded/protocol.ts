// A command holds the embedded server through a connection to its host. The kernel closes the connection however the
// command ends, so the host always knows when the last one has gone. Each message is one line of JSON.
import { once } from 'node:events';
import { openSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { errorCode } from '../adapters/error-code.js';
import type { Environment } from '../adapters/home.js';
import type { Problem } from '../domain/problems.js';

export interface ServerRequest {
  /** The path of the program. */
  temporal: string;
  scratch?: string | undefined;
}

export interface WorkerRequest {
  env: Environment;
  talosctl: string;
}

/** A host may outlast an upgrade of the package. Raise this when a call changes its meaning. */
export const PROTOCOL = 2;

export interface Calls {
  server(request: ServerRequest): { address: string; uiUrl: string; protocol?: number };
  /** The identity of the worker that polls a task queue, if one does. */
  worker(queue: string): string | undefined;
  /** Names every task queue that this command needs. A queue has a worker for as long as some command needs it. */
  poll(request: WorkerRequest & { queues: string[] }): void;
}

export type Request = { [Name in keyof Calls]: { call: Name; input: Parameters<Calls[Name]>[0] } }[keyof Calls];
export type Reply = { value?: unknown } | { problems: Problem[] } | { failure: string };

const SOCKET_NAME = 'host.sock';
const LONGEST_SOCKET_PATH = 100;

/** A socket's path is short, so a deep folder is named through a descriptor, which stays open. */
export function socketPath(folder: string): string {
  const path = join(folder, SOCKET_NAME);
  if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH) return path;
  if (process.platform === 'linux') return `/proc/self/fd/${openSync(folder, 'r')}/${SOCKET_NAME}`;
  throw Object.assign(new Error('The path is too long for a socket.'), { code: 'ENAMETOOLONG' });
}

/** Undefined where no host is listening. */
export async function dial(path: string): Promise<Socket | undefined> {
  const socket = connect(path);
  try {
    await once(socket, 'connect');
    return socket.on('error', () => {});
  } catch (error) {
    if (['ENOENT', 'ECONNREFUSED', 'ECONNRESET'].includes(errorCode(error) ?? '')) return undefined;
    throw error;
  }
}

export function send(socket: Socket, message: Request | Reply): void {
  socket.write(`${JSON.stringify(message)}\n`);
}

export function onMessage<Message>(socket: Socket, take: (message: Message) => void): void {
  let rest = '';
  socket.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) take(JSON.parse(line) as Message);
  });
}
