import type { Config } from '../config.js';
import type { Fields } from '../data.js';
import type { Call } from '../journal.js';
import type { Machine } from '../machine.js';
import type { TalosVersion } from '../options.js';
import { Status } from './status.js';

export interface Context {
  machine: Machine;
  request: Fields;
  roles: string[];
  /** Its entry in the journal. */
  call: Call;
  send: (reply: Fields) => void;
  /** Sends `Data` messages of this size, and waits while the caller is behind. */
  sendBytes: (bytes: Buffer, size: number) => Promise<void>;
  /** What the caller streams to a method that `uploads`. */
  upload: AsyncIterable<Buffer>;
  /** Throws once the caller has gone or the machine has gone down. */
  sleep: (ms: number) => Promise<void>;
}

export interface Method {
  name: string;
  /** `enveloped` replies hold one message per node. */
  shape: 'enveloped' | 'stream' | 'resource';
  request: string;
  /** Its request is a stream of `Data` messages. */
  uploads?: boolean;
  reply: string;
  /** The first release that has it. */
  since?: TalosVersion;
  roles: string[];
  /** Whether maintenance mode serves it. */
  inMaintenance?: (machine: Machine) => boolean;
  describe?: (request: Fields) => Partial<Call>;
  handle: (context: Context) => void | Promise<void>;
}

export const ADMIN = ['os:admin'];
export const OPERATOR = [...ADMIN, 'os:operator'];
export const READER = [...OPERATOR, 'os:reader'];

export function refuseInContainer({ mode }: Machine): void {
  if (mode === 'container') throw new Status('FailedPrecondition', 'method is not supported in container mode');
}

export function controlPlaneConfig(machine: Machine, what: string): Config {
  if (machine.config?.controlPlane) return machine.config;
  throw new Status('Unimplemented', `${what} is only available on control plane nodes`);
}
