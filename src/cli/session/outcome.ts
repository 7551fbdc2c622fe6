import type { Line } from '../terminal/text.js';

export const EXIT = { done: 0, failed: 1, findings: 2, unknown: 3, interrupted: 130 } as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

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
