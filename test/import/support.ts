import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach } from '@jest/globals';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { importCluster, type ImportRequest } from '../../src/import/import.js';
import { prepare } from '../../src/prepare/prepare.js';
import { clusterConfigs } from '../support/configs.js';
import { scratchFolders } from '../support/folders.js';
import { refusalOf, Workplace } from '../prepare/support.js';

export const scratch = scratchFolders();
export const fixture = (name: string): string => readFileSync(new URL(`fixtures/${name}`, import.meta.url), 'utf8');
export const configs = clusterConfigs({ endpoint: '192.0.2.10', name: 'orchard' });
export const link = (address: string, more: object = {}) => ({
  machine: { network: { interfaces: [{ interface: 'eth0', addresses: [`${address}/24`], ...more }] } },
});
export const worker = configs.config({ role: 'worker' });

export const ageKey = execFileSync('age-keygen', { encoding: 'utf8', stdio: 'pipe', env: process.env });
export const encrypt = (path: string, keys = '.*'): unknown =>
  execFileSync('sops', ['-e', '-i', '--encrypted-regex', keys, '--age', /age1\w+/.exec(ageKey)![0], path], {
    env: process.env,
  });
afterEach(() => {
  delete process.env['SOPS_AGE_KEY'];
});

export class Project extends Workplace {
  readonly path = join(this.folder, 'cluster.yaml');

  constructor(files: Record<string, string | Uint8Array>) {
    super(scratch(), undefined, 'talos/orchard');
    for (const [name, text] of Object.entries(files)) this.write(name, text);
  }

  import(source = '.', request: Partial<ImportRequest> = {}) {
    return importCluster({ source: join(this.folder, source), path: this.path, env: {}, ...request });
  }

  async content() {
    return (await readClusterFile(this.path)).content;
  }

  async prepared() {
    return prepare({ file: await readClusterFile(this.path), store: this.store });
  }

  async refusal(source?: string, request?: Partial<ImportRequest>): Promise<string> {
    const { message } = await refusalOf(this.import(source, request));
    if (existsSync(this.path)) throw new Error('It was refused, and still wrote the file.');
    return message;
  }
}
