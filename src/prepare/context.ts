import type { SecretStore } from '../adapters/store/secret-store.js';
import type { ConfigGenerator } from '../adapters/talos/generate.js';
import type { Talos } from '../adapters/talos/talos.js';
import type { ClusterFile } from '../cluster-file/read.js';

/** What each step of `prepare` works with. */
export interface Context {
  file: ClusterFile;
  lockPath: string;
  store: SecretStore;
  talos: Pick<Talos, 'validate' | 'checkTool'>;
  generator: ConfigGenerator;
  signal: AbortSignal | undefined;
  /** Sentences that are safe to show. */
  warnings: Set<string>;
}
