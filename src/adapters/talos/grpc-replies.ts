// Readers of the replies of Talos's machine service. Each returns undefined for one that is cut short or unexpected.
import protobuf from 'protobufjs';
import { z } from 'zod';
import type { EtcdMember } from '../../domain/etcd.js';
import { decodeMessages } from './grpc.js';
import type { EtcdService, EtcdStatus } from './port.js';
import { bootIdOf, directoryOf, hostname, memberOf, serviceOf, statusOf } from './values.js';

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Metadata { string error = 2; }
  message Data { Metadata metadata = 1; bytes bytes = 2; }
  message File { Metadata metadata = 1; string error = 7; string name = 9; }

  message ServicesReply { repeated Services messages = 1; }
  message Services { Metadata metadata = 1; repeated Service services = 2; }
  message Service { string id = 1; string state = 2; Events log = 3; }
  message Events { repeated Event events = 1; }
  message Event { string text = 1; }

  message MembersReply { repeated Members messages = 1; }
  message Members { Metadata metadata = 1; repeated Member members = 3; }
  message Member { uint64 id = 2; string hostname = 3; repeated string urls = 4; bool learner = 6; }

  message StatusReply { repeated Statuses messages = 1; }
  message Statuses { Metadata metadata = 1; Status status = 2; }
  message Status { uint64 leader = 4; bool learner = 9; uint64 id = 10; }
`);

/** A node's failure can come inside a message, under the status OK. */
export const succeeded = z.object({ metadata: z.object({ error: z.literal('') }).nullable() });
export const hexId = z.string().transform((decimal) => BigInt(decimal).toString(16).padStart(16, '0'));

const data = succeeded.extend({ bytes: z.custom<Uint8Array>((value) => ArrayBuffer.isView(value)) });
const file = succeeded.extend({ error: z.literal(''), name: z.string() });
const events = z.object({ events: z.array(z.object({ text: z.string() })) });
const services = succeeded.extend({
  services: z.array(z.object({ id: z.string(), state: z.string(), log: events.nullable() })),
});
const members = succeeded.extend({
  members: z.array(z.object({ id: hexId, hostname, urls: z.array(z.string()), learner: z.boolean() })).min(1),
});
const statuses = succeeded.extend({ status: z.object({ id: hexId, leader: hexId, learner: z.boolean() }) });

/** A unary reply is one message, which holds an answer for each node that was asked. */
export function onlyAnswer<T>(type: protobuf.Type, shape: z.ZodType<T>): (body: Buffer) => T | undefined {
  const reply = z.object({ messages: z.tuple([shape]) });
  return (body) => {
    const replies = decodeMessages(body, type, reply);
    return replies?.length === 1 ? replies[0]?.messages[0] : undefined;
  };
}

const servicesIn = onlyAnswer(root.lookupType('ServicesReply'), services);
const membersIn = onlyAnswer(root.lookupType('MembersReply'), members);
const statusIn = onlyAnswer(root.lookupType('StatusReply'), statuses);

export function decodeFile(body: Buffer): string | undefined {
  const chunks = decodeMessages(body, root.lookupType('Data'), data);
  return chunks && Buffer.concat(chunks.map(({ bytes }) => bytes)).toString();
}

export function decodeBootId(body: Buffer): string | undefined {
  return bootIdOf(decodeFile(body) ?? '');
}

export function decodeDirectory(body: Buffer): 'empty' | 'data' | undefined {
  const files = decodeMessages(body, root.lookupType('File'), file);
  return files && directoryOf(files.map(({ name }) => name));
}

export function decodeService(body: Buffer): EtcdService | 'unregistered' | undefined {
  const listed = servicesIn(body)?.services;
  if (!listed) return undefined;
  const etcd = listed.find(({ id }) => id === 'etcd');
  return etcd ? serviceOf(etcd.state, etcd.log?.events.map(({ text }) => text) ?? []) : 'unregistered';
}

export function decodeMembers(body: Buffer): EtcdMember[] | undefined {
  return membersIn(body)?.members.map(memberOf);
}

export function decodeStatus(body: Buffer): EtcdStatus | undefined {
  const answer = statusIn(body);
  return answer && statusOf(answer.status);
}
