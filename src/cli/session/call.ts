import type { Environment } from '../../adapters/home.js';
import type { Output } from '../terminal/output.js';

export const EXIT = { done: 0, failed: 1, findings: 2, unknown: 3, interrupted: 130 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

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

export interface Outcome {
  /** Default: 0. */
  code?: ExitCode;
  /** What `--json` prints. */
  json: unknown;
  /** What is printed without `--json`, a line each. */
  lines?: readonly Line[];
  /** In place of `lines`: a document for a program to read, printed byte for byte. */
  raw?: string;
}

export type Colour = 'red' | 'green' | 'yellow' | 'cyan' | 'dim' | 'bold';
export type Span = string | { text: string; colour: Colour };
/** Colour is data until the moment of printing, so no text can bring an escape sequence of its own. */
export type Line = Span | readonly Span[];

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
