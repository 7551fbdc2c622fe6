import { z } from 'zod';
import type { ProblemError } from '../../../domain/problems.js';
import { SingleFlight } from '../../single-flight.js';
import { isWrittenOnce, splitFolder, splitKey, type SplitPath } from '../paths.js';
import { denied, isDenied, misconfigured } from '../problems.js';
import type { SecretPath, StoredVersion, StoreRead, StoreWrite, VersionedStore } from '../secret-store.js';
import { KvHttp, says, urlPath, type Answer, type Call } from './http.js';
import { atLeast, KnownVersions } from './known-versions.js';
import { requireKvV2 } from './mounts.js';
import { pack, unpack } from './packing.js';
import { Session } from './session.js';
import type { KvSettings } from './settings.js';

const versioned = z.object({ version: z.int().positive() });
const secret = z.object({
  data: z.object({ data: z.record(z.string(), z.unknown()).nullable(), metadata: versioned }),
});
const written = z.object({ data: versioned });
const listed = z.object({ data: z.object({ keys: z.array(z.string()) }) });
const configured = z.object({ data: z.object({ delete_version_after: z.string().default('0s') }) });
const history = z.object({
  data: z.object({ versions: z.record(z.string(), z.object({ created_time: z.string(), destroyed: z.boolean() })) }),
});
const capable = z.object({ data: z.object({ capabilities: z.array(z.string()) }) });

/** 0 would mean the mount's own limit. The operator's policy allows exactly this text. */
const EVERY_VERSION = '1000000000';

type Endpoint = 'data' | 'metadata' | 'destroy';

/** What each kind of call needs in a policy. */
const NEEDS = {
  read: ['"read"', 'data'],
  write: ['"create" and "update"', 'data'],
  'see the versions of': ['"read"', 'metadata'],
  'destroy old versions of': ['"update"', 'destroy'],
  remove: ['"delete"', 'metadata'],
  'keep every version of': ['"update"', 'metadata'],
} as const;

/** Any other 404 is a wrong path, a wrong namespace or a proxy's. */
const isNotFound = (answer: Answer): boolean => answer.status === 404 && answer.errors?.length === 0;
const apiParts = (path: SplitPath, kind: Endpoint): string[] => [...path.mount, kind, ...path.key];

/** OpenBao's and Vault's KV v2 engine. */
export class KvStore implements VersionedStore {
  readonly location: string;
  readonly #http: KvHttp;
  readonly #session: Session;
  readonly #known = new KnownVersions();
  readonly #mountChecks = new SingleFlight<void>();

  constructor(settings: KvSettings) {
    this.location = settings.address;
    this.#http = new KvHttp(settings);
    this.#session = new Session(this.#http, settings.login);
  }

  async read(secretPath: SecretPath, version?: number): Promise<StoreRead> {
    const path = splitKey(secretPath);
    const read = (): Promise<StoreRead> => this.#read(path, version);
    return version ? atLeast(version, read) : this.#known.readLatest(path.shown, read);
  }

  async #read(path: SplitPath, version?: number): Promise<StoreRead> {
    const query = version ? `?version=${version}` : '';
    const answer = await this.#session.send({ path: urlPath(apiParts(path, 'data')) + query });
    const found = secret.safeParse(answer.body).data?.data;
    if (answer.status === 200 && found?.data) {
      const fields = unpack(found.data);
      if (fields) return { state: 'present', version: found.metadata.version, fields };
      throw misconfigured(
        `${this.#http.store} holds a damaged record at ${path.shown}. It was left as it is.`,
        'Restore its last good version.',
      );
    }
    if (found?.data === null) return { state: 'deleted', version: found.metadata.version };
    await this.#requireKvV2(path);
    if (isNotFound(answer)) return { state: 'absent' };
    throw this.#refusal(answer, 'read', path);
  }

  async write(secretPath: SecretPath, fields: Record<string, unknown>, expectedVersion: number): Promise<StoreWrite> {
    const path = splitKey(secretPath);
    await this.#requireKvV2(path);
    if (expectedVersion === 0) await this.#requireLasting(secretPath);
    const body = { options: { cas: expectedVersion }, data: pack(fields) };
    const answer = await this.#session.send({ path: urlPath(apiParts(path, 'data')), body });
    const version = written.safeParse(answer.body).data?.data.version;
    // A policy without "update" refuses the loser of a race before the server looks at `cas`.
    const refusedAsSecond = answer.status === 403 && expectedVersion === 0 && isWrittenOnce(secretPath);
    const conflict = refusedAsSecond
      ? (await this.#read(path)).state !== 'absent'
      : answer.status === 400 && says(answer, /check-and-set parameter did not match/);
    if (!conflict && !(answer.status === 200 && version)) throw this.#refusal(answer, 'write', path);
    this.#known.note(path.shown, expectedVersion + 1);
    return version ? { state: 'written', version } : { state: 'conflict' };
  }

  async list(secretPath: SecretPath): Promise<string[]> {
    const path = splitFolder(secretPath);
    await this.#requireKvV2(path);
    const answer = await this.#session.send({ path: `${urlPath(apiParts(path, 'metadata'))}/?list=true` });
    const names = isNotFound(answer) ? [] : listed.safeParse(answer.body).data?.data.keys;
    if (names) return names.sort();
    throw this.#refusal(answer, 'list', path);
  }

  async permissions(secretPath: SecretPath): Promise<{ read: boolean; write: boolean }> {
    const path = splitKey(secretPath);
    await this.#requireKvV2(path);
    const body = { paths: [apiParts(path, 'data').join('/')] };
    const answer = await this.#session.send({ path: 'sys/capabilities-self', body });
    const granted = capable.safeParse(answer.body).data?.data.capabilities;
    if (!granted) throw this.#refusal(answer, 'inspect', path);
    const may = (capability: string): boolean => granted.includes(capability) || granted.includes('root');
    return { read: may('read'), write: may('create') && (may('update') || isWrittenOnce(secretPath)) };
  }

  async versions(secretPath: SecretPath): Promise<StoredVersion[]> {
    const path = splitKey(secretPath);
    const answer = await this.#session.send({ path: urlPath(apiParts(path, 'metadata')) });
    const all = isNotFound(answer) ? {} : history.safeParse(answer.body).data?.data.versions;
    if (!all) throw this.#refusal(answer, 'see the versions of', path);
    return Object.entries(all).flatMap(([version, { created_time, destroyed }]) =>
      destroyed ? [] : { version: Number(version), writtenAt: Date.parse(created_time) },
    );
  }

  async destroy(path: SecretPath, versions: readonly number[]): Promise<void> {
    await this.#change('destroy old versions of', path, { body: { versions } });
  }

  async remove(path: SecretPath): Promise<void> {
    await this.#change('remove', path, { method: 'DELETE' });
    this.#known.forget(splitKey(path).shown);
  }

  async keepEveryVersion(path: SecretPath): Promise<void> {
    await this.#change('keep every version of', path, { body: { max_versions: EVERY_VERSION } });
  }

  async #change(verb: keyof typeof NEEDS, secretPath: SecretPath, call: Omit<Call, 'path'>): Promise<void> {
    const path = splitKey(secretPath);
    await this.#requireKvV2(path);
    const answer = await this.#session.send({ ...call, path: urlPath(apiParts(path, NEEDS[verb][1])) });
    if (answer.status !== 200 && answer.status !== 204) throw this.#refusal(answer, verb, path);
  }

  /** The mount's `delete_version_after`, as a Go duration. Undefined where this login may not read the setting. */
  async versionLifetime(mount: string): Promise<string | undefined> {
    const answer = await this.#session.send({ path: urlPath([...splitFolder({ mount, key: '' }).mount, 'config']) });
    return configured.safeParse(answer.body).data?.data.delete_version_after;
  }

  async close(): Promise<void> {
    this.#session.close();
    await this.#http.close();
  }

  /** The answer is never kept, since a mount can be replaced while a worker runs. */
  #requireKvV2({ mount }: SplitPath): Promise<void> {
    return this.#mountChecks.share(mount.join('/'), () => requireKvV2(this.#session, this.#http.store, mount));
  }

  /** A login that may not read the setting may still write. */
  async #requireLasting({ mount, key }: SecretPath): Promise<void> {
    const lifetime = await this.versionLifetime(mount).catch((error: unknown) => {
      if (!isDenied(error)) throw error;
    });
    if (lifetime === undefined || lifetime === '0s') return;
    throw misconfigured(
      `${this.#http.store} has delete_version_after on the mount ${mount}, and would delete ${key} after ${lifetime}. It was not written.`,
      `Use another mount, or run with bao or vault: write ${mount}/config delete_version_after=0s`,
    );
  }

  #refusal(answer: Answer, verb: keyof typeof NEEDS | 'list' | 'inspect', path: SplitPath): ProblemError {
    if (answer.status !== 403) {
      return misconfigured(
        `${this.#http.store} gave an answer that KV v2 does not give (HTTP ${answer.status}) ` +
          `when asked to ${verb} ${path.shown}.`,
        'Check the address, the namespace and any proxy in between.',
      );
    }
    const needs =
      verb === 'inspect'
        ? '"update" on sys/capabilities-self'
        : verb === 'list'
          ? `"list" on ${apiParts(path, 'metadata').join('/')}/`
          : `${NEEDS[verb][0]} on ${apiParts(path, NEEDS[verb][1]).join('/')}`;
    return denied(
      `${this.#http.store} denies this login permission to ${verb} ${path.shown}.`,
      `Grant ${needs} in its policy (deploy/policy.hcl is an example), then start again.`,
    );
  }
}
