// What `plan` shows a worker of a changed file. Preparing it for real could push the pinned versions out of a store
// that keeps ten, replace the CNI manifest that an open run has pinned, and drop the mesh key of an omitted node.
import { mapBounded } from '../adapters/each.js';
import type { SecretPath, SecretStore, StoreRead, StoreWrite } from '../adapters/store/secret-store.js';
import { ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import { secretPath } from '../domain/spec/views.js';

/** Under `nodes`, where an operator's login may write and a worker's may read. */
export const DRAFT_FOLDER = 'nodes/.plan';

const WRITES_AT_ONCE = 8;
const MOST_ATTEMPTS = 10;

type Present = Extract<StoreRead, { state: 'present' }>;

const nameOf = ({ mount, key }: SecretPath): string => `${mount}/${key}`;
const versionOf = (read: StoreRead): number => (read.state === 'absent' ? 0 : read.version);

/** Reads through to a store, and keeps what is written to it in memory. */
export class DraftStore implements SecretStore {
  readonly location: string;
  readonly #real: SecretStore;
  readonly #written = new Map<string, Present>();

  constructor(real: SecretStore) {
    this.#real = real;
    this.location = real.location;
  }

  async read(path: SecretPath, version?: number): Promise<StoreRead> {
    const own = this.#written.get(nameOf(path));
    return own && (!version || version === own.version) ? own : this.#real.read(path, version);
  }

  write(path: SecretPath, fields: Record<string, unknown>, expectedVersion: number): Promise<StoreWrite> {
    const version = expectedVersion + 1;
    this.#written.set(nameOf(path), { state: 'present', version, fields });
    return Promise.resolve({ state: 'written', version });
  }

  list(path: SecretPath): Promise<string[]> {
    return this.#real.list(path);
  }

  permissions(path: SecretPath): Promise<{ read: boolean; write: boolean }> {
    return this.#real.permissions(path);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  /** Stores a draft of each written key that a run reads, and returns the spec that names those in their place. */
  async publish(spec: Spec): Promise<{ spec: Spec; drafts: number }> {
    const keys = [spec.talosconfigKey, spec.cni.manifestKey, ...spec.nodes.map(({ configKey }) => configKey)];
    const versions = new Map<string | undefined, number>();
    await mapBounded([...new Set(keys)], WRITES_AT_ONCE, async (key) => {
      const own = key === undefined ? undefined : this.#written.get(nameOf(secretPath(spec, key)));
      if (own) versions.set(key, await this.#put(secretPath(spec, `${DRAFT_FOLDER}/${key}`), own.fields));
    });
    const keyFor = (key: string): string => (versions.has(key) ? `${DRAFT_FOLDER}/${key}` : key);
    const drafted = {
      ...spec,
      talosconfigKey: keyFor(spec.talosconfigKey),
      cni: { ...spec.cni, manifestKey: spec.cni.manifestKey && keyFor(spec.cni.manifestKey) },
      nodes: spec.nodes.map((node) => ({
        ...node,
        configKey: keyFor(node.configKey),
        configVersion: versions.get(node.configKey) ?? node.configVersion,
      })),
    };
    return { spec: drafted, drafts: versions.size };
  }

  async #put(path: SecretPath, fields: Record<string, unknown>): Promise<number> {
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt += 1) {
      const over = await this.#real.read(path);
      if (over.state === 'present' && JSON.stringify(over.fields) === JSON.stringify(fields)) return over.version;
      const result = await this.#real.write(path, fields, versionOf(over));
      if (result.state === 'written') return result.version;
    }
    throw new ProblemError({
      type: 'ClusterBusy',
      message: `Something else keeps writing ${nameOf(path)} in ${this.location}. No pin was changed.`,
      next: 'Let it finish, then run the same command again.',
    });
  }
}
