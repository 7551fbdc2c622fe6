// Sends a node its config. The request is byte for byte that of `talosctl apply-config`.
import protobuf from 'protobufjs';
import { decodeMessage, failureOf, request } from './change.js';
import { fault } from './faults.js';
import { type GrpcStatus, machineService } from './grpc.js';
import type { Answer, ApplyMode, ApplyOptions, ApplyResult, Target } from './port.js';
import { scrubReasons } from './scrub.js';

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Request { bytes config = 1; int32 mode = 4; bool dryRun = 5; Duration tryTimeout = 6; }
  message Duration { int64 seconds = 1; int32 nanos = 2; }
  message Reply { repeated Answer messages = 1; }
  message Answer { Metadata metadata = 1; string details = 4; }
  message Metadata { string error = 2; }
`);
const Request = root.lookupType('Request');
const Reply = root.lookupType('Reply');

interface Reply {
  messages: { metadata?: { error: string } | null; details: string }[];
}

/** By their numbers. */
const MODES: readonly ApplyMode[] = ['reboot', 'auto', 'no-reboot', 'staged', 'try'];
/** talosctl sends it in every mode. */
const DEFAULT_TRY_MS = 60_000;

const EFFECTS = [
  [/^Applied configuration with a reboot/m, 'reboot'],
  [/^Staged configuration/m, 'staged'],
  [/will be automatically reverted/, 'try'],
  [/^Applied configuration without a reboot/m, 'live'],
] as const;

/** Go leaves out a field that is zero. */
function requestOf(config: string, { mode, dryRun, tryTimeoutMs }: ApplyOptions): Uint8Array {
  const ms = Math.ceil(tryTimeoutMs || DEFAULT_TRY_MS);
  return Request.encode({
    config: Buffer.from(config),
    mode: MODES.indexOf(mode) || undefined,
    dryRun: dryRun || undefined,
    tryTimeout: { seconds: Math.floor(ms / 1000) || undefined, nanos: (ms % 1000) * 1e6 || undefined },
  }).finish();
}

/** The answers that Talos gives before it takes a config. */
function refusalOf({ code, message }: GrpcStatus, config: string): ApplyResult | undefined {
  if (code === 'InvalidArgument' && message.includes("can't be applied in immediate mode"))
    return { outcome: 'refused', why: 'needs-reboot', reason: 'the change needs a reboot' };
  if (code === 'InvalidArgument' || message.startsWith('failed to parse config'))
    return { outcome: 'refused', why: 'invalid', reason: scrubReasons(message, config).join('; ') };
  if (code === 'FailedPrecondition')
    return { outcome: 'refused', why: 'busy', reason: 'it is busy with another apply' };
  if (code === 'Unimplemented')
    return { outcome: 'refused', why: 'mode', reason: 'this Talos does not take that mode' };
  return code === 'PermissionDenied'
    ? { outcome: 'refused', why: 'denied', reason: fault('denied').reason }
    : undefined;
}

/** What the end of a call proves, once its request may have been sent. */
export function applyResultOf(ending: Answer<GrpcStatus>, reply: Buffer | undefined, config: string): ApplyResult {
  const failure = failureOf(ending, []);
  if (failure) return (ending.ok && refusalOf(ending.value, config)) || { outcome: 'unknown', reason: failure.reason };
  const [answer, ...more] = (reply && decodeMessage<Reply>(Reply, reply)?.messages) ?? [];
  if (!answer || more.length > 0 || answer.metadata?.error)
    return { outcome: 'unknown', reason: fault('unreadable').reason };
  const [summary = ''] = answer.details.split(/diff:/i);
  return { outcome: 'accepted', effect: EFFECTS.find(([pattern]) => pattern.test(summary))?.[1] ?? 'unstated' };
}

export function apply(target: Target, config: string, options: ApplyOptions): Promise<ApplyResult> {
  const pinned = { ...target, certFingerprint: options.certFingerprint };
  return request(pinned, machineService('ApplyConfiguration'), requestOf(config, options), async (stream) => {
    let reply: Buffer | undefined;
    for await (const messages of stream.messages()) reply = messages.at(-1) ?? reply;
    return applyResultOf(stream.ending, reply, config);
  });
}
