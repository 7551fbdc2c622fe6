// Puts an export into a store. It adds, and replaces nothing but a ledger record that is behind.
import { identitiesOf } from '../adapters/backup/key.js';
import { digestOfValue } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { BACKUP_KEY, backupKey, ledgerRecord, secretAt } from '../adapters/store/catalog.js';
import { denied, isDenied } from '../adapters/store/problems.js';
import type { SecretPath, SecretStore } from '../adapters/store/secret-store.js';
import { type ClusterExport, isAhead } from '../domain/backup/export.js';
import { backupKeySchema } from '../domain/backup/manifest.js';
import { ledgerRecordSchema } from '../domain/bootstrap/record.js';
import { ProblemError } from '../domain/problems.js';

export interface Imported {
  cluster: string;
  /** Paths in the store. */
  written: string[];
  unchanged: number;
  /** Paths where the store has another value, which stays. */
  kept: string[];
}

type Outcome = [name: string, did: 'written' | 'unchanged' | 'kept'];
type Fields = Record<string, unknown>;

const WRITES_AT_ONCE = 8;
/** Where each of these fields differs, the store has another cluster at this prefix. */
const IDENTIFYING = [
  ['secrets', 'secrets'],
  ['state/applied', 'idHash'],
] as const;

const isSame = (a: Fields | undefined, b: Fields): boolean => a !== undefined && digestOfValue(a) === digestOfValue(b);

/** Throws where the import would mix two clusters' keys, or holds a record that cannot be compared. */
export async function checkImport(store: SecretStore, ledger: SecretPath, source: ClusterExport): Promise<void> {
  for (const [key, field] of IDENTIFYING) {
    const stored = secretAt(store, source, key);
    const [here, there] = [(await stored.read()).value?.[field], source.keys[key]?.[field]];
    if (typeof here === 'string' && typeof there === 'string' && here.trim() !== there.trim())
      throw new ProblemError({
        type: 'ClusterMismatch',
        message: `${stored.name} in ${store.location} is of another cluster than the file's ${source.cluster}. Nothing was imported.`,
        next: 'Import into an empty store, such as a new FIRSTBOOT_HOME. Run firstboot prepare only afterwards, since it makes new secrets where it finds none.',
      });
  }
  for (const [idHash, fields] of Object.entries(source.ledger)) {
    await ledgerRecord(store, ledger, idHash).read();
    if (!ledgerRecordSchema.safeParse(fields).success)
      throw new ProblemError({
        type: 'LedgerConflict',
        message: `The file's ledger record of ${source.cluster} is corrupt, or from a newer firstboot. Nothing was imported.`,
        next: 'Use the firstboot that wrote it.',
      });
  }
}

async function importLedger(store: SecretStore, ledger: SecretPath, idHash: string, fields: Fields): Promise<Outcome> {
  const record = ledgerRecordSchema.parse(fields);
  const stored = ledgerRecord(store, ledger, idHash);
  const { value, written } = await stored.update((here) => (!here || isAhead(record, here) ? record : undefined));
  return [stored.name, written ? 'written' : isSame(value, record) ? 'unchanged' : 'kept'];
}

/** A store that has made a key of its own keeps it, and gains the file's for the backups that need it. */
async function addBackupKeys(store: SecretStore, source: ClusterExport, fields: Fields): Promise<boolean> {
  const theirs = identitiesOf(backupKeySchema.safeParse(fields).data);
  const stored = backupKey(store, source);
  const adding = stored.update((here) => {
    const added = theirs.filter((it) => !identitiesOf(here).includes(it));
    return here && added.length > 0 ? { ...here, earlier: [...(here.earlier ?? []), ...added] } : undefined;
  });
  const { written } = await adding.catch((error: unknown) => {
    if (!isDenied(error)) throw error;
    throw denied(
      `${stored.name} in ${store.location} is another backup key than the file's, and this login may not add to it. The import is unfinished.`,
      "firstboot's policies let nobody write over that key. Run the import again with an administrator's login.",
    );
  });
  return written;
}

async function importKey(store: SecretStore, source: ClusterExport, key: string, fields: Fields): Promise<Outcome> {
  const stored = secretAt(store, source, key);
  const { value, written } = await stored.update((here) => (here ? undefined : fields));
  if (written || isSame(value, fields)) return [stored.name, written ? 'written' : 'unchanged'];
  if (key !== BACKUP_KEY) return [stored.name, 'kept'];
  return [stored.name, (await addBackupKeys(store, source, fields)) ? 'written' : 'unchanged'];
}

/** The ledger goes first: keys without it would permit a second bootstrap. An import that is cut off can be repeated. */
export async function importCluster(store: SecretStore, ledger: SecretPath, source: ClusterExport): Promise<Imported> {
  const outcomes = [
    ...(await mapBounded(Object.entries(source.ledger), 1, (entry) => importLedger(store, ledger, ...entry))),
    ...(await mapBounded(Object.entries(source.keys), WRITES_AT_ONCE, (entry) => importKey(store, source, ...entry))),
  ];
  const those = (wanted: Outcome[1]): string[] => outcomes.filter(([, did]) => did === wanted).map(([name]) => name);
  return {
    cluster: source.cluster,
    written: those('written'),
    unchanged: those('unchanged').length,
    kept: those('kept'),
  };
}
