// Finds the folders of the store that hold a cluster.
import { mapBounded } from '../adapters/each.js';
import type { SecretPath, SecretStore } from '../adapters/store/secret-store.js';
import { isProblem } from './faults.js';

export const READS_AT_ONCE = 32;
const MOST_DEPTH = 5;
/** A mount that other teams share may be of any size. */
const MOST_OTHER_FOLDERS = 2000;
const CLUSTER_FOLDERS = ['nodes/', 'state/', 'audit/'];

export interface Folder extends SecretPath {
  /** What is directly in it. */
  names: string[];
}

export const textOf = ({ mount, key }: SecretPath): string => (key ? `${mount}/${key}` : mount);

function holdsCluster({ names }: Folder): boolean {
  const hasKeys = names.includes('talosconfig') || names.includes('secrets') || names.includes('kubeconfig');
  return names.filter((name) => CLUSTER_FOLDERS.includes(name)).length >= (hasKeys ? 1 : 2);
}

/** A search of some folders and all below them. It looks at no folder twice. */
export class Search {
  readonly warnings: string[] = [];
  readonly #store: SecretStore;
  readonly #seen: Set<string>;

  constructor(store: SecretStore, ledger: SecretPath) {
    this.#store = store;
    this.#seen = new Set([textOf(ledger)]);
  }

  /** A root that may not be listed throws. */
  async under(root: SecretPath): Promise<Folder[]> {
    if (this.#seen.has(textOf(root))) return [];
    this.#seen.add(textOf(root));
    const found: Folder[] = [];
    let level: Folder[] = [{ ...root, names: await this.#store.list(root) }];
    for (let depth = 0, others = 0; level.length > 0; depth += 1) {
      found.push(...level.filter(holdsCluster));
      others += level.filter((folder) => !holdsCluster(folder)).length;
      const below = level.flatMap((folder) => this.#foldersIn(folder));
      if (below.length > 0 && (depth === MOST_DEPTH || others > MOST_OTHER_FOLDERS)) {
        this.warnings.push(`${textOf(root)} is too large or deep to search whole. Name a folder in it with --under.`);
        break;
      }
      for (const path of below) this.#seen.add(textOf(path));
      level = await mapBounded(below, READS_AT_ONCE, (path) => this.#list(path));
    }
    return found;
  }

  #foldersIn(folder: Folder): SecretPath[] {
    const own = holdsCluster(folder) ? [...CLUSTER_FOLDERS, 'tls/'] : [];
    return folder.names
      .filter((name) => name.endsWith('/') && !own.includes(name))
      .map((name) => ({ mount: folder.mount, key: [folder.key, name.slice(0, -1)].filter(Boolean).join('/') }))
      .filter((path) => !this.#seen.has(textOf(path)));
  }

  async #list(path: SecretPath): Promise<Folder> {
    try {
      return { ...path, names: await this.#store.list(path) };
    } catch (error) {
      if (!isProblem(error, 'StoreDenied')) throw error;
      this.warnings.push(`This login may not list ${textOf(path)}, so it was not searched.`);
      return { ...path, names: [] };
    }
  }
}
