// The files that cluster.yaml names.
import { decryptSops, isSopsEncrypted } from '../adapters/sops.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { QUOTE_EXPRESSION } from '../cluster-file/parse-tree.js';
import type { ClusterFile } from '../cluster-file/read.js';
import type { FileNode } from '../cluster-file/schema.js';
import { pathFrom, readText, shownPath } from '../cluster-file/text.js';
import type { Tree } from '../cluster-file/tree.js';
import type { FieldPath } from '../domain/diff/decrypted.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { MAX_CONFIG_BYTES } from '../domain/spec/schema.js';
import { decryptedFields, distinct } from './decrypted.js';
import { sealedPatch } from './filled-patch.js';

export type Field = PropertyKey[];

/** YAML that may hold secrets, and the field of cluster.yaml that gave it. */
export interface Input {
  field: Field;
  /** The file that it came from, where that is safe to show. */
  name?: string | undefined;
  text: string;
  documents: unknown[];
  /** The fields whose values sops decrypted. */
  decrypted?: FieldPath[] | undefined;
  /** The file's own text, where sops encrypted it. */
  encrypted?: string | undefined;
  /** It has stand-ins for secrets that were not read. `opaque` where those hide even what it is a patch of. */
  unread?: 'values' | 'opaque' | undefined;
  /** Its documents without what expressions gave, which is a value whatever it looks like. */
  written?: unknown[] | undefined;
  /** Its documents, where it had expressions or a `when`. */
  filled?: Tree[] | undefined;
}

export function decryptedIn(nodes: readonly NodeInputs[]): FieldPath[] {
  const inputs = nodes.flatMap(({ given, sharedPatches, ownPatches }) => given ?? [...sharedPatches, ...ownPatches]);
  return distinct([...new Set(inputs)].flatMap(({ decrypted = [] }) => decrypted));
}

export interface NodeInputs {
  node: FileNode;
  field: Field;
  key: string;
  /** For all nodes, then for its role and its groups. */
  sharedPatches: Input[];
  ownPatches: Input[];
  /** Whether the file has shared patches, which apply to no `given` config. */
  hasSharedPatches: boolean;
  /** A config that firstboot does not render. It has a version where it came from the store. */
  given: (Input & { version?: number }) | undefined;
}

type Loaded = Omit<Input, 'field'> | string;

export function parsed(text: string, encrypted?: string): Loaded {
  const yaml = parseSecretYaml(text);
  if (yaml.parsed)
    return {
      text,
      encrypted,
      documents: yaml.documents,
      decrypted: encrypted ? decryptedFields(yaml.documents, encrypted) : undefined,
    };
  const template = /\{\{-?\s*(\.|if |range |with |end\b|env )|\{%/.test(text);
  const hint = template ? '. It is a template for another tool: firstboot import --convert translates those' : '';
  return `is not valid YAML (${yaml.where})${hint || (text.includes('${{') ? `: ${QUOTE_EXPRESSION}` : '')}`;
}

/** Collects the problems of all inputs, so that they are reported at once. */
export class InputReader {
  readonly problems: Problem[] = [];
  readonly #file: ClusterFile;
  readonly #signal: AbortSignal | undefined;
  /** By path. Undefined for a file that has been refused, so that it is reported once. */
  readonly #loaded = new Map<string, Omit<Input, 'field'> | undefined>();

  /** The encrypted files, where they are not to be decrypted. */
  readonly unread: Set<string> | undefined;

  constructor(file: ClusterFile, signal: AbortSignal | undefined, { keyless = false } = {}) {
    this.unread = keyless ? new Set() : undefined;
    this.#file = file;
    this.#signal = signal;
  }

  pathOf(written: string): string {
    return pathFrom(this.#file.folder, written);
  }

  /** A file's text, decrypted if it is encrypted. */
  async text(
    field: Field,
    written: string | undefined,
    mostBytes: number,
  ): Promise<Pick<Input, 'text' | 'encrypted' | 'unread'> | undefined> {
    if (written === undefined) return undefined;
    if (/^https?:\/\//i.test(written)) return this.refuse(field, 'is a URL: download it, and name the file');
    const name = shownPath(written);
    const read = await readText(this.pathOf(written), mostBytes);
    if (!read.read) return this.refuse(field, `names ${name}, which ${read.why}`);
    if (!isSopsEncrypted(read.text)) return { text: read.text };
    if (this.unread?.add(name)) return { ...sealedPatch(read.text), encrypted: read.text };
    const text = await this.decrypt(read.text, name);
    return text === undefined ? undefined : { text, encrypted: read.text };
  }

  async decrypt(text: string, name: string): Promise<string | undefined> {
    try {
      return await decryptSops(text, name, this.#signal);
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error;
      this.problems.push(...error.problems);
      return undefined;
    }
  }

  async file(field: Field, written: string | undefined, mend = (text: string) => text): Promise<Input | undefined> {
    if (written === undefined) return undefined;
    const path = this.pathOf(written);
    if (!this.#loaded.has(path)) {
      const read = await this.text(field, written, MAX_CONFIG_BYTES);
      const yaml = read && parsed(read.encrypted ? read.text : mend(read.text), read.encrypted);
      const loaded = typeof yaml === 'string' ? this.refuse(field, `names ${shownPath(written)}, which ${yaml}`) : yaml;
      this.#loaded.set(path, loaded && { ...loaded, unread: read?.unread });
    }
    const loaded = this.#loaded.get(path);
    return loaded && { field, ...loaded, name: shownPath(written) === written ? written : undefined };
  }

  refuse(field: Field, message: string, type?: Problem['type']): undefined {
    this.problems.push(this.#file.problemAt({ path: field, message }, type));
    return undefined;
  }
}
