// What a changing call over gRPC proves. Only an answer that Talos gives before it acts counts as a refusal.
import protobuf from 'protobufjs';
import { fault, faultOfStatus } from './faults.js';
import { GrpcStream } from './grpc-stream.js';
import { callOver, FRAME_HEADER, type GrpcStatus, machineService } from './grpc.js';
import type { Answer, AuthenticatedTarget, Target } from './port.js';

export type Refused<Why extends string = never> = {
  outcome: 'refused';
  why: Why | 'not-reached' | 'denied' | 'unsupported';
  reason: string;
};

export type ChangeResult<Why extends string = never, More = unknown> =
  /** The node took the call. What follows from it still has to be read back. */
  | ({ outcome: 'accepted' } & More)
  /** The node changed nothing, for certain. */
  | Refused<Why>
  | { outcome: 'unknown'; reason: string };

/** Talos's words, and what they mean in ours. */
export type Refusals<Why extends string> = readonly (readonly [pattern: RegExp, why: Why, reason: string])[];

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Reply { repeated Answer messages = 1; }
  message Answer { Metadata metadata = 1; }
  message Metadata { string error = 2; }
`);
const Reply = root.lookupType('Reply');

type NotReached = { outcome: 'refused'; why: 'not-reached'; reason: string };

export function notReached(reason: string): NotReached {
  return { outcome: 'refused', why: 'not-reached', reason };
}

/** Undefined for bytes that are not such a message. */
export function decodeMessage<T>(type: protobuf.Type, bytes: Buffer): T | undefined {
  try {
    return type.decode(bytes) as T;
  } catch {
    return undefined;
  }
}

/** A unary reply holds one answer, and a failure can come inside it. */
function isSuccess(reply: Buffer | undefined): boolean {
  const answers = reply && decodeMessage<{ messages: { metadata?: { error: string } | null }[] }>(Reply, reply);
  return answers?.messages.length === 1 && !answers.messages[0]?.metadata?.error;
}

/** Undefined where the call ended OK. */
export function failureOf<Why extends string>(
  ending: Answer<GrpcStatus>,
  refusals: Refusals<Why>,
): Exclude<ChangeResult<Why>, { outcome: 'accepted' }> | undefined {
  if (!ending.ok) return { outcome: 'unknown', reason: ending.reason };
  const { code, message } = ending.value;
  if (code === 'OK') return undefined;
  const [, why, known] = refusals.find(([pattern]) => pattern.test(message)) ?? [];
  if (why && known) return { outcome: 'refused', why, reason: known };
  const { reason } = faultOfStatus(code, message);
  if (code === 'PermissionDenied') return { outcome: 'refused', why: 'denied', reason };
  if (message.startsWith('method is not supported in container mode'))
    return { outcome: 'refused', why: 'unsupported', reason: 'it runs in a container' };
  if (/only available on control plane nodes/.test(message))
    return { outcome: 'refused', why: 'unsupported', reason: 'it is not a control plane' };
  return code === 'Unimplemented' ? { outcome: 'refused', why: 'unsupported', reason } : { outcome: 'unknown', reason };
}

function resultOf<Why extends string>(
  ending: Answer<GrpcStatus>,
  reply: Buffer | undefined,
  refusals: Refusals<Why>,
): ChangeResult<Why> {
  const failure = failureOf(ending, refusals);
  if (failure) return failure;
  return isSuccess(reply) ? { outcome: 'accepted' } : { outcome: 'unknown', reason: fault('unreadable').reason };
}

/** Reads the reply to a request that has been sent. */
export async function unaryResult<Why extends string>(
  stream: GrpcStream,
  refusals: Refusals<Why>,
): Promise<ChangeResult<Why>> {
  let reply: Buffer | undefined;
  for await (const messages of stream.messages()) reply = messages.at(-1) ?? reply;
  return resultOf(stream.ending, reply, refusals);
}

/** Sends one request, and has `read` judge the answer. The target's time limit covers all of it. */
export async function request<Result>(
  target: Target,
  path: string,
  message: Uint8Array,
  read: (stream: GrpcStream) => Promise<Result>,
): Promise<Result | NotReached> {
  const opened = await GrpcStream.open(target, path, 'whole-call');
  if (!opened.ok) return notReached(opened.reason);
  try {
    opened.value.finish(message);
    return await read(opened.value);
  } finally {
    opened.value.close();
  }
}

/** On a shared connection, the call reaches the machine that has answered there, or none. */
export async function change<Why extends string>(
  target: AuthenticatedTarget,
  method: string,
  message: Uint8Array,
  refusals: Refusals<Why>,
): Promise<ChangeResult<Why>> {
  const { connection } = target;
  const path = machineService(method);
  if (!connection) return request(target, path, message, (stream) => unaryResult(stream, refusals));
  if (!connection.isOpen) return notReached(fault('dropped').reason);
  const ending = await connection.use(target, ({ session }) => callOver(session, path, message));
  return resultOf(ending, ending.ok ? ending.value.body.subarray(FRAME_HEADER) : undefined, refusals);
}
