import { once } from 'node:events';
import type { AddressInfo, Server, Socket } from 'node:net';
import { afterEach } from '@jest/globals';

/** Call it at the top of a test file. What it returns serves on a loopback port until the test ends. */
export function localServers(): (server: Server) => Promise<string> {
  const closers: (() => void)[] = [];
  afterEach(() => closers.splice(0).forEach((close) => close()));
  return async (server) => {
    server.on('connection', (socket: Socket) => closers.push(() => socket.destroy()));
    closers.push(() => server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `127.0.0.1:${(server.address() as AddressInfo).port}`;
  };
}
