import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { type ClientHttp2Session, connect as connectHttp2, constants } from 'node:http2';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';

export const PLAIN_HOST = 'plain.example.com';
export const SECURE_HOST = 'secure.example.com';

export interface Client {
  /** The status of a whole answer. */
  ask(): Promise<string>;
  close(): void;
}

/** It never sends a request twice. */
export function http1(listen: string, keepAlive: boolean): Client {
  const agent = new Agent({ keepAlive });
  const ask = (): Promise<string> =>
    new Promise((resolve, reject) => {
      get(`http://${listen}/`, { agent, headers: { host: PLAIN_HOST } }, (response) => {
        text(response).then(() => resolve(String(response.statusCode)), reject);
      }).on('error', reject);
    });
  return { ask, close: () => agent.destroy() };
}

/** As HTTP/2 provides, a GOAWAY moves it to a new connection, with any request that the server did not take. */
export function http2(listen: string, keepAlive: boolean): Client {
  let session: ClientHttp2Session | undefined;
  async function ask(): Promise<string> {
    if (!session || session.closed || session.destroyed) {
      session = connectHttp2(`https://${listen}`, { servername: SECURE_HOST, rejectUnauthorized: false });
      // The request gets the error too.
      session.on('error', () => {});
    }
    const stream = session.request({ ':authority': SECURE_HOST });
    let status = 'no answer';
    stream.on('response', (headers) => (status = String(headers[':status'])));
    try {
      await text(stream);
    } catch (error) {
      if (stream.rstCode !== constants.NGHTTP2_REFUSED_STREAM) throw error;
    }
    if (!keepAlive) session.close();
    return stream.rstCode === constants.NGHTTP2_REFUSED_STREAM ? ask() : status;
  }
  return { ask, close: () => session?.close() };
}

/** A distant client: its connection is there some time before its request. */
export async function slowToSend(listen: string, ready: Promise<void>): Promise<string> {
  const { hostname, port } = new URL(`http://${listen}`);
  const socket = connect(Number(port), hostname);
  await once(socket, 'connect');
  const send = (): boolean => socket.write(`GET / HTTP/1.1\r\nHost: ${PLAIN_HOST}\r\nConnection: close\r\n\r\n`);
  const [answer] = await Promise.all([text(socket), ready.then(send)]);
  return answer.split(' ')[1] ?? 'no answer';
}
