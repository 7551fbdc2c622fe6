import type { ConfigGenerator } from '../adapters/talos/generate.js';
import type { Talos } from '../adapters/talos/port.js';
import type { ClusterFile } from '../cluster-file/read.js';
import type { Shelf } from './shelf.js';

/** What each step of `prepare` works with. */
export interface Context {
  file: ClusterFile;
  lockPath: string;
  shelf: Shelf;
  talos: Pick<Talos, 'validate' | 'checkTool'>;
  generator: ConfigGenerator;
  signal: AbortSignal | undefined;
  /** Sentences that are safe to show. */
  warnings: Set<string>;
}
