// Calls that move a file, in either direction, at the pace of the slower side.
import type { ServerHttp2Stream } from 'node:http2';
import protobuf from 'protobufjs';
import { decode, encode } from './messages.js';
import { Status } from './status.js';

const HEADER = 5;
const BYTES_FIELD = 0x12;

const gone = (): Status => new Status('Canceled', 'context canceled');

/** Frames `bytes` as `Data` messages of `size` each. One at a time, encoding would cost more than the client's reading. */
export function framed(bytes: Buffer, size: number, hostname: string | undefined): Buffer {
  const metadata = hostname === undefined ? Buffer.alloc(0) : encode('Data', { metadata: { hostname } });
  const prefix = (length: number): Buffer => {
    const field = protobuf.Writer.create().uint32(BYTES_FIELD).uint32(length).finish();
    const header = Buffer.alloc(HEADER);
    header.writeUInt32BE(metadata.length + field.length + length, 1);
    return Buffer.concat([header, metadata, field]);
  };
  const whole = prefix(size);
  const parts: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += size) {
    const piece = bytes.subarray(at, at + size);
    parts.push(piece.length === size ? whole : prefix(piece.length), piece);
  }
  return Buffer.concat(parts);
}

export async function drained(stream: ServerHttp2Stream): Promise<void> {
  if (stream.writableNeedDrain && !stream.closed) {
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        stream.off('drain', wake).off('close', wake);
        resolve();
      };
      stream.on('drain', wake).on('close', wake);
    });
  }
  if (stream.closed || stream.destroyed) throw gone();
}

/** The bytes of a caller's `Data` messages. Throws unless the caller has ended its stream itself. */
export async function* uploaded(stream: ServerHttp2Stream): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  let [size, wanted] = [0, HEADER];
  try {
    for await (const chunk of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      parts.push(chunk);
      size += chunk.length;
      if (size < wanted) continue;
      let rest = Buffer.concat(parts);
      while (rest.length >= (wanted = rest.length < HEADER ? HEADER : HEADER + rest.readUInt32BE(1))) {
        yield (decode('Data', rest.subarray(HEADER, wanted))['bytes'] as Buffer | undefined) ?? Buffer.alloc(0);
        rest = rest.subarray(wanted);
      }
      [parts, size] = [[rest], rest.length];
    }
  } catch {
    throw gone();
  }
  if (size > 0 || stream.closed || stream.destroyed) throw gone();
}
