// Other tools' files. What sops decrypts stays in memory.
import { statSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { decryptSops, isSopsEncrypted } from '../adapters/sops.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { parseTree } from '../cluster-file/parse-tree.js';
import { flawError } from '../cluster-file/source.js';
import { asTyped, readText } from '../cluster-file/text.js';
import { shownKey, type Tree } from '../cluster-file/tree.js';
import { isMap } from '../domain/config/tree.js';
import { listOf, type Problem, ProblemError } from '../domain/problems.js';
import { MAX_CONFIG_BYTES } from '../domain/spec/schema.js';

const INVENTORIES = ['talconfig.yaml', 'talconfig.yml', 'topf.yaml', 'topf.yml'];
const SEARCH_DEPTH = 4;
const MOST_FOLDERS_A_LEVEL = 1000;

export function refusal(message: string, next: string): Problem {
  return { type: 'InvalidSpec', message: `${message} Nothing was written.`, next };
}

function kindOf(path: string): 'file' | 'folder' | undefined {
  try {
    return statSync(path).isDirectory() ? 'folder' : 'file';
  } catch {
    return undefined;
  }
}

export const isFile = (path: string): boolean => kindOf(path) === 'file';
export const isFolder = (path: string): boolean => kindOf(path) === 'folder';

export function inventoriesIn(folder: string): string[] {
  return INVENTORIES.map((name) => join(folder, name)).filter(isFile);
}

/** The inventories nearest below a folder, since a repository keeps its own in talos/ or the like. */
export async function inventoriesBelow(top: string): Promise<string[]> {
  let folders = [top];
  for (let depth = 0; depth < SEARCH_DEPTH; depth++) {
    const below = folders.map(async (folder) =>
      (await readdir(folder, { withFileTypes: true }).catch(() => []))
        .filter((entry) => entry.isDirectory() && !/^(\.|node_modules$)/.test(entry.name))
        .map((entry) => join(folder, entry.name)),
    );
    folders = (await Promise.all(below)).flat().slice(0, MOST_FOLDERS_A_LEVEL);
    const found = folders.flatMap(inventoriesIn);
    if (found.length > 0) return found.toSorted();
  }
  return [];
}

export async function rawText(path: string): Promise<string> {
  const file = await readText(path, MAX_CONFIG_BYTES);
  if (file.read) return file.text;
  throw new ProblemError(
    refusal(`${path} ${file.why}.`, file.missing ? 'Check the path.' : 'Make it readable, or name another file.'),
  );
}

export async function plainText(path: string): Promise<string> {
  const text = await rawText(path);
  return isSopsEncrypted(text) ? decryptSops(text, path) : text;
}

/** Text in place of the documents is a sentence that says why there are none. */
export async function documentsAt(path: string): Promise<unknown[] | string> {
  try {
    const yaml = parseSecretYaml(await plainText(path));
    return yaml.parsed ? yaml.documents : `${path} is not valid YAML (${yaml.where}).`;
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    const [{ message, next }] = error.problems;
    return `${message.replace(/ Nothing was \w+\.$/, '')} ${next}`;
  }
}

/** Every scalar is the text that was typed, so that a hostname 007 or a version 1.30 stays as it is. */
function textValues(tree: Tree): unknown {
  if (tree.kind === 'scalar') return tree.value === null ? undefined : tree.text.trim();
  if (tree.kind === 'list') return tree.items.map(textValues);
  return Object.fromEntries([...tree.entries].map(([key, entry]) => [key, textValues(entry.value)]));
}

function parseInventory(text: string, path: string): Record<string, unknown> {
  const { tree, flaws } = parseTree(asTyped(text));
  if (!tree || flaws.length > 0) throw flawError(path, flaws);
  const content = textValues(tree);
  if (isMap(content)) return content;
  throw new ProblemError(refusal(`${path} is not a map of keys.`, 'Name a talconfig.yaml or topf.yaml.'));
}

function decryptedValues(sealed: unknown, plain: unknown): string[] {
  if (typeof sealed === 'string') return sealed.startsWith('ENC[') && typeof plain === 'string' ? [plain] : [];
  if (Array.isArray(sealed) && Array.isArray(plain)) {
    // sops keeps a comment in a list as an item.
    const items = sealed.filter((item) => !(typeof item === 'string' && item.endsWith('type:comment]')));
    return items.flatMap((item, index) => decryptedValues(item, plain[index]));
  }
  if (!isMap(sealed) || !isMap(plain)) return [];
  // Of topf's template data, only an address or a MAC can reach cluster.yaml. A shorter value would match by chance.
  return Object.keys(plain).flatMap((key) =>
    decryptedValues(sealed[key], plain[key]).filter((value) => key !== 'data' || value.length >= 7),
  );
}

export interface InventoryFile {
  path: string;
  content: Record<string, unknown>;
  /** The values that are encrypted on disk. */
  hidden: string[];
}

export async function readInventory(path: string): Promise<InventoryFile> {
  const text = await rawText(path);
  const stored = parseInventory(text, path);
  if (!isSopsEncrypted(text)) return { path, content: stored, hidden: [] };
  const content = parseInventory(await decryptSops(text, path), path);
  return { path, content, hidden: decryptedValues(stored, content) };
}

/** A note on the keys that the file's own tool does not read, since their authors expect an effect. */
export function unknownKeys(
  tool: string,
  places: [where: string, value: unknown, known: readonly string[]][],
): string[] {
  const found = places.flatMap(([where, value, known]) =>
    Object.keys(isMap(value) ? value : {})
      .filter((key) => !known.includes(key) && !/^(x-|[._$])/.test(key))
      .map((key) => `${shownKey(key)} ${where}`),
  );
  if (found.length === 0) return [];
  return [`Keys that ${tool} does not know are in no rendered config: ${listOf([...new Set(found)])}.`];
}
