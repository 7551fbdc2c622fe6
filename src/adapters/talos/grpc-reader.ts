// Reads resources from the node's COSI API in this process: a talosctl process costs about fifty times as much.
// A gRPC library hides which certificate answered and why TLS failed, and those are the evidence, so this uses HTTP/2.
import { type ClientHttp2Session, connect, type IncomingHttpHeaders } from 'node:http2';
import protobuf from 'protobufjs';
import { z } from 'zod';
import { hostAndPort } from '../../domain/address.js';
import { Limiter } from '../limiter.js';
import { parseSecretYaml } from '../yaml.js';
import { certificateOf, TALOS_PORT, withConnection } from './connect.js';
import { fault, faultOfStatus, GRPC_CODES } from './faults.js';
import { type Answer, type Resource, type ResourceName, type ResourceReader, RESOURCES } from './port.js';
import { readingOf } from './reading.js';

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Request { string namespace = 1; string type = 2; string id = 3; }
  message Reply { Resource resource = 1; }
  message Resource { Metadata metadata = 1; Spec spec = 2; }
  message Metadata { string id = 3; }
  message Spec { string yaml = 2; }
`);
const Request = root.lookupType('Request');
const Reply = root.lookupType('Reply');
const reply = z.object({
  resource: z.object({ metadata: z.object({ id: z.string() }), spec: z.object({ yaml: z.string() }) }),
});

const FRAME_HEADER = 5;
const MAX_REPLY_BYTES = 64 * 1024 * 1024;

function frame(message: Uint8Array): Buffer {
  const header = Buffer.alloc(FRAME_HEADER);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}

/** Undefined for a body that is cut short or unexpected. */
export function decodeResources(body: Buffer): Resource[] | undefined {
  const resources: Resource[] = [];
  try {
    for (let at = 0; at < body.length;) {
      const end = at + FRAME_HEADER + body.readUInt32BE(at + 1);
      if (body[at] !== 0 || end > body.length) return undefined;
      const { metadata, spec } = reply.parse(
        Reply.toObject(Reply.decode(body.subarray(at + FRAME_HEADER, end))),
      ).resource;
      const yaml = parseSecretYaml(spec.yaml);
      if (!yaml.parsed) return undefined;
      resources.push({ id: metadata.id, spec: yaml.documents[0] });
      at = end;
    }
    return resources;
  } catch {
    return undefined;
  }
}

function answerOf(status: IncomingHttpHeaders, body: Buffer, single: boolean): Answer<Resource[]> {
  const code = GRPC_CODES[Number(status['grpc-status'] ?? Number.NaN)];
  const message = String(status['grpc-message'] ?? '').replaceAll('%20', ' ');
  if (code === undefined) return fault('dropped');
  // Talos answers PermissionDenied for a type that its version does not have.
  const unknownType = code === 'PermissionDenied' && /^resource type .* is not supported/.test(message);
  if (code === 'NotFound' || unknownType) return { ok: true, value: [] };
  if (code !== 'OK') return faultOfStatus(code, message);
  const value = decodeResources(body);
  return value && (!single || value.length === 1) ? { ok: true, value } : fault('unreadable');
}

function request(session: ClientHttp2Session, name: ResourceName): Promise<Answer<Resource[]>> {
  const [namespace, type, id]: readonly (string | undefined)[] = RESOURCES[name];
  return new Promise((resolve) => {
    const stream = session.request({
      ':method': 'POST',
      ':path': `/cosi.resource.State/${id ? 'Get' : 'List'}`,
      'content-type': 'application/grpc',
      te: 'trailers',
    });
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
    stream.on('end', () => resolve(answerOf(status, Buffer.concat(chunks), id !== undefined)));
    stream.on('error', () => resolve(fault('dropped'))).on('close', () => resolve(fault('dropped')));
    stream.end(frame(Request.encode({ namespace, type, id }).finish()));
  });
}

export function grpcReader(): ResourceReader {
  const limiter = new Limiter({ busy: 32, busyMs: 500, total: 4000, perLane: 1000 });
  return (target, names) =>
    limiter.run(target.lane, target.signal, () =>
      withConnection(target, async (socket) => {
        const certificate = target.credentials ? undefined : certificateOf(socket);
        const session = connect(`https://${hostAndPort(target.address, TALOS_PORT)}`, {
          createConnection: () => socket,
        });
        session.on('error', () => {});
        try {
          return readingOf(names, await Promise.all(names.map((name) => request(session, name))), certificate);
        } finally {
          session.destroy();
        }
      }),
    );
}
