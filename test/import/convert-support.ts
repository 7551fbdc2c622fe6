import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { ConfigGenerator } from '../../src/adapters/talos/generate.js';
import { byIdentity } from '../../src/domain/config/diff.js';
import { convertCluster, type ConvertRequest } from '../../src/import/convert/convert.js';
import { documentsIn } from '../prepare/support.js';
import { configs, Project } from './support.js';

export const PLAIN = '376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba';
export const LONGHORN = '613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245';

export const document = (kind: string, fields: object) => ({ apiVersion: 'v1alpha1', kind, ...fields });
export const hostname = (name: string) => document('HostnameConfig', { hostname: name, auto: 'off' });
export const install = (id: string, disk = '/dev/sda') => ({
  machine: { install: { disk, image: `factory.talos.dev/metal-installer/${id}:v1.12.6` } },
});

/** What the old tool rendered: the real talosctl's config with these patches. */
export async function rendered(role: 'controlplane' | 'worker', ...patches: object[]): Promise<string> {
  const made = await new ConfigGenerator('talosctl').config({
    secrets: configs.secrets,
    cluster: 'orchard',
    endpoint: 'https://192.0.2.10:6443',
    contract: 'v1.12',
    kubernetesVersion: '1.34.3',
    role,
    patches: patches.map((patch) => stringify(patch)),
  });
  if (!made.made) throw new Error(made.reason);
  return made.text;
}

/** For a comparison that owes nothing to the conversion's own. */
export function byKind(documents: unknown[]): unknown {
  const text = JSON.stringify(Object.fromEntries(byIdentity(documents)));
  return JSON.parse(text, (_, value: unknown) => (JSON.stringify(value) === '{}' ? undefined : value));
}

export class Conversion extends Project {
  convert(source = '.', request: Partial<ConvertRequest> = {}) {
    return convertCluster({ source: join(this.folder, source), path: this.path, env: {}, ...request });
  }

  read(name: string): string {
    return readFileSync(join(this.folder, name), 'utf8');
  }

  get yaml() {
    return parse(this.read('cluster.yaml')) as Record<string, unknown> & { nodes: Record<string, unknown>[] };
  }

  /** All that the conversion wrote. */
  get written(): string {
    const names = readdirSync(this.folder, { recursive: true, encoding: 'utf8' });
    const own = names.filter((name) => /^cluster\.(yaml|d)/.test(name) && statSync(join(this.folder, name)).isFile());
    return own.map((name) => this.read(name)).join('\n');
  }

  /** What `prepare` stores for each node, and what the old tool rendered for it. */
  async sides(old: Record<string, string>): Promise<[unknown[], unknown[]]> {
    await this.prepared();
    const stored = await Promise.all(Object.keys(old).map((name) => this.config(name)));
    return [stored.map(byKind), Object.values(old).map((text) => byKind(documentsIn(text)))];
  }
}
