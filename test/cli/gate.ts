import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { afterAll } from '@jest/globals';

/** A server that is down. It keeps its port, so no other test can come to answer there. */
export interface Gate {
  address: string;
  connections: number;
  /** From now on it leads to this address. */
  openTo(address: string): void;
}

/** Call it at the top of a test file. */
export function gates(): () => Promise<Gate> {
  const closers: (() => unknown)[] = [];
  afterAll(() => closers.forEach((close) => close()));
  return async () => {
    let target: URL | undefined;
    const server = createServer((socket: Socket) => {
      gate.connections += 1;
      if (!target) return void socket.destroy();
      const onward = connect(Number(target.port), target.hostname);
      const close = () => [socket, onward].forEach((it) => it.destroy());
      closers.push(close);
      socket.on('error', close).pipe(onward).on('error', close).pipe(socket);
    }).listen(0, '127.0.0.1');
    closers.push(() => server.close());
    await once(server, 'listening');
    const gate: Gate = {
      address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
      connections: 0,
      openTo: (address) => void (target = new URL(`tcp://${address}`)),
    };
    return gate;
  };
}
