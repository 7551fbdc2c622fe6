import { once } from 'node:events';
import { connect } from 'node:net';
import { Worker } from 'node:worker_threads';

const LISTEN_AND_FREEZE = `
  const { parentPort, workerData } = require('node:worker_threads');
  require('node:net').createServer().listen({ ...workerData, backlog: 1 }, () => {
    parentPort.postMessage('listening');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  });
`;

/** A port that ignores a dial, as a machine without power does: nothing accepts there, and its queue is full. */
export async function blackHole(host: string, port: number): Promise<{ close(): Promise<void> }> {
  const worker = new Worker(LISTEN_AND_FREEZE, { eval: true, execArgv: [], workerData: { host, port } });
  await once(worker, 'message');
  // Linux queues one more than the backlog.
  const queued = [connect(port, host), connect(port, host)];
  await Promise.all(queued.map((socket) => once(socket, 'connect')));
  return {
    async close() {
      for (const socket of queued) socket.destroy();
      await worker.terminate();
    },
  };
}
