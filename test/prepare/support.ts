import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parseAllDocuments, stringify } from 'yaml';
import { FileStore } from '../../src/adapters/store/file-store.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { type ClusterFile, readClusterFile } from '../../src/cluster-file/read.js';
import { ProblemError } from '../../src/domain/problems.js';
import { type Draft, draftOf } from '../../src/prepare/draft.js';
import { prepare, type Prepared } from '../../src/prepare/prepare.js';
import { freshSecrets } from '../support/configs.js';

export function node(name: string, fields: object = {}): object {
  const worker = name.startsWith('w');
  const address = `192.0.2.${(worker ? 20 : 10) + Number(name.at(-1))}`;
  return { name, role: worker ? 'worker' : 'controlplane', address, ...fields };
}

export function cluster(fields: object = {}): object {
  const versions = { talosVersion: 'v1.12.6', kubernetesVersion: 'v1.34.3' };
  return {
    cluster: 'lab',
    endpoint: 'https://192.0.2.11:6443',
    ...versions,
    installDisk: '/dev/sda',
    nodes: [node('cp1')],
    ...fields,
  };
}

let shared: string | undefined;

/** talosctl takes seconds over a bundle's RSA key, so only the tests of generating one have it do that. */
export function sharedBundle(): Promise<string> {
  return Promise.resolve((shared ??= freshSecrets()));
}

export function documentsIn(text: string): unknown[] {
  return parseAllDocuments(text).map((document): unknown => document.toJS());
}

export async function refusalOf(attempt: Promise<unknown>): Promise<ProblemError> {
  const error = await attempt.then(
    () => new Error('It was not refused.'),
    (thrown: unknown) => thrown,
  );
  if (error instanceof ProblemError) return error;
  throw error;
}

const real = createTalos();
let version: ReturnType<typeof real.checkTool> | undefined;
/** The real talosctl, which is asked for its version once. */
const talos = { ...real, checkTool: () => (version ??= real.checkTool()) };

/** A working folder and a store. */
export class Workplace {
  readonly folder: string;
  readonly store: SecretStore;
  readonly prefix: string;

  constructor(root: string, store: SecretStore = new FileStore(join(root, 'store')), prefix = 'talos/lab') {
    this.folder = join(root, 'work');
    this.store = store;
    this.prefix = prefix;
  }

  static async withBundle(root: string): Promise<Workplace> {
    const place = new Workplace(root);
    await place.put('secrets', { secrets: await sharedBundle() });
    return place;
  }

  write(name: string, content: string | Uint8Array): string {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  file(content: object | string): Promise<ClusterFile> {
    return readClusterFile(this.write('cluster.yaml', typeof content === 'string' ? content : stringify(content)));
  }

  async prepare(content: object | string, rotate?: string): Promise<Prepared> {
    return prepare({ file: await this.file(content), store: this.store, talos, rotate });
  }

  async draft(content: object | string): Promise<Draft> {
    return draftOf({ file: await this.file(content), store: this.store, talos });
  }

  async fields(key: string, version?: number): Promise<Record<string, unknown>> {
    const read = await this.store.read({ mount: 'secret', key: `${this.prefix}/${key}` }, version);
    if (read.state !== 'present') throw new Error(`${key} is ${read.state}.`);
    return read.fields;
  }

  async text(key: string, field = key): Promise<string> {
    return String((await this.fields(key))[field]);
  }

  async config(name: string): Promise<unknown[]> {
    return documentsIn(await this.text(`nodes/${name}`, 'config'));
  }

  async put(key: string, fields: Record<string, unknown>): Promise<void> {
    const path = { mount: 'secret', key: `${this.prefix}/${key}` };
    const read = await this.store.read(path);
    await this.store.write(path, fields, read.state === 'absent' ? 0 : read.version);
  }

  keys(): Promise<string[]> {
    return this.store.list({ mount: 'secret', key: this.prefix });
  }
}
