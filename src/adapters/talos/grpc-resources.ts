// Reads resources from a node's COSI API.
import { LRUCache } from 'lru-cache';
import protobuf from 'protobufjs';
import { z } from 'zod';
import type { ParsedYaml } from '../yaml.js';
import { certificateOf } from './connect.js';
import { fault, faultOfStatus } from './faults.js';
import { decodeMessages, type Grpc, type GrpcCall } from './grpc.js';
import { type Answer, type Resource, type ResourceName, type ResourceReader, RESOURCES } from './port.js';
import { readingOf } from './reading.js';
import { parseTalosYaml } from './yaml.js';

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
const filled = z.string().min(1);
const reply = z.object({
  resource: z.object({ metadata: z.object({ id: filled }), spec: z.object({ yaml: filled }) }),
});

/** Nodes report much the same, and a poll mostly what it did before. The specs are shared, so nothing may change one. */
const specs = new LRUCache<string, ParsedYaml>({
  maxSize: 8 * 2 ** 20,
  sizeCalculation: (_, text) => text.length,
  memoMethod: (text) => parseTalosYaml(text),
});

/** Undefined for a body that is cut short or unexpected. */
export function decodeResources(body: Buffer, isSecret = false): Resource[] | undefined {
  const resources = decodeMessages(body, Reply, reply)?.map(({ resource: { metadata, spec } }) => {
    const yaml = isSecret ? parseTalosYaml(spec.yaml) : specs.memo(spec.yaml);
    return yaml.parsed ? { id: metadata.id, spec: yaml.documents[0] } : undefined;
  });
  return resources?.every((resource) => resource !== undefined) ? resources : undefined;
}

async function get(call: GrpcCall, name: ResourceName): Promise<Answer<Resource[]>> {
  const [namespace, type, id]: readonly (string | undefined)[] = RESOURCES[name];
  const answer = await call(
    `/cosi.resource.State/${id ? 'Get' : 'List'}`,
    Request.encode({ namespace, type, id }).finish(),
  );
  if (!answer.ok) return answer;
  const { code, message, body } = answer.value;
  // Talos answers PermissionDenied for a type that its version does not have.
  const unknownType = code === 'PermissionDenied' && /^resource type .* is not supported/.test(message);
  if (code === 'NotFound' || unknownType) return { ok: true, value: [] };
  if (code !== 'OK') return faultOfStatus(code, message);
  const value = decodeResources(body, namespace === 'config' || name === 'manifests');
  return value && (!id || value.length === 1) ? { ok: true, value } : fault('unreadable');
}

export function resourceReader(grpc: Grpc): ResourceReader {
  return (target, names) =>
    grpc.session(target, async (call, socket) => {
      const certificate = target.credentials ? undefined : certificateOf(socket);
      return readingOf(names, await Promise.all(names.map((name) => get(call, name))), certificate);
    });
}
