import { encrypt, recipientOf } from '../../adapters/backup/age.js';
import { ensureBackupKey } from '../../adapters/backup/key.js';
import type { BackupTarget } from '../../adapters/backup/port.js';
import { fingerprintsOf, sealOf } from '../../adapters/backup/seal.js';
import { sha256 } from '../../adapters/digest.js';
import { readClusterUid, readRevision } from '../../adapters/kubernetes/reads.js';
import { appliedRecord } from '../../adapters/store/catalog.js';
import { readCopy } from '../../adapters/store/pinned.js';
import { readRotation } from '../../adapters/store/rotation.js';
import { documentsIfYaml } from '../../adapters/talos/yaml.js';
import {
  backupId,
  type BackupSummary,
  idOfName,
  type Manifest,
  MANIFEST_FORMAT,
  manifestName,
  snapshotName,
  summaryOf,
} from '../../domain/backup/manifest.js';
import { backupFailed } from '../../domain/backup/problems.js';
import { isAbandoned } from '../../domain/backup/retention.js';
import { backupSettingsOf } from '../../domain/backup/settings.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import { factsOf } from '../../domain/config/facts.js';
import { label } from '../../domain/problems.js';
import { afterStages, isOpen } from '../../domain/rotation/record.js';
import type { Spec } from '../../domain/spec/schema.js';
import { withKubernetes } from '../cluster.js';
import { readLedger } from '../ledger.js';
import type { ActivityContext } from '../runtime/context.js';
import { collecting } from '../runtime/poll.js';
import { notePins } from './note-pins.js';
import { withProgress } from './progress.js';
import type { LiveSource } from './sources.js';

export interface Taking extends Pick<BackupSummary, 'kind' | 'note'> {
  step: ActivityContext;
  spec: Spec;
  idHash: string;
  target: BackupTarget;
}

/** A backup does not depend on Kubernetes, and does not wait long for it. */
const KUBERNETES_WITHIN = '3s';

async function describeCluster({
  step,
  spec,
  idHash,
}: Taking): Promise<Pick<Manifest, 'kubeSystemUid' | 'generation' | 'revision' | 'spec'>> {
  const rotation = await readRotation(step.store, spec);
  const brief = { ...spec, timeouts: { ...spec.timeouts, call: KUBERNETES_WITHIN } };
  const [[uid, revision] = [], ledger, applied] = await Promise.all([
    collecting([], () => withKubernetes(step, brief, (api) => Promise.all([readClusterUid(api), readRevision(api)]))),
    readLedger(step, { cluster: spec.cluster, idHash }),
    collecting([], () => appliedRecord(step.store, spec).read()),
  ]);
  return {
    kubeSystemUid: uid?.ok ? uid.value : recordOf(ledger)?.kubeSystemUid,
    generation: recordOf(ledger)?.generation,
    revision: revision?.ok ? revision.value : undefined,
    spec: (isOpen(rotation) ? afterStages(spec, rotation, 0) : applied?.value?.reached?.spec) ?? {
      ...spec,
      nodes: spec.nodes.map(({ approved: _, ...node }) => node),
    },
  };
}

/** Clears what killed attempts left, before it can fill the disk. A login that may not list uploads still backs up. */
async function clearLeftovers(target: BackupTarget, own: string): Promise<void> {
  const abandoned = (name: string): boolean => {
    const id = idOfName(name);
    return id !== undefined && isAbandoned(id, own);
  };
  await collecting([], () => target.clearUnfinished(abandoned));
}

/** An id tells the second, so a run that takes two within one gives the later the next. */
function unusedId(taking: Taking, sizes: ReadonlyMap<string, number>, at: number): string {
  const id = backupId(at, taking.idHash, sha256(taking.step.runId));
  return sizes.has(manifestName(id)) ? unusedId(taking, sizes, at + 1000) : id;
}

/** A backup from the middle of a rotation counts as one from before it, whichever stage its node is in. */
async function sealingConfig({ step: { store }, spec }: Taking): Promise<unknown[] | undefined> {
  const rotation = await readRotation(store, spec);
  const text = isOpen(rotation) ? await readCopy(store, spec, rotation.chains[0]?.[0] ?? '') : undefined;
  return text === undefined ? undefined : documentsIfYaml(text);
}

/** Stores the first whole snapshot that one of these gives. `tried` is told why each earlier one gave none. */
export async function storeSnapshot(
  taking: Taking,
  sources: readonly LiveSource[],
  tried: string[],
): Promise<BackupSummary | undefined> {
  if (sources.length === 0) return undefined;
  const { step, spec, idHash, target, kind, note } = taking;
  const { identity } = await ensureBackupKey(step.store, spec, backupSettingsOf(spec).recipients);
  const recipients = [...new Set([await recipientOf(identity), ...backupSettingsOf(spec).recipients])];
  const [cluster, sizes] = await Promise.all([describeCluster(taking), target.list()]);
  await notePins(taking, cluster.spec);

  for (const source of sources) {
    const at = step.now();
    const id = unusedId(taking, sizes, at);
    await clearLeftovers(target, id);
    const stored = { bytes: 0 };
    const result = await step.talos.snapshot(source.target, (chunks) => {
      const what = `the snapshot of ${label(source)} to be stored`;
      return target.write(
        snapshotName(id),
        withProgress(step, encrypt(chunks, { recipients }), what, source.dbSizeBytes, stored),
      );
    });
    if (result.outcome !== 'whole') {
      tried.push(`${label(source)} gave no whole snapshot: ${result.reason}`);
      continue;
    }
    if ((await target.list()).get(snapshotName(id)) !== stored.bytes)
      throw backupFailed(
        `${target.location} took ${snapshotName(id)}, and does not list it with its ${stored.bytes} bytes.`,
        'Check that server or disk, then run: firstboot backup',
      );
    const content = {
      formatVersion: MANIFEST_FORMAT,
      id,
      cluster: spec.cluster,
      idHash,
      takenAt: new Date(at).toISOString(),
      kind,
      note,
      node: source.name,
      bytes: result.bytes,
      storedBytes: stored.bytes,
      hash: result.hash,
      appliedIndex: source.appliedIndex,
      versions: {
        talos: source.talosVersion,
        kubernetes: factsOf(source.documents).kubernetesVersions['kube-apiserver'],
        etcd: source.storageVersion,
      },
      secrets: fingerprintsOf(source.documents),
      recipients,
      ...cluster,
    } as const;
    const manifest = { ...content, seal: sealOf(content, (await sealingConfig(taking)) ?? source.documents) };
    const backup = summaryOf(manifest);
    await target.write(manifestName(id), [Buffer.from(`${JSON.stringify(manifest, undefined, 2)}\n`)]);
    return backup;
  }
  return undefined;
}
