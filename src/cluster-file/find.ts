// A cluster's file by the cluster's name, in a repository that may hold several.
import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { dirname, join, relative, resolve } from 'node:path';
import { MAX_LOCK_BYTES } from './lock.js';
import { parseTree } from './parse-tree.js';
import { asTyped, readText } from './text.js';
import { childOf } from './tree.js';
import { textOf } from './values.js';

const MOST_DEPTH = 5;
const MOST_FOLDERS_A_LEVEL = 2000;

function repositoryOf(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder;
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder));
}

async function describes(path: string, name: string): Promise<boolean> {
  const file = await readText(path, MAX_LOCK_BYTES);
  if (!file.read || !file.text.includes(name)) return false;
  const { tree } = parseTree(asTyped(file.text));
  return textOf(childOf(tree, 'cluster')) === name && childOf(tree, 'nodes') !== undefined;
}

/** This folder's file if it is of that cluster, or else all in the repository. Outside one, all below this folder. */
export async function findClusterFiles(name: string, fileNames: readonly string[], from = '.'): Promise<string[]> {
  const fileOf = async (folder: string): Promise<string[]> => {
    const path = fileNames.map((it) => join(folder, it)).find((it) => existsSync(it));
    return path !== undefined && (await describes(path, name)) ? [from === '.' ? relative('.', path) : path] : [];
  };
  const found = await fileOf(from);
  let folders = found.length > 0 ? [] : [(from === '.' && repositoryOf(resolve(from))) || from];
  for (let depth = 0; depth <= MOST_DEPTH; depth++) {
    const below: string[] = [];
    for (const folder of folders) {
      found.push(...(await fileOf(folder)));
      const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
      const inner = entries.filter((it) => it.isDirectory() && !/^(\.|node_modules$)/.test(it.name));
      below.push(...inner.map((it) => join(folder, it.name)));
    }
    folders = below.slice(0, MOST_FOLDERS_A_LEVEL);
  }
  return found.toSorted();
}
