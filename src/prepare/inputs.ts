// The files that cluster.yaml names, and the configs that it pins in the store.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { digestOf } from '../adapters/digest.js';
import { decryptSops, isSopsEncrypted } from '../adapters/sops.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import type { ClusterFile } from '../cluster-file/read.js';
import type { FileNode } from '../cluster-file/schema.js';
import { readText } from '../cluster-file/text.js';
import { isMap } from '../domain/config/tree.js';
import type { FieldPath } from '../domain/diff/decrypted.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { MAX_CONFIG_BYTES } from '../domain/spec/schema.js';
import { decryptedFields, distinct } from './decrypted.js';
import { keyName, type Keys, readKey, textIn } from './keys.js';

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
}

export function decryptedIn(nodes: readonly NodeInputs[]): FieldPath[] {
  const inputs = nodes.flatMap(({ given, sharedPatches, ownPatches }) => given ?? [...sharedPatches, ...ownPatches]);
  return distinct([...new Set(inputs)].flatMap(({ decrypted = [] }) => decrypted));
}

export interface NodeInputs {
  node: FileNode;
  field: Field;
  key: string;
  /** For all nodes, then for its role. */
  sharedPatches: Input[];
  ownPatches: Input[];
  /** A config that firstboot does not render. It has a version where it came from the store. */
  given: (Input & { version?: number }) | undefined;
}

type Loaded = Omit<Input, 'field'> | string;

/** A secret can be pasted where a path belongs, so only what looks like a file's name is shown. */
function shownPath(path: string): string {
  return /(\.(ya?ml|json|patch|tgz)|\btalosconfig)$/i.test(path) && path.length < 200 ? path : 'a file';
}

function parsed(text: string, encrypted?: string): Loaded {
  const yaml = parseSecretYaml(text);
  if (yaml.parsed)
    return {
      text,
      documents: yaml.documents,
      decrypted: encrypted ? decryptedFields(yaml.documents, encrypted) : undefined,
    };
  const template = /\{\{-?\s*(\.|if |range |with |end\b|env )|\{%/.test(text);
  return `is not valid YAML (${yaml.where})${template ? '. It is a template for another tool, and firstboot fills in nothing' : ''}`;
}

/** Collects the problems of all inputs, so that they are reported at once. */
export class InputReader {
  readonly problems: Problem[] = [];
  readonly #file: ClusterFile;
  readonly #signal: AbortSignal | undefined;
  /** By path. Undefined for a file that has been refused, so that it is reported once. */
  readonly #loaded = new Map<string, Omit<Input, 'field'> | undefined>();

  constructor(file: ClusterFile, signal: AbortSignal | undefined) {
    this.#file = file;
    this.#signal = signal;
  }

  /** Relative to cluster.yaml, whose author may have used `~` or Windows's separator. */
  pathOf(written: string): string {
    const path = resolve(this.#file.folder, written.replace(/^~(?=[\\/])/, homedir));
    return existsSync(path) ? path : resolve(path.replaceAll('\\', '/'));
  }

  /** A file's text, decrypted if it is encrypted. */
  async text(
    field: Field,
    written: string | undefined,
    mostBytes: number,
  ): Promise<{ text: string; encrypted?: string } | undefined> {
    if (written === undefined) return undefined;
    if (/^https?:\/\//i.test(written)) return this.refuse(field, 'is a URL: download it, and name the file');
    const name = shownPath(written);
    const read = await readText(this.pathOf(written), mostBytes);
    if (!read.read) return this.refuse(field, `names ${name}, which ${read.why}`);
    try {
      if (!isSopsEncrypted(read.text)) return { text: read.text };
      return { text: await decryptSops(read.text, name, this.#signal), encrypted: read.text };
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error;
      this.problems.push(...error.problems);
      return undefined;
    }
  }

  async file(field: Field, written: string | undefined): Promise<Input | undefined> {
    if (written === undefined) return undefined;
    const path = this.pathOf(written);
    if (!this.#loaded.has(path)) {
      const read = await this.text(field, written, MAX_CONFIG_BYTES);
      const yaml = read && parsed(read.text, read.encrypted);
      const loaded = typeof yaml === 'string' ? this.refuse(field, `names ${shownPath(written)}, which ${yaml}`) : yaml;
      this.#loaded.set(path, loaded);
    }
    const loaded = this.#loaded.get(path);
    return loaded && { field, ...loaded, name: shownPath(written) === written ? written : undefined };
  }

  /** Each entry is YAML in place, YAML in a string, or the path of a file, with or without talosctl's `@`. */
  async list(field: Field, entries: readonly unknown[] = []): Promise<Input[]> {
    const inputs: (Input | undefined)[] = [];
    for (const [index, entry] of entries.entries()) inputs.push(await this.entry([...field, index], entry));
    return inputs.filter((input) => input !== undefined);
  }

  /** Undefined also for one that holds nothing but comments. */
  async entry(field: Field, entry: unknown): Promise<Input | undefined> {
    const isPath = typeof entry === 'string' && !/\n|^[[{]|: /.test(entry);
    const input = isPath
      ? await this.file(field, entry.replace(/^@/, ''))
      : this.#inline(field, typeof entry === 'string' ? entry : this.#file.yamlAt(field));
    return input?.documents.some((document) => !isMap(document) || Object.keys(document).length > 0)
      ? input
      : undefined;
  }

  refuse(field: Field, message: string, type?: Problem['type']): undefined {
    this.problems.push(this.#file.problemAt({ path: field, message }, type));
    return undefined;
  }

  #inline(field: Field, text: string): Input | undefined {
    const loaded = parsed(text);
    return typeof loaded === 'string' ? this.refuse(field, loaded) : { field, ...loaded };
  }
}

async function storedConfig(
  reader: InputReader,
  context: Keys,
  { node, field, key }: Pick<NodeInputs, 'node' | 'field' | 'key'>,
): Promise<NodeInputs['given']> {
  const place = [...field, 'configDigest'];
  const read = await readKey(context, key, node.configVersion);
  const text = textIn(read, 'config');
  if (read.state !== 'present' || text === undefined) {
    return reader.refuse(place, `pins ${keyName(context, key)}, which holds no config`, 'SecretMissing');
  }
  if (digestOf(text) !== node.configDigest) {
    return reader.refuse(
      place,
      `is not the digest of ${keyName(context, key)}, which is ${digestOf(text)}`,
      'ConfigDigestMismatch',
    );
  }
  const loaded = parsed(text);
  if (typeof loaded === 'string') return reader.refuse(place, `pins a config that ${loaded}`, 'InvalidConfig');
  return { field: place, ...loaded, version: read.version };
}

export async function readNodeInputs(
  context: Keys,
  reader: InputReader,
  wanted: (node: FileNode) => boolean = () => true,
): Promise<NodeInputs[]> {
  const { file } = context;
  const { patches = [], nodes } = file.content;
  const group = async (name: 'all' | 'controlplane' | 'worker'): Promise<Input[]> => {
    if (!Array.isArray(patches)) return reader.list(['patches', name], patches[name]);
    return name === 'all' ? reader.list(['patches'], patches) : [];
  };
  const all = await group('all');
  const shared = {
    controlplane: [...all, ...(await group('controlplane'))],
    worker: [...all, ...(await group('worker'))],
  };
  const inputs: NodeInputs[] = [];
  for (const [index, node] of nodes.entries()) {
    if (!wanted(node)) continue;
    const place = { node, field: ['nodes', index], key: file.configKeys.get(node.name) ?? '' };
    const given = node.configDigest
      ? await storedConfig(reader, context, place)
      : await reader.file([...place.field, 'config'], node.config);
    const ownPatches = await reader.list([...place.field, 'patches'], node.patches);
    inputs.push({ ...place, sharedPatches: shared[node.role], ownPatches, given });
  }
  return inputs;
}
