import { existsSync } from 'node:fs';
import { devNull } from 'node:os';
import { delimiter, join } from 'node:path';
import { findKubeconfig, type KubeconfigAccess, readKubeconfig } from '../activities/secrets.js';
import { caFingerprint, certificatesIn, isSignedBy, toBase64 } from '../adapters/credentials/certificates.js';
import { type Kubeconfig, renderKubeconfig } from '../adapters/credentials/kubeconfig.js';
import { type Environment, userHome } from '../adapters/home.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { at, listAt, textAt } from '../domain/config/tree.js';
import {
  type Edit,
  edited,
  firstUsable,
  leftAlone,
  type OwnFile,
  readOwnFile,
  type Saved,
  unreadable,
  whileLocked,
  writeOwnFile,
} from './own-file.js';

export interface StoredKubeconfig {
  text: string;
  kubeconfig: Kubeconfig;
}

type Kind = 'cluster' | 'user' | 'context';

const KINDS: Kind[] = ['cluster', 'user', 'context'];

export async function storedKubeconfig(store: SecretStore, access: KubeconfigAccess): Promise<StoredKubeconfig> {
  const stored = await findKubeconfig({ store }, access);
  if (stored) return stored;
  const kubeconfig = await readKubeconfig({ store }, access);
  return { kubeconfig, text: renderKubeconfig(kubeconfig) };
}

/** The files that kubectl reads, in its order. */
export function kubeconfigPaths(env: Environment): string[] {
  const listed = (env['KUBECONFIG'] ?? '').split(delimiter).filter((path) => path.trim() !== '');
  const paths = listed.map((path) => path.replace(/^~(?=\/)/, () => userHome(env)));
  return paths.length > 0 ? [...new Set(paths)] : [join(userHome(env), '.kube', 'config')];
}

async function readKubeFile(path: string): Promise<OwnFile> {
  const file = await readOwnFile(path);
  const { kind, apiVersion, ...rest } = file.content;
  const sections = KINDS.map((it) => file.content[`${it}s`]).filter((section) => section !== undefined);
  const shaped = sections.every((section) => section === null || Array.isArray(section));
  const known = kind === undefined ? sections.length > 0 || Object.keys(rest).length === 0 : kind === 'Config';
  if (!shaped || !known || (apiVersion ?? 'v1') !== 'v1') throw unreadable(path, 'is not a kubeconfig');
  return file;
}

function isOurCluster(cluster: unknown, { ca }: Kubeconfig): boolean {
  return caFingerprint(textAt(cluster, 'certificate-authority-data')) === caFingerprint(ca);
}

function isOurUser(user: unknown, { authorities, client }: Kubeconfig): boolean {
  const [certificate] = certificatesIn(textAt(user, 'client-certificate-data'));
  return certificate?.subject === client.subject && isSignedBy(certificate, authorities);
}

/** Replaces only an earlier kubeconfig of the same cluster. */
export function writeKubeconfig({ text, kubeconfig }: StoredKubeconfig, path: string): Promise<Saved> {
  return whileLocked(path, async () => {
    const file = await readKubeFile(path);
    const ours =
      listAt(file.content, 'clusters').every((entry) => isOurCluster(at(entry, 'cluster'), kubeconfig)) &&
      listAt(file.content, 'users').every((entry) => isOurUser(at(entry, 'user'), kubeconfig));
    if (!ours && file.text !== text) {
      throw leftAlone(
        path,
        'holds the keys of another cluster or user',
        'Add --merge to keep both, or remove it first.',
      );
    }
    return { path, context: kubeconfig.context, changed: await writeOwnFile(file, text), current: true, notes: [] };
  });
}

/** The files as kubectl sees them together: the first one to define a name wins. */
class Chain {
  readonly edits = new Map<OwnFile, Edit[]>();
  readonly notes: string[] = [];

  constructor(
    readonly files: readonly OwnFile[],
    readonly home: OwnFile,
  ) {}

  edit(file: OwnFile, ...edits: Edit[]): void {
    this.edits.set(file, [...(this.edits.get(file) ?? []), ...edits]);
  }

  /** Puts an entry under its name, or under the next one where another has that. Returns the name. */
  put(kind: Kind, wanted: string, fields: Record<string, string>, isOurs: (value: unknown) => boolean): string {
    const name = firstUsable(wanted, (candidate) => {
      const other = this.#find(kind, candidate);
      return !other || isOurs(other.value);
    });
    if (name !== wanted)
      this.notes.push(`Another ${kind} has the name "${wanted}" and was kept. This one is "${name}".`);
    const found = this.#find(kind, name);
    const section = `${kind}s`;
    if (!found) {
      this.edit(this.home, [[section, listAt(this.home.content, section).length], { name, [kind]: fields }]);
      return name;
    }
    for (const [field, value] of Object.entries(fields)) {
      if (textAt(found.value, field) === value) continue;
      this.edit(found.file, [[section, found.index, kind, field], value]);
      if (field === 'server') this.notes.push(`The cluster "${name}" had another server, and now has ${value}.`);
    }
    return name;
  }

  #find(kind: Kind, name: string): { file: OwnFile; index: number; value: unknown } | undefined {
    for (const file of this.files) {
      const entries = listAt(file.content, `${kind}s`);
      const index = entries.findIndex((entry) => textAt(entry, 'name') === name);
      if (index >= 0) return { file, index, value: at(entries[index], kind) };
    }
    return undefined;
  }
}

/** As with kubectl, an entry is updated in place, and a new one goes to the first file that exists, else the last. */
export function mergeKubeconfig({ kubeconfig }: StoredKubeconfig, listed: readonly string[]): Promise<Saved> {
  // People put /dev/null in the list to have kubectl read nothing there.
  const paths = listed.some((it) => it !== devNull) ? listed.filter((it) => it !== devNull) : listed;
  const path = paths.find((it) => existsSync(it)) ?? paths.at(-1) ?? '';
  return whileLocked(path, async () => {
    const home = await readKubeFile(path);
    const chain = new Chain(await Promise.all(paths.map(async (it) => (it === path ? home : readKubeFile(it)))), home);
    if (home.content['kind'] === undefined) chain.edit(home, [['apiVersion'], 'v1'], [['kind'], 'Config']);

    const { server, ca, crt, key } = kubeconfig;
    const trust = { server, 'certificate-authority-data': toBase64(ca) };
    const keys = { 'client-certificate-data': toBase64(crt), 'client-key-data': toBase64(key) };
    const cluster = chain.put('cluster', kubeconfig.clusterName, trust, (it) => isOurCluster(it, kubeconfig));
    const user = chain.put('user', kubeconfig.context, keys, (it) => isOurUser(it, kubeconfig));
    const joinsThem = (it: unknown): boolean => textAt(it, 'cluster') === cluster && textAt(it, 'user') === user;
    const context = chain.put('context', kubeconfig.context, { cluster, user }, joinsThem);
    const current = chain.files.map((file) => textAt(file.content, 'current-context')).find(Boolean);
    if (current === undefined) chain.edit(home, [['current-context'], context]);

    const texts = [...chain.edits].map(([file, edits]) => [file, edited(file, edits)] as const);
    for (const [file, text] of texts) await writeOwnFile(file, text);
    const where = texts.at(-1)?.[0].path ?? path;
    return {
      path: where,
      context,
      changed: texts.length > 0,
      current: (current ?? context) === context,
      notes: chain.notes,
    };
  });
}
