// Takes and restores etcd snapshots as streams. A snapshot is a secret, and can be larger than memory.
import protobuf from 'protobufjs';
import { change, type ChangeResult, decodeMessage, notReached, unaryResult } from './change.js';
import { fault, faultOfStatus } from './faults.js';
import { GrpcStream } from './grpc-stream.js';
import { machineService } from './grpc.js';
import type { AuthenticatedTarget, BootstrapResult, Fault, FaultKind } from './port.js';
import { SnapshotCheck, type SnapshotFacts } from './snapshot-check.js';
import { BOOTSTRAP_ANSWERS } from './verdicts.js';

type NoSnapshot = { outcome: 'invalid'; reason: string } | { outcome: 'failed'; kind: FaultKind; reason: string };

/** `invalid`: the node ended the stream well, but the snapshot is not whole. `failed`: the call did not end well. */
export type SnapshotResult<T> = ({ outcome: 'whole'; value: T } & SnapshotFacts) | NoSnapshot;

/** For the two streams, the target's time limit is for each wait on the node, and not for the whole. */
export interface SnapshotCalls {
  /**
   * Streams the node's own copy of etcd to `consume`, and no faster than that takes it. `chunks` throws instead of
   * ending unless the hash is right, so `consume` never completes a bad one. An error of its own is thrown on.
   * A learner and a member without quorum give a snapshot too, which may be stale: ask `etcdProgress` first.
   */
  snapshot<T>(
    target: AuthenticatedTarget,
    consume: (chunks: AsyncIterable<Buffer>) => Promise<T>,
  ): Promise<SnapshotResult<T>>;
  /**
   * Puts a snapshot on the node for `recover`, where it lies in the clear until then. One that is not whole is
   * `invalid` and its upload is broken off, as when `chunks` throws. The node then has none, not even an earlier one.
   */
  uploadSnapshot(
    target: AuthenticatedTarget,
    chunks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
  ): Promise<ChangeResult<'not-yet' | 'invalid' | 'no-space', SnapshotFacts>>;
  /** A bootstrap from the uploaded snapshot. The node replies before it reads that, and a reboot forgets the call. */
  recover(target: AuthenticatedTarget): Promise<BootstrapResult>;
}

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Data { Metadata metadata = 1; bytes bytes = 2; }
  message Metadata { string error = 2; }
  message Bootstrap { bool recover = 1; }
`);
const Data = root.lookupType('Data');
const RECOVER = root.lookupType('Bootstrap').encode({ recover: true }).finish();

/** Talos sends 1,024 bytes at a time, and a consumer pays for each chunk. */
const CHUNK_BYTES = 256 * 1024;

const UPLOAD_REFUSALS = [
  [/^etcd service is not ready for recovery yet/, 'not-yet', 'it has not mounted /var yet'],
  [/^error (creating|writing|fsyncing).*no space left on device/, 'no-space', 'its EPHEMERAL partition is full'],
] as const;

const failed = ({ kind, reason }: Fault): NoSnapshot => ({ outcome: 'failed', kind, reason });

/** Returns the fault that ended the stream, if any did. */
async function* payloadOf(stream: GrpcStream, check: SnapshotCheck): AsyncGenerator<Buffer, Fault | undefined> {
  let pieces: Uint8Array[] = [];
  let size = 0;
  const gathered = (): Buffer => {
    const chunk = Buffer.concat(pieces, size);
    [pieces, size] = [[], 0];
    check.add(chunk);
    return chunk;
  };
  for await (const messages of stream.messages()) {
    for (const message of messages) {
      const data = decodeMessage<{ metadata?: { error: string } | null; bytes: Uint8Array }>(Data, message);
      if (!data || data.metadata?.error) return fault('unreadable');
      if (data.bytes.length > 0) pieces.push(data.bytes);
      size += data.bytes.length;
      if (size >= CHUNK_BYTES) yield gathered();
    }
  }
  const { ending } = stream;
  if (!ending.ok) return ending;
  if (ending.value.code !== 'OK') return faultOfStatus(ending.value.code, ending.value.message);
  if (size > 0) yield gathered();
  return undefined;
}

const snapshot: SnapshotCalls['snapshot'] = async (target, consume) => {
  const opened = await GrpcStream.open(target, machineService('EtcdSnapshot'), 'each-wait');
  if (!opened.ok) return failed(opened);
  const stream = opened.value;
  const seen: { facts?: SnapshotFacts; failure?: NoSnapshot } = {};
  async function* chunks(): AsyncGenerator<Buffer> {
    const check = new SnapshotCheck();
    const broken = yield* payloadOf(stream, check);
    const { verdict } = check;
    if (broken) seen.failure = failed(broken);
    else if (verdict.whole) seen.facts = { bytes: verdict.bytes, hash: verdict.hash };
    else seen.failure = { outcome: 'invalid', reason: verdict.reason };
    if (seen.failure) throw new Error(`No whole snapshot arrived: ${seen.failure.reason}.`);
  }
  try {
    stream.finish(new Uint8Array());
    const value = await consume(chunks());
    if (seen.facts) return { outcome: 'whole', value, ...seen.facts };
    return seen.failure ?? failed(fault('other', 'the snapshot was not read to its end'));
  } catch (error) {
    target.signal?.throwIfAborted();
    if (seen.failure) return seen.failure;
    throw error;
  } finally {
    stream.close();
  }
};

const uploadSnapshot: SnapshotCalls['uploadSnapshot'] = async (target, chunks) => {
  const opened = await GrpcStream.open(target, machineService('EtcdRecover'), 'each-wait');
  if (!opened.ok) return notReached(opened.reason);
  const stream = opened.value;
  const check = new SnapshotCheck();
  async function sendAll(): Promise<boolean> {
    for await (const chunk of chunks) {
      check.add(chunk);
      for (let at = 0; at < chunk.length; at += CHUNK_BYTES)
        if (!(await stream.send(Data.encode({ bytes: chunk.subarray(at, at + CHUNK_BYTES) }).finish()))) return false;
    }
    return true;
  }
  try {
    const sent = await sendAll();
    const { verdict } = check;
    if (sent && !verdict.whole) return { outcome: 'refused', why: 'invalid', reason: verdict.reason };
    stream.finish();
    const result = await unaryResult(stream, UPLOAD_REFUSALS);
    if (result.outcome !== 'accepted') return result;
    if (sent && verdict.whole) return { outcome: 'accepted', bytes: verdict.bytes, hash: verdict.hash };
    return { outcome: 'unknown', reason: 'it replied before it had the whole snapshot' };
  } finally {
    stream.close();
  }
};

const RECOVER_REFUSALS = BOOTSTRAP_ANSWERS.map(([pattern, { outcome, reason }]) => [pattern, outcome, reason] as const);

async function recover(target: AuthenticatedTarget): Promise<BootstrapResult> {
  const result = await change(target, 'Bootstrap', RECOVER, RECOVER_REFUSALS);
  if (result.outcome === 'accepted') return { outcome: 'accepted', reason: 'it accepted the call' };
  if (result.outcome === 'unknown') return result;
  const { why, reason } = result;
  if (why === 'denied' || why === 'unsupported') return { outcome: 'refused', reason };
  return { outcome: why === 'not-reached' ? 'not-yet' : why, reason };
}

export const snapshotCalls: SnapshotCalls = { snapshot, uploadSnapshot, recover };
