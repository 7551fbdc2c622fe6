// What a node tells only in its logs. No line leaves this file as the node wrote it.
import protobuf from 'protobufjs';
import { z } from 'zod';
import { describePullFailure, isPullDenied } from '../pull-failure.js';
import { decodeMessage, request } from './change.js';
import { decodeMessages, type Grpc, machineService } from './grpc.js';
import { describeError, isPullError, lastWordsIn } from './last-words.js';
import type { AuthenticatedTarget } from './port.js';

/** What the kernel log has shown so far, and no later line has taken back. */
export interface KernelReport {
  /** The pulls that are slow or that Talos is trying again, by the last part of the image's name, such as `kubelet`. */
  pulls: Map<string, { reason: string; denied: boolean }>;
  /** Why a volume does not mount, by its id. */
  mounts: Map<string, string>;
  /** Why the install or upgrade has failed. Talos reboots after that. */
  failure?: string;
}

export interface KernelLogOptions {
  /** The node's, whose values are kept out of the report. */
  config: string;
  /** Keeps reading until the node ends the call, or the target's time limit or signal does, and tells once it has asked and of each change. */
  follow?: (report: KernelReport) => void;
  onlyNew?: boolean;
}

export interface LogCalls {
  /** The report is empty where the log cannot be read. */
  kernelLog(target: AuthenticatedTarget, options: KernelLogOptions): Promise<KernelReport>;
  /** Of a service, or of a pod's container as `namespace/pod:container`. */
  lastWords(target: AuthenticatedTarget, id: string, config: string): Promise<string | undefined>;
}

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Dmesg { bool follow = 1; bool tail = 2; }
  message Logs { string namespace = 1; string id = 2; int32 driver = 3; int32 tailLines = 5; }
  message Data { bytes bytes = 2; }
`);
const Data = root.lookupType('Data');
const data = z.object({ bytes: z.instanceof(Uint8Array).catch(new Uint8Array()) });

/** A program that exits on a flag prints its whole usage, before or after the error. */
const MOST_LINES = 300;
const CRI_DRIVER = 1;
/** Talos tells of a pull every 15 s, and never of its end. */
const PULL_ENDED_MS = 30_000;

export function nameOfImage(image = ''): string {
  return image.replace(/^.*\//, '').replace(/[:@].*/, '');
}

/** Reads the log line by line. Talos marks its own lines, and the installer's output has no mark. */
export function kernelLogReader(config: string): { report: KernelReport; read: (entry: string) => void } {
  const report: KernelReport = { pulls: new Map(), mounts: new Map() };
  const installer: string[] = [];
  // Each line of an error is an entry, and only the first has the mark.
  let causeFollows = false;
  const progressAt = new Map<string, number>();
  const read = (entry: string): void => {
    const [, time = '', own, text = ''] =
      /^user: +\w+: \[([^\]]*)\]: (\[talos\] )?(.*)/s.exec(entry.replaceAll('\\"', '"')) ?? [];
    const now = Date.parse(time);
    for (const [name, at] of progressAt)
      if (now - at > PULL_ENDED_MS && progressAt.delete(name)) report.pulls.delete(name);
    const [, failed] = /^task (?:install|upgrade) \(\S+\): failed: (.*)/s.exec(text) ?? [];
    const [, volume, why = ''] = /failed to mount "([\w-]{1,40})": ([^"]*)/.exec(text) ?? [];
    const [, pulling, percent] = /^pulling image (\S+): (?:extracting|.*\((\d{1,3})(?:\.\d+)?%\))/.exec(text) ?? [];
    if (!own && causeFollows && text) {
      report.failure = describeError(text.trim(), config);
      causeFollows = false;
    } else if (!own) {
      if (text && installer.push(text) > MOST_LINES) installer.shift();
      if (text.includes('running Talos installer')) report.pulls.clear();
    } else if (failed?.trimEnd().endsWith('occurred:')) {
      causeFollows = true;
    } else if (failed !== undefined) {
      const words = /exit code/.test(failed) ? lastWordsIn(installer, config) : undefined;
      report.failure = words ?? describeError(failed, config);
    } else if (text.startsWith('retrying error') && isPullError(text)) {
      const name = nameOfImage(/image "([^"]*)"/.exec(text)?.[1]);
      progressAt.delete(name);
      // Talos cancels a pull of its own accord, as a bootstrap does that of etcd.
      if (text.includes('context canceled')) report.pulls.delete(name);
      else
        report.pulls.set(name, { reason: `it cannot pull ${describePullFailure(text)}`, denied: isPullDenied(text) });
    } else if (pulling) {
      const progress = percent ? `has pulled ${Math.floor(Number(percent) / 10) * 10}% of` : 'is unpacking';
      const reason = `it ${progress} ${describePullFailure('', pulling)}`;
      report.pulls.set(nameOfImage(pulling), { reason, denied: false });
      progressAt.set(nameOfImage(pulling), now);
    } else if (volume) report.mounts.set(volume, describeError(why, config));
    else if (text.startsWith('volume mount ')) report.mounts.delete(/"volume": "([^"]*)"/.exec(text)?.[1] ?? '');
    else if (text.startsWith('etcd is waiting to join')) report.pulls.delete('etcd');
  };
  return { report, read };
}

export function logCalls(grpc: Grpc): LogCalls {
  return {
    async kernelLog(target, { config, follow, onlyNew = false }) {
      const reader = kernelLogReader(config);
      const asked = root.lookupType('Dmesg').encode({ follow: follow !== undefined, tail: onlyNew });
      await request(target, machineService('Dmesg'), asked.finish(), async (stream) => {
        follow?.(reader.report);
        for await (const messages of stream.messages()) {
          for (const message of messages)
            reader.read(Buffer.from(decodeMessage<{ bytes: Uint8Array }>(Data, message)?.bytes ?? []).toString());
          follow?.(reader.report);
        }
      });
      return reader.report;
    },
    async lastWords(target, id, config) {
      const place = id.includes('/') ? { namespace: 'k8s.io', driver: CRI_DRIVER } : { namespace: 'system' };
      const asked = root.lookupType('Logs').encode({ ...place, id, tailLines: MOST_LINES });
      const answer = await grpc.ask(target, 'Logs', asked.finish(), (body) => decodeMessages(body, Data, data));
      if (!answer.ok) return undefined;
      // containerd puts a time and the stream's name before each line of a pod's log.
      const text = Buffer.concat(answer.value.map(({ bytes }) => bytes)).toString();
      return lastWordsIn([text.replace(/^\S+ std(?:out|err) [FP] /gm, '')], config);
    },
  };
}
