import type { Environment } from '../../adapters/home.js';
import type { Output } from '../terminal/output.js';
import type { Outcome } from './outcome.js';

/** What shared code needs of the command that is running. */
export interface Session {
  env: Environment;
  out: Output;
  /** Aborted by Ctrl-C, SIGTERM and SIGHUP. */
  signal: AbortSignal;
  /** Runs once, however the command ends, the last first. The returned function runs it early. */
  defer(cleanup: () => unknown): () => Promise<void>;
  /** What the user is told if the command is interrupted from now on. */
  whenInterrupted(advice: string | undefined): void;
  /** For a command that runs until it is stopped. From this call on, a signal is its normal end. */
  untilStopped(): Promise<void>;
}

export interface Call<Options = object> extends Session {
  args: readonly string[];
  options: Options;
}

export type Handler<Options> = (call: Call<Options>) => Promise<Outcome>;

/** A mistake in how a command was called, or a refusal to go on. Both texts are shown as they are. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
  readonly next: string;

  constructor(message: string, next: string) {
    super(message);
    this.next = next;
  }
}
