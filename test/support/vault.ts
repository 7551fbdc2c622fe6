import { randomUUID } from 'node:crypto';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';
import { freePort } from '../../src/adapters/free-port.js';
import { startService, type Service } from '../../src/adapters/process/run.js';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { freshRange } from './addresses.js';

/**
 * dev: `vault server -dev`. tls: the same under a private CA. file: keeps its data through kill() and restart().
 * raft: the same, and takes standbys. Each has KV v2 at secret/.
 */
export type VaultKind = 'dev' | 'tls' | 'file' | 'raft';

async function until(what: string, condition: () => Promise<unknown>): Promise<void> {
  for (const deadline = Date.now() + 90_000; !(await condition().catch(() => false)); await sleep(50)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for Vault to ${what}.`);
  }
}

export class TestVault {
  address = '';
  rootToken = `root-${randomUUID()}`;
  /** FIRSTBOOT_TEST_VAULT may name OpenBao's program. */
  isOpenBao = false;
  #unsealKey = '';
  #service: Service | undefined;
  #clusterPort = 0;
  readonly #kind: VaultKind;
  readonly #folder: string;

  private constructor(kind: VaultKind, folder: string) {
    this.#kind = kind;
    this.#folder = folder;
  }

  static async launch(kind: VaultKind): Promise<TestVault> {
    const vault = new TestVault(kind, await mkdtemp(join(tmpdir(), 'firstboot-vault-')));
    for (let tried = 1; ; tried++) {
      // On an address of its own, nobody takes its port during a restart. The dev certificate is for 127.0.0.1.
      vault.address = `${kind === 'tls' ? 'https://127.0.0.1' : `http://${freshRange().at(248)}`}:${await freePort()}`;
      vault.#clusterPort = await freePort();
      try {
        await vault.#run();
        return vault;
      } catch (error) {
        if (tried === 3) throw error;
      }
    }
  }

  get caFile(): string {
    return join(this.#folder, 'vault-ca.pem');
  }

  /** The settings that open this server as the store. */
  env(token = this.rootToken): Record<string, string> {
    return { VAULT_ADDR: this.address, VAULT_TOKEN: token, ...(this.#kind === 'tls' && { VAULT_CACERT: this.caFile }) };
  }

  /** A call to /v1/<path> as root, which throws unless it succeeds. */
  async api<T = unknown>(method: 'GET' | 'POST' | 'DELETE', path: string, body?: unknown): Promise<T> {
    const dispatcher = new Agent({ connect: this.#kind === 'tls' ? { ca: await readFile(this.caFile) } : {} });
    try {
      const headers = { 'x-vault-token': this.rootToken };
      const options = { dispatcher, method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(60_000) };
      const response = await request(`${this.address}/v1/${path}`, options);
      const text = await response.body.text();
      if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${response.statusCode} ${text}`);
      return JSON.parse(text || '{}') as T;
    } finally {
      await dispatcher.destroy();
    }
  }

  async mountKv(mount: string, version: 1 | 2 = 2): Promise<void> {
    await this.api('POST', `sys/mounts/${mount}`, { type: 'kv', options: { version: String(version) } });
    if (version === 2) await until(`serve ${mount}`, () => this.api('GET', `${mount}/config`));
  }

  async putPolicy(name: string, policy: string): Promise<void> {
    await this.api('POST', `sys/policies/acl/${name}`, { policy });
  }

  /** `settings` are those of auth/token/create, such as `ttl`. */
  async createToken(policies: string[], settings: object = {}): Promise<string> {
    type Created = { auth: { client_token: string } };
    return (await this.api<Created>('POST', 'auth/token/create', { policies, ...settings })).auth.client_token;
  }

  /** Returns the settings that log in with a new AppRole. `role` takes a role's settings, such as `token_ttl`. */
  async createAppRole(policies: string[], role: object = {}): Promise<Record<string, string>> {
    const { data: methods } = await this.api<{ data: object }>('GET', 'sys/auth');
    if (!('approle/' in methods)) await this.api('POST', 'sys/auth/approle', { type: 'approle' });
    const path = `auth/approle/role/${randomUUID()}`;
    await this.api('POST', path, { token_policies: policies, ...role });
    const id = await this.api<{ data: { role_id: string } }>('GET', `${path}/role-id`);
    const secret = await this.api<{ data: { secret_id: string } }>('POST', `${path}/secret-id`);
    return { ...this.env(''), VAULT_ROLE_ID: id.data.role_id, VAULT_SECRET_ID: secret.data.secret_id };
  }

  async seal(): Promise<void> {
    await this.api('POST', 'sys/seal');
  }

  async unseal(): Promise<void> {
    await this.api('POST', 'sys/unseal', { key: this.#unsealKey });
    await until('be active', () => this.api('GET', 'sys/health'));
  }

  async initialise(): Promise<void> {
    if (this.#kind === 'dev' || this.#kind === 'tls') {
      return until('serve secret/', () => this.api('GET', 'secret/config'));
    }
    const shares = { secret_shares: 1, secret_threshold: 1 };
    const made = await this.api<{ keys: [string]; root_token: string }>('POST', 'sys/init', shares);
    [this.#unsealKey] = made.keys;
    this.rootToken = made.root_token;
    await this.unseal();
    await this.mountKv('secret');
  }

  /** A second raft server. The caller stops it. */
  async addStandby(): Promise<TestVault> {
    const standby = await TestVault.launch('raft');
    await standby.api('POST', 'sys/storage/raft/join', { leader_api_addr: this.address });
    await standby.api('POST', 'sys/unseal', { key: this.#unsealKey });
    await until('stand by', async () => {
      return (await standby.api<{ leader_address: string }>('GET', 'sys/leader')).leader_address === this.address;
    });
    return standby;
  }

  /** SIGKILL. */
  async kill(): Promise<void> {
    const service = this.#service;
    this.#service = undefined;
    if (service?.pid) process.kill(service.pid, 'SIGKILL');
    await service?.ended;
  }

  /** Kills a server with storage if it runs, then starts it on the same port and unseals it. */
  async restart(): Promise<void> {
    await this.kill();
    await this.#run();
    await this.unseal();
  }

  async stop(): Promise<void> {
    await this.kill();
    await rm(this.#folder, { recursive: true, force: true });
  }

  async #arguments(): Promise<string[]> {
    const address = new URL(this.address).host;
    if (this.#kind === 'dev' || this.#kind === 'tls') {
      const mode = this.#kind === 'tls' ? ['-dev-tls', `-dev-tls-cert-dir=${this.#folder}`] : ['-dev'];
      return [...mode, '-dev-no-store-token', `-dev-root-token-id=${this.rootToken}`, `-dev-listen-address=${address}`];
    }
    const path = join(this.#folder, 'data');
    const cluster = `${new URL(this.address).hostname}:${this.#clusterPort}`;
    await mkdir(path, { recursive: true });
    const config = {
      storage: { [this.#kind]: this.#kind === 'raft' ? { path, performance_multiplier: '1' } : { path } },
      listener: { tcp: { address, cluster_address: cluster, tls_disable: true } },
      api_addr: this.address,
      cluster_addr: `https://${cluster}`,
      disable_mlock: true,
    };
    await writeFile(join(this.#folder, 'vault.json'), JSON.stringify(config));
    return [`-config=${join(this.#folder, 'vault.json')}`];
  }

  async #run(): Promise<void> {
    // A dev server prints its unseal key, and startService keeps no output.
    const log = join(this.#folder, 'output');
    const command = [await ensureProgram('vault'), 'server', ...(await this.#arguments())];
    const service = startService('/bin/sh', ['-c', 'exec "$@" > "$0"', log, ...command], { HOME: this.#folder });
    this.#service = service;
    let failure: string | undefined;
    void service.ended.then((output) => {
      failure = output;
      if (this.#service === service) this.#service = undefined;
    });
    const dev = this.#kind === 'dev' || this.#kind === 'tls';
    await until('start', async () => {
      if (failure !== undefined) return true;
      const output = await readFile(log, 'utf8');
      this.isOpenBao = output.includes('==> OpenBao server');
      this.#unsealKey = /Unseal Key: (\S+)\n/.exec(output)?.[1] ?? this.#unsealKey;
      return output.includes(dev ? 'Root Token:' : 'server started') && this.api('GET', 'sys/seal-status');
    });
    if (failure !== undefined) throw new Error(`Vault ended: ${failure}`);
  }
}

/** A real Vault on loopback. It needs nothing of jest. */
export async function startVault(kind: VaultKind = 'dev'): Promise<TestVault> {
  const vault = await TestVault.launch(kind);
  await vault.initialise();
  return vault;
}
