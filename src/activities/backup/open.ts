// Finds a backup, and proves it right.
import { AgeError, decrypt, recipientOf } from '../../adapters/backup/age.js';
import { identitiesOf } from '../../adapters/backup/key.js';
import type { BackupTarget } from '../../adapters/backup/port.js';
import { missingSecrets, sealOf } from '../../adapters/backup/seal.js';
import { backupKey } from '../../adapters/store/catalog.js';
import { findPinned, pinsOf } from '../../adapters/store/pinned.js';
import { specIn } from '../../adapters/store/prepared.js';
import { hashOf, readRotation } from '../../adapters/store/rotation.js';
import { SnapshotCheck } from '../../adapters/talos/snapshot-check.js';
import { documentsIfYaml, documentsIn } from '../../adapters/talos/yaml.js';
import { type BackupEntry, countsAsOurs, isGood, type Manifest, snapshotName } from '../../domain/backup/manifest.js';
import { backupFailed, doubtAbout, noGoodBackup, snapshotInvalid } from '../../domain/backup/problems.js';
import { encryptionKeysOf, keysInUse, keysLacking, keyTitle } from '../../domain/config/encryption.js';
import { secretsOf } from '../../domain/config/secrets.js';
import { listOf, ProblemError } from '../../domain/problems.js';
import { controlPlanesOf, type Core } from '../../domain/spec/views.js';
import type { ActivityContext } from '../runtime/context.js';
import { readPinnedConfig } from '../secrets.js';
import { idsIn, newestGood, type Owner, readBackup, readEntries, readOwner } from './listing.js';
import { withProgress } from './progress.js';

/** A backup whose manifest is right, and to which the store has a key. `identities` are secret. */
export interface OpenBackup {
  target: BackupTarget;
  manifest: Manifest;
  identities: string[];
}

const flawOf = (entry: BackupEntry): string | undefined => (entry.state === 'whole' ? undefined : entry.reason);

/** `latest` is not guessed where the ledger cannot tell which life is the cluster's. */
async function requireOneLife(target: BackupTarget, owner: Owner, passed: readonly BackupEntry[]): Promise<void> {
  const { generation = Infinity, kubeSystemUid } = owner.life;
  const later = passed.find((it) => it.state === 'whole' && it.otherLife && (it.generation ?? 0) > generation);
  const candidates = kubeSystemUid === undefined ? (await readEntries(target, owner)).filter(isGood) : [];
  if (!later && new Set(candidates.flatMap((it) => it.kubeSystemUid ?? [])).size <= 1) return;
  throw new ProblemError({
    type: 'SnapshotInvalid',
    message: later
      ? `The backup ${later.id} in ${target.location} is of a later life of this cluster than the ledger knows, so the store is out of date.`
      : `${target.location} holds backups of several lives of this cluster, and the ledger does not say which is its own.`,
    next: 'Name one in place of latest, from: firstboot backups',
  });
}

/** An older backup never stands in silently for a newer one that is damaged. `newer` are those that need their id. */
export async function findLatest(target: BackupTarget, owner: Owner): Promise<{ id: string; newer: BackupEntry[] }> {
  const { location } = target;
  const { newest, passed } = await newestGood(target, owner);
  await requireOneLife(target, owner, passed);
  const flawed = passed.filter(countsAsOurs).find(({ state }) => state !== 'whole' && (state !== 'foreign' || !newest));
  if (flawed) {
    const next = newest && `The newest good one is ${newest.id}: name it in place of latest.`;
    throw snapshotInvalid({ id: flawed.id, location }, flawOf(flawed) ?? '', next);
  }
  const newer = passed.filter(({ state }) => state === 'whole');
  if (newest) return { id: newest.id, newer };
  throw new ProblemError({
    type: 'SnapshotInvalid',
    message: noGoodBackup(location, newer),
    next: newer[0]
      ? `${newer[0].id} ${doubtAbout(newer[0])}, and is used only where it is named. See: firstboot backups`
      : 'Check backup.to, or take one with: firstboot backup',
  });
}

/** The stored keys that this backup was encrypted to. Throws where there is none. */
export async function keysTo(step: ActivityContext, core: Pick<Core, 'store'>, manifest: Manifest): Promise<string[]> {
  const stored = backupKey(step.store, core);
  const identities = identitiesOf((await stored.read()).value);
  const recipients = await Promise.all(identities.map((it) => recipientOf(it).catch(() => '')));
  const fitting = identities.filter((_, index) => manifest.recipients.includes(recipients[index] ?? ''));
  if (fitting.length > 0) return fitting;
  const wrong = identities.length > 0 ? 'holds another key' : 'does not exist';
  throw backupFailed(
    `The backup ${manifest.id} is encrypted to ${listOf(
      manifest.recipients.map((it) => it.slice(0, 62)),
      3,
    )}, and ${stored.name} in ${step.store.location} ${wrong}.`,
    'Bring its key back with: firstboot store import. An offline key in backup.recipients opens it with plain age.',
  );
}

/** The control plane's config that a backup was taken with, where only rotations have changed its secrets since. */
async function beforeRotation(
  { store }: ActivityContext,
  core: Core,
  manifest: Manifest,
  present: readonly unknown[],
): Promise<unknown[] | undefined> {
  const [rotation, spec] = [await readRotation(store, core), specIn(manifest.spec)];
  const [pin] = spec && rotation ? pinsOf({ nodes: controlPlanesOf(spec), cni: {} }) : [];
  const then = pin && documentsIfYaml((await findPinned(store, core, pin)) ?? '');
  if (!then?.length || sealOf(manifest, then) !== manifest.seal) return undefined;
  const own = new Set([...(rotation?.spent ?? []), ...[...secretsOf(present).values()].flat().map(hashOf)]);
  return [...secretsOf(then).values()].flat().every((it) => own.has(hashOf(it))) ? then : undefined;
}

/** Checks all that needs no download: whose it is, the secrets that it was made under, its seal and its key. */
export async function openBackup(
  step: ActivityContext,
  core: Core,
  target: BackupTarget,
  { id, idHash }: { id: string; idHash: string },
): Promise<OpenBackup> {
  const where = { id, location: target.location };
  const sizes = await target.list();
  if (!idsIn(sizes).includes(id)) throw snapshotInvalid(where, 'does not exist');
  const { entry, manifest } = await readBackup(
    target,
    sizes,
    id,
    await readOwner(step, { cluster: core.cluster, idHash }),
  );
  if (!manifest) throw snapshotInvalid(where, flawOf(entry) ?? '');
  for (const node of core.controlPlanes) {
    const documents = documentsIn(await readPinnedConfig(step, core, node));
    const then = await beforeRotation(step, core, manifest, documents);
    const missing = then
      ? keysLacking(encryptionKeysOf(documents), keysInUse(then)).map(keyTitle)
      : missingSecrets(manifest, documents);
    if (missing.length > 0)
      throw snapshotInvalid(
        where,
        `was made under other secrets than the config of ${node.name} has (${listOf(missing)})`,
        'Bring back the secrets of that time with: firstboot store import. Or choose another from: firstboot backups',
      );
    if (sealOf(manifest, then ?? documents) !== manifest.seal)
      throw snapshotInvalid(where, 'has a manifest that was altered');
  }
  return { target, manifest, identities: await keysTo(step, core, manifest) };
}

/** The snapshot in the clear. It throws instead of ending unless it is the one that the manifest describes. */
export async function* snapshotOf(
  step: ActivityContext,
  { target, manifest, identities }: OpenBackup,
  what: string,
): AsyncGenerator<Uint8Array> {
  const where = { id: manifest.id, location: target.location };
  const check = new SnapshotCheck();
  try {
    const chunks = decrypt(target.read(snapshotName(manifest.id)), { identities });
    for await (const chunk of withProgress(step, chunks, what, manifest.bytes)) {
      check.add(chunk);
      yield chunk;
    }
  } catch (error) {
    throw error instanceof AgeError ? snapshotInvalid(where, 'does not decrypt: it was cut or altered') : error;
  }
  const { verdict } = check;
  if (!verdict.whole) throw snapshotInvalid(where, `is not whole: ${verdict.reason}`);
  if (verdict.hash !== manifest.hash)
    throw snapshotInvalid(where, 'holds another snapshot than its manifest describes');
}

export async function checkSnapshot(step: ActivityContext, backup: OpenBackup): Promise<void> {
  for await (const _ of snapshotOf(step, backup, `the backup ${backup.manifest.id} to be read and checked`));
}
