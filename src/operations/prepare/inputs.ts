// The files that cluster.yaml names, and the configs that it pins in the store.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { digestOf } from '../../adapters/digest.js';
import { decryptSops, isSopsEncrypted } from '../../adapters/sops.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import type { ClusterFile } from '../../cluster-file/read.js';
import type { FileNode } from '../../cluster-file/schema.js';
import { readText } from '../../cluster-file/text.js';
import { isMap } from '../../domain/config/tree.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import { MAX_CONFIG_BYTES } from '../../domain/spec/schema.js';
import { type Shelf, textIn } from './shelf.js';

export type Field = PropertyKey[];

/** YAML that may hold secrets, and the field of cluster.yaml that gave it. */
export interface Input {
  field: Field;
  text: string;
  documents: unknown[];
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

function parsed(text: string): Loaded {
  const yaml = parseSecretYaml(text);
  return yaml.parsed ? { text, documents: yaml.documents } : `is not valid YAML (${yaml.where})`;
}

/** Collects the problems of all inputs, so that they are reported at once. */
export class InputReader {
  readonly problems: Problem[] = [];
  readonly #file: ClusterFile;
  readonly #loaded = new Map<string, Loaded | ProblemError>();

  constructor(file: ClusterFile) {
    this.#file = file;
  }

  /** Relative to cluster.yaml, whose author may have used `~` or Windows's separator. */
  pathOf(written: string): string {
    const path = resolve(this.#file.folder, written.replace(/^~(?=[\\/])/, homedir));
    return existsSync(path) ? path : resolve(path.replaceAll('\\', '/'));
  }

  async file(field: Field, written: string | undefined, mostBytes = MAX_CONFIG_BYTES): Promise<Input | undefined> {
    if (written === undefined) return undefined;
    const path = this.pathOf(written);
    const known = this.#loaded.get(path);
    const loaded = known ?? (await this.#load(path, shownPath(written), mostBytes));
    this.#loaded.set(path, loaded);
    if (typeof loaded !== 'string' && !(loaded instanceof ProblemError)) return { field, ...loaded };
    if (known) return undefined;
    if (typeof loaded === 'string') this.refuse(field, `names ${shownPath(written)}, which ${loaded}`);
    else this.problems.push(...loaded.problems);
    return undefined;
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

  async #load(path: string, name: string, mostBytes: number): Promise<Loaded | ProblemError> {
    const read = await readText(path, mostBytes);
    if (!read.read) return read.why;
    try {
      return parsed(isSopsEncrypted(read.text) ? await decryptSops(read.text, name) : read.text);
    } catch (error) {
      if (error instanceof ProblemError) return error;
      throw error;
    }
  }
}

async function storedConfig(
  reader: InputReader,
  shelf: Shelf,
  { node, field, key }: Pick<NodeInputs, 'node' | 'field' | 'key'>,
): Promise<NodeInputs['given']> {
  const place = [...field, 'configDigest'];
  const read = await shelf.read(key, node.configVersion);
  const text = textIn(read, 'config');
  if (read.state !== 'present' || text === undefined) {
    return reader.refuse(place, `pins ${shelf.name(key)}, which holds no config`, 'SecretMissing');
  }
  if (digestOf(text) !== node.configDigest) {
    return reader.refuse(
      place,
      `is not the digest of ${shelf.name(key)}, which is ${digestOf(text)}`,
      'ConfigDigestMismatch',
    );
  }
  const loaded = parsed(text);
  if (typeof loaded === 'string') return reader.refuse(place, `pins a config that ${loaded}`, 'InvalidConfig');
  return { field: place, ...loaded, version: read.version };
}

export async function readNodeInputs(file: ClusterFile, reader: InputReader, shelf: Shelf): Promise<NodeInputs[]> {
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
    const place = { node, field: ['nodes', index], key: file.configKeys.get(node.name) ?? '' };
    const given = node.configDigest
      ? await storedConfig(reader, shelf, place)
      : await reader.file([...place.field, 'config'], node.config);
    const ownPatches = await reader.list([...place.field, 'patches'], node.patches);
    inputs.push({ ...place, sharedPatches: shared[node.role], ownPatches, given });
  }
  return inputs;
}
