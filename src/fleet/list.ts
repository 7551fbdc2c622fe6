import { mapBounded } from '../adapters/each.js';
import type { Environment } from '../adapters/home.js';
import {
  appliedRecord,
  auditRecord,
  backupLog,
  lastVerify,
  ledgerRecord,
  lockRecord,
  type Place,
} from '../adapters/store/catalog.js';
import { openStore } from '../adapters/store/open.js';
import type { SecretPath, SecretStore } from '../adapters/store/secret-store.js';
import { AUDIT_FOLDER } from '../domain/audit.js';
import type { LedgerRecord } from '../domain/bootstrap/record.js';
import { toMs } from '../domain/duration.js';
import { type ClusterRecords, type ClusterSummary, DEFAULT_STALE_AFTER, summarise } from '../domain/fleet/summary.js';
import { ProblemError } from '../domain/problems.js';
import { storeKeySchema } from '../domain/spec/fields.js';
import { secretPath } from '../domain/spec/views.js';
import { ledgerPath } from '../settings.js';
import { isProblem, readOrNote } from './faults.js';
import { type Folder, READS_AT_ONCE, Search } from './find.js';

export interface FleetOptions {
  /** The store's settings, as the command takes them. Default: `process.env`. */
  env?: Environment | undefined;
  /** Mounts, or folders as `<mount>/<path>`, to search besides `secret/talos`. */
  under?: readonly string[] | undefined;
  /** A verify that is older says nothing of the cluster now. Default: 1h. */
  staleAfter?: string | undefined;
}

export interface Fleet {
  clusters: ClusterSummary[];
  /** What could not be searched or read. */
  warnings: string[];
}

type Ledger = Map<string, LedgerRecord>;

const DEFAULT_ROOT = { mount: 'secret', key: 'talos' };
const NOT_FOUND = 'The ledger knows it, but its keys were not found. Name their mount or folder with --under.';

function invalid(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'InvalidSpec', message, next });
}

function rootOf(text: string): SecretPath {
  const [mount, ...rest] = storeKeySchema.safeParse(text).data?.split('/') ?? [];
  if (mount) return { mount, key: rest.join('/') };
  throw invalid(`${JSON.stringify(text)} is not a mount or a folder of the store.`, 'For example: kv/teams/blue');
}

/** Undefined where this login may not list there, or the store has no such mount. */
async function ifListed<T>(list: Promise<T>, warnings: string[]): Promise<T | undefined> {
  return list.catch((error: unknown) => {
    if (!isProblem(error, 'StoreDenied', 'StoreMisconfigured')) throw error;
    warnings.push(error.problems[0].message);
    return undefined;
  });
}

async function readLedger(store: SecretStore, path: SecretPath, warnings: string[]): Promise<Ledger> {
  const hashes = ((await ifListed(store.list(path), warnings)) ?? []).filter((name) => /^[0-9a-f]{64}$/.test(name));
  const found = await mapBounded(hashes, READS_AT_ONCE, async (hash) => {
    const record = await readOrNote(ledgerRecord(store, path, hash), warnings);
    return record ? [[hash, record] as const] : [];
  });
  return new Map(found.flat());
}

/** Release 0.1.0 writes a cluster's name only in its audit records, and the prefix need not end in it. */
async function nameInAudit(store: SecretStore, place: Place): Promise<string | undefined> {
  const newest = (await store.list(secretPath(place, AUDIT_FOLDER))).findLast((name) => !name.endsWith('/'));
  return newest && (await readOrNote(auditRecord(store, place, `${AUDIT_FOLDER}/${newest}`), []))?.cluster;
}

async function readCluster(store: SecretStore, { mount, key, names }: Folder): Promise<ClusterRecords> {
  const place = { store: { mount, prefix: key } };
  const faults: string[] = [];
  const [applied, verify, lock, backup] = names.includes('state/')
    ? await Promise.all([
        readOrNote(appliedRecord(store, place), faults),
        readOrNote(lastVerify(store, place), faults),
        readOrNote(lockRecord(store, place), faults),
        readOrNote(backupLog(store, place), faults),
      ])
    : [];
  const audit = lock?.approval && (await readOrNote(auditRecord(store, place, lock.approval.auditKey), faults));
  const waitEnded = audit !== undefined && audit.outcome !== 'running';
  const cluster =
    applied?.cluster ??
    verify?.cluster ??
    (names.includes('audit/') ? await ifListed(nameInAudit(store, place), faults) : undefined) ??
    (key.split('/').at(-1) || mount);
  const hasKubeconfig = names.includes('kubeconfig');
  return { cluster, ...place, applied, verify, lock, backup, waitEnded, hasKubeconfig, faults };
}

/** Gives each cluster its ledger record, and returns the live ones that belong to none. */
function matchLedger(clusters: ClusterRecords[], ledger: Ledger): LedgerRecord[] {
  // A name that was used again with new secrets has several records, of which a live one counts.
  const records = [...ledger.values()].sort((a, b) => Number(b.state === 'retired') - Number(a.state === 'retired'));
  const byName = new Map(records.map((record) => [record.cluster, record]));
  for (const it of clusters) it.ledger = it.applied ? ledger.get(it.applied.idHash) : byName.get(it.cluster);
  const known = new Set(clusters.flatMap((it) => [it.cluster, it.ledger?.cluster]));
  return [...byName.values()].filter(({ cluster, state }) => state !== 'retired' && !known.has(cluster));
}

async function readFleet(
  store: SecretStore,
  ledgerAt: SecretPath,
  roots: SecretPath[],
): Promise<[ClusterRecords[], string[]]> {
  const search = new Search(store, ledgerAt);
  const { warnings } = search;
  const clusters: ClusterRecords[] = [];
  const add = async (folders: Folder[] = []): Promise<void> => {
    for (const it of await mapBounded(folders, READS_AT_ONCE, (folder) => readCluster(store, folder)))
      clusters.push(it);
  };

  for (const root of roots) await add(await search.under(root));
  const elsewhere = roots.length > 0 || ledgerAt.mount !== DEFAULT_ROOT.mount;
  await add(await (elsewhere ? ifListed(search.under(DEFAULT_ROOT), []) : search.under(DEFAULT_ROOT)));
  // The ledger has a record of every cluster that was ever bootstrapped, so it tells whether a wider search is needed.
  const ledger = await readLedger(store, ledgerAt, warnings);
  for (const mount of new Set([ledgerAt.mount, DEFAULT_ROOT.mount]))
    if (matchLedger(clusters, ledger).length > 0) await add(await ifListed(search.under({ mount, key: '' }), warnings));

  for (const record of matchLedger(clusters, ledger))
    clusters.push({ cluster: record.cluster, store: null, ledger: record, faults: [NOT_FOUND] });
  return [clusters, warnings];
}

/** Every cluster in the store, by name. It reads records only: no secret, no machine and no Temporal server. */
export async function listClusters({
  env = process.env,
  under = [],
  staleAfter = DEFAULT_STALE_AFTER,
}: FleetOptions = {}): Promise<Fleet> {
  const staleAfterMs = toMs(staleAfter);
  if (!(staleAfterMs > 0)) throw invalid(`${JSON.stringify(staleAfter)} is not a duration.`, 'For example: 90m');
  const [ledgerAt, roots] = [ledgerPath(env), under.map(rootOf)];
  const store = openStore(env);
  const [found, warnings] = await readFleet(store, ledgerAt, roots).finally(() => store.close());
  const clock = { now: Date.now(), staleAfterMs };
  const order = new Intl.Collator('en', { numeric: true });
  const clusters = found.map((records) => summarise(records, clock));
  return { clusters: clusters.sort((a, b) => order.compare(a.cluster, b.cluster)), warnings };
}
