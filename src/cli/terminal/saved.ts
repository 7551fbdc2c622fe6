// What `kubeconfig` and `talosconfig` share.
import type { Saved } from '../../credentials/own-file.js';
import { UsageError } from '../session/call.js';
import type { Outcome } from '../session/outcome.js';

export interface SaveOptions {
  output?: string;
  merge?: boolean;
}

/** The file to write, or undefined to print. */
export function outputOf({ output }: SaveOptions): string | undefined {
  if (output?.trim() === '') throw new UsageError('--output is empty.', 'Name a file, or leave it out to print.');
  return output === '-' || output === '/dev/stdout' ? undefined : output;
}

export function savedOutcome(cluster: string, saved: Saved, howToUse: string): Outcome {
  const { path, context, changed, notes } = saved;
  const what = changed ? `Wrote the context ${context} to ${path}.` : `${path} already holds the context ${context}.`;
  return { json: { cluster, ...saved }, lines: [what, ...notes, `Use it with: ${howToUse}`] };
}
