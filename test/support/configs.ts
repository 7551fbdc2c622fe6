import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { parse, parseAllDocuments, stringify } from 'yaml';
import { fields, isFields, text, type Fields } from '../../src/simulator/data.js';
import { fromBase64, issue, toBase64, YEAR_MS, type Pair } from '../../src/simulator/pki.js';

export type Role = 'controlplane' | 'worker';

export interface ClusterOptions {
  /** A URL, or an address that gets `https://` and port 6443. */
  endpoint: string;
  name?: string;
  /** A bundle to reuse. Without it, the cluster has its own id, tokens and Talos and Kubernetes CAs. */
  secrets?: string;
  /** Merged into every node's v1alpha1 document. */
  patch?: Fields;
  cni?: 'flannel' | 'none';
}

export interface NodeOptions {
  role: Role;
  /** Without it, Talos picks one. */
  hostname?: string;
  installDisk?: string;
  /** Merged into the v1alpha1 document: maps merge, `null` deletes, anything else replaces. */
  patch?: Fields;
  /** More documents, such as a LinkConfig. */
  documents?: Fields[];
  /** Puts the hostname in machine.network, not in a HostnameConfig. */
  legacy?: boolean;
  /** Installs through Talos 1.14's UnattendedInstallConfig, which talosctl 1.12 cannot validate. */
  unattended?: boolean;
  edit?: (config: string) => string;
}

export interface ClusterConfigs {
  name: string;
  endpoint: string;
  clusterId: string;
  secrets: string;
  talosconfig: string;
  config: (node: NodeOptions) => string;
  /** Another talosconfig. A negative lifetime gives one that has expired. */
  talosconfigFor(options: { roles?: string[]; lifetimeMs?: number }): string;
}

const toYaml = (value: unknown): string => stringify(value, { indent: 4, lineWidth: 0, aliasDuplicateObjects: false });
const talosctl = (...args: string[]): string => execFileSync('talosctl', args, { encoding: 'utf8', stdio: 'pipe' });

function merge(base: Fields, patch: Fields = {}): Fields {
  const merged = { ...base };
  for (const [key, value] of Object.entries(patch)) {
    const old = merged[key];
    if (value === null) delete merged[key];
    else merged[key] = isFields(value) && isFields(old) ? merge(old, value) : value;
  }
  return merged;
}

interface Generated {
  bundle: Fields;
  controlplane: Fields;
  worker: Fields;
}

let generated: Generated | undefined;

/** The real talosctl runs once for all test files and runs, since its RSA key costs a second. Clusters differ by substitution. */
function generate(): Generated {
  const shared = process.env['FIRSTBOOT_TEST_FOLDER'];
  if (!shared) return runTalosctl();
  const { ino, mtimeMs } = statSync(join(shared, 'bin', 'talosctl'));
  const path = join('node_modules/.cache/firstboot-tests', `generated-${ino}-${mtimeMs}.json`);
  mkdirSync(dirname(path), { recursive: true });
  if (!existsSync(path)) {
    writeFileSync(`${path}.${process.pid}`, JSON.stringify(runTalosctl()), { mode: 0o600 });
    renameSync(`${path}.${process.pid}`, path);
  }
  return JSON.parse(readFileSync(path, 'utf8'));
}

/** These defaults move with talosctl, and the configs must be the same whichever one the tests run with. */
const PINNED_DEFAULTS = [
  '--talos-version=v1.12',
  '--kubernetes-version=1.35.2',
  '--install-image=ghcr.io/siderolabs/installer:v1.12.6',
];

function runTalosctl(): Generated {
  const folder = mkdtempSync(join(tmpdir(), 'configs-'));
  try {
    const secrets = talosctl('gen', 'secrets', '-o', '-');
    writeFileSync(join(folder, 'secrets.yaml'), secrets, { mode: 0o600 });
    const main = (role: Role): Fields =>
      parseAllDocuments(
        talosctl(
          'gen',
          'config',
          'lab',
          'https://127.0.0.1:6443',
          '--with-secrets',
          join(folder, 'secrets.yaml'),
          '-t',
          role,
          '-o',
          '-',
          ...PINNED_DEFAULTS,
          '--with-docs=false',
          '--with-examples=false',
        ),
      )[0]?.toJS() as Fields;
    return { bundle: parse(secrets) as Fields, controlplane: main('controlplane'), worker: main('worker') };
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** A secrets bundle with an identity of its own. */
export function freshSecrets(): string {
  const authority = (type: 'ed25519' | 'ec', organization: string): Pair => {
    const { crt, key } = issue(type, { usage: 'authority', organizations: [organization], lifetimeMs: 10 * YEAR_MS });
    return { crt: toBase64(crt), key: toBase64(key) };
  };
  const token = (): string => `${randomBytes(3).toString('hex')}.${randomBytes(8).toString('hex')}`;
  return toYaml(
    merge((generated ??= generate()).bundle, {
      cluster: { id: `${randomBytes(32).toString('base64url')}=`, secret: randomBytes(32).toString('base64') },
      secrets: { bootstraptoken: token() },
      trustdinfo: { token: token() },
      certs: { os: authority('ed25519', 'talos'), k8s: authority('ec', 'kubernetes') },
    }),
  );
}

function withSecrets(role: Role, bundle: Fields): Fields {
  const pair = (name: string): Fields => ({
    ...fields(bundle, `certs.${name}`),
    ...(role === 'worker' ? { key: '' } : {}),
  });
  const controlPlaneOnly = {
    secretboxEncryptionSecret: text(bundle, 'secrets.secretboxencryptionsecret'),
    aggregatorCA: pair('k8saggregator'),
    serviceAccount: pair('k8sserviceaccount'),
    etcd: { ca: pair('etcd') },
  };
  return merge((generated ??= generate())[role], {
    machine: { token: text(bundle, 'trustdinfo.token'), ca: pair('os') },
    cluster: {
      ...fields(bundle, 'cluster'),
      token: text(bundle, 'secrets.bootstraptoken'),
      ca: pair('k8s'),
      ...(role === 'worker' ? {} : controlPlaneOnly),
    },
  });
}

export function clusterConfigs(options: ClusterOptions): ClusterConfigs {
  const { name = 'lab', secrets = freshSecrets(), endpoint: given } = options;
  const endpoint = given.includes('://') ? given : `https://${isIP(given) === 6 ? `[${given}]` : given}:6443`;
  const bundle = parse(secrets) as Fields;
  const network = options.cni === 'none' ? { network: { cni: { name: 'none' } } } : {};
  const shared = { cluster: { clusterName: name, controlPlane: { endpoint }, ...network } };
  const mains = new Map<string, string>();

  const config = (node: NodeOptions): string => {
    const { role, hostname, installDisk = '/dev/sda', legacy, unattended } = node;
    const machine = {
      install: unattended ? null : { disk: installDisk },
      ...(legacy && hostname ? { network: { hostname } } : {}),
    };
    const patches = [shared, { machine }, options.patch, node.patch];
    const key = JSON.stringify([role, patches]);
    const main = mains.get(key) ?? toYaml(patches.reduce<Fields>(merge, withSecrets(role, bundle)));
    mains.set(key, main);
    const provisioning = { diskSelector: { match: `disk.dev_path == "${installDisk}"` } };
    const documents = [
      ...(legacy ? [] : [{ kind: 'HostnameConfig', ...(hostname ? { auto: 'off', hostname } : { auto: 'stable' }) }]),
      ...(unattended ? [{ kind: 'UnattendedInstallConfig', provisioning }] : []),
      ...(node.documents ?? []),
    ];
    const whole = [main, ...documents.map((document) => toYaml({ apiVersion: 'v1alpha1', ...document }))].join('---\n');
    return node.edit?.(whole) ?? whole;
  };

  const talosconfigFor: ClusterConfigs['talosconfigFor'] = ({ roles = ['os:admin'], lifetimeMs = YEAR_MS }) => {
    const ca = { crt: fromBase64(text(bundle, 'certs.os.crt')), key: fromBase64(text(bundle, 'certs.os.key')) };
    const validity = lifetimeMs < 0 ? { notBefore: Date.now() + lifetimeMs - YEAR_MS } : { lifetimeMs };
    const { crt, key } = issue(ca, { usage: 'client', organizations: roles, ...validity });
    const context = { endpoints: [], ca: toBase64(ca.crt), crt: toBase64(crt), key: toBase64(key) };
    return toYaml({ context: name, contexts: { [name]: context } });
  };

  return {
    name,
    endpoint,
    clusterId: text(bundle, 'cluster.id'),
    secrets,
    talosconfig: talosconfigFor({}),
    config,
    talosconfigFor,
  };
}
