// The folder beside cluster.yaml that gets the translated patches and the secret values.
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join, parse } from 'node:path';
import { errorCode } from '../../adapters/error-code.js';
import { run } from '../../adapters/process/run.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { at, listAt, textAt } from '../../domain/config/tree.js';
import { ProblemError } from '../../domain/problems.js';
import { refusal } from '../files.js';

/** sops's name for each kind of key in a file, its flag, and the fields that name one. */
const KEYS = [
  ['age', '--age', (key) => textAt(key, 'recipient')],
  ['pgp', '--pgp', (key) => textAt(key, 'fp')],
  ['kms', '--kms', (key) => [textAt(key, 'arn'), textAt(key, 'role')].filter(Boolean).join('+')],
  ['gcp_kms', '--gcp-kms', (key) => textAt(key, 'resource_id')],
  [
    'azure_kv',
    '--azure-kv',
    (key) => `${textAt(key, 'vault_url')}/keys/${textAt(key, 'name')}/${textAt(key, 'version')}`,
  ],
  [
    'hc_vault',
    '--hc-vault-transit',
    (key) => `${textAt(key, 'vault_address')}/v1/${textAt(key, 'engine_path')}/keys/${textAt(key, 'key_name')}`,
  ],
] satisfies [string, string, (key: unknown) => string | undefined][];

/** To the keys of `sample`. A .sops.yaml is not used, since its rule for this name may encrypt only some values. */
async function encrypted(text: string, sample: string): Promise<string> {
  const yaml = parseSecretYaml(sample);
  const metadata = at(yaml.parsed && yaml.documents[0], 'sops');
  const groups = listAt(metadata, 'key_groups');
  const dotenv = [...sample.matchAll(/^sops_age__\w+_recipient=(\S+)/gm)].map(([, recipient]) => ({ recipient }));
  const keys = groups.length === 1 ? groups[0] : (metadata ?? { age: dotenv });
  const flags = KEYS.flatMap(([kind, flag, nameOf]) => {
    const names = listAt(keys, kind).map(nameOf);
    return names.length > 0 ? [`${flag}=${names.join(',')}`] : [];
  });
  const args = [
    '--config=/dev/null',
    '--encrypt',
    '--input-type=yaml',
    '--output-type=yaml',
    ...flags,
    { secret: text },
  ];
  const result = await run('sops', args, { timeoutMs: 300_000, env: process.env, mayPrompt: true });
  if (result.ended === 'exit' && result.code === 0) return result.stdout;
  throw new ProblemError(
    refusal(
      'Some values are secrets, and sops did not encrypt them to the keys of your other files.',
      'Check that you may encrypt with those keys, and that they are one key group.',
    ),
  );
}

export class Folder {
  readonly path: string;
  /** The files that hold secrets in clear. */
  readonly exposed = new Set<string>();
  readonly #written = new Map<string, string>();
  #created = false;

  constructor(clusterFile: string) {
    const { dir, name } = parse(clusterFile);
    this.path = join(dir, `${name}.d`);
  }

  get files(): string[] {
    return [...this.#written.keys()].toSorted();
  }

  /** Where a secret goes. It is encrypted if the user has a file that is. */
  secretPath(stem: string, sample: string | undefined): string {
    return join(this.path, `${stem}${sample ? '.sops' : ''}.yaml`);
  }

  /** Leaves the folder with exactly these files. */
  async replace(
    plain: ReadonlyMap<string, string>,
    secret: ReadonlyMap<string, string>,
    sample: string | undefined,
  ): Promise<void> {
    const all = new Map([...plain, ...secret]);
    this.exposed.clear();
    if (!sample) for (const path of secret.keys()) this.exposed.add(path);
    if (this.exposed.size > 0)
      all.set(join(this.path, '.gitignore'), [...this.exposed].map((it) => `/${parse(it).base}\n`).join(''));
    if (all.size === 0) return this.remove();
    await this.#create();
    for (const path of this.files.filter((it) => !all.has(it))) {
      await rm(path);
      this.#written.delete(path);
    }
    for (const [path, text] of all) {
      if (this.#written.get(path) === text) continue;
      await mkdir(parse(path).dir, { recursive: true });
      const isSecret = secret.has(path);
      await writeFile(path, isSecret && sample ? await encrypted(text, sample) : text, isSecret ? { mode: 0o600 } : {});
      this.#written.set(path, text);
    }
  }

  /** Only a folder that this conversion made. */
  async remove(): Promise<void> {
    if (this.#created) await rm(this.path, { recursive: true, force: true });
    this.#created = false;
    this.#written.clear();
  }

  async #create(): Promise<void> {
    if (this.#created) return;
    await mkdir(this.path).catch((error: unknown) => {
      const why = errorCode(error) === 'EEXIST' ? 'exists' : `cannot be made (${errorCode(error)})`;
      throw new ProblemError(refusal(`${this.path} ${why}.`, 'Remove it, or name another file with --output PATH.'));
    });
    this.#created = true;
  }
}
