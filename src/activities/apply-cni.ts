import type { KubernetesAnswer, KubernetesApi } from '../adapters/kubernetes/api.js';
import { applyObjects, defines, describeObject, hasAny, type Unapplied } from '../adapters/kubernetes/apply.js';
import { type ManifestObject, parseManifest } from '../adapters/kubernetes/manifest.js';
import { readClusterUid } from '../adapters/kubernetes/reads.js';
import { IMMUTABLE } from '../adapters/kubernetes/refusal.js';
import { cniRecord } from '../adapters/store/catalog.js';
import { MASK } from '../domain/diff/decrypted.js';
import { listOf, type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import { withKubernetes } from './cluster.js';
import { KUBECONFIG_IS_STORED } from './gates.js';
import { confirmLock } from './lock.js';
import type { ActivityContext } from './runtime/context.js';
import { type Look, poll } from './runtime/poll.js';
import { type KubeconfigAccess, pathText, readPinnedManifest } from './secrets.js';

type CniAccess = KubeconfigAccess & Pick<Spec, 'cni'>;

/** With warnings, it was applied but for the fields that another manager owns. */
export type CniOutcome = 'applied' | 'unchanged' | { warnings: string[] };

/** The server checks a custom resource against the old schema after its CRD has changed, for longer when it is busy. */
const SCHEMA_LAG_MS = 30_000;

/** How far one attempt has come with one cluster. */
interface Progress {
  objects: ManifestObject[];
  remaining: ManifestObject[];
  shared: Unapplied[];
  /** Whether a secret is part of an object's name, or of a key in it. */
  secretNames: boolean;
  uid?: string;
  firstRejectedAt?: number;
}

function waiting(reason: string, progress?: Progress): Look<never> {
  const next =
    'Check the Kubernetes API, and that the manifest brings every namespace and CRD that it uses. Then start again.';
  const left = `${progress ? `${tally(progress)} ` : ''}${KUBECONFIG_IS_STORED}`;
  return {
    reason,
    timeout: (waited) => ({ type: 'CniTimeout', message: `Waited ${waited} for ${reason}. ${left}`, next }),
  };
}

function tally({ objects, remaining }: Progress): string {
  return `${objects.length - remaining.length} of the manifest's ${objects.length} objects were applied.`;
}

function invalid(message: string, next = 'Correct the manifest and pin it (firstboot prepare).'): Problem {
  return { type: 'InvalidConfig', message, next: `${next} Then start again.` };
}

const OWN_KEYS =
  /\[[^\]]+\]|(?<=\b(data|stringData|binaryData|labels|annotations|matchLabels|nodeSelector|selector)\.|webhook )\S+/g;

/** An object whose name is masked is known by its place in the manifest. */
function worded({ object, reason }: Unapplied, { objects, secretNames }: Progress): { name: string; reason: string } {
  if (!secretNames) return { name: describeObject(object), reason };
  return {
    name: `${object.kind} ${MASK}, object ${objects.indexOf(object) + 1}`,
    reason: reason.replace(OWN_KEYS, MASK),
  };
}

function rejection(unapplied: Unapplied, progress: Progress): Problem {
  const { name, reason } = worded(unapplied, progress);
  const replace = 'Delete that object with kubectl, so that it is created anew, or keep its old value in the manifest.';
  return invalid(
    `Kubernetes rejected ${name} of the CNI manifest: ${reason}. ${tally(progress)}`,
    reason.includes(IMMUTABLE) ? replace : undefined,
  );
}

async function readObjects(context: ActivityContext, spec: CniAccess, secretNames: boolean): Promise<Progress> {
  const objects = parseManifest((await readPinnedManifest(context, spec)) ?? '');
  if (typeof objects !== 'string') return { objects, remaining: objects, shared: [], secretNames };
  throw new ProblemError(
    invalid(`The CNI manifest at ${pathText(spec, spec.cni.manifestKey ?? '')} ${objects}. None of it was applied.`),
  );
}

/** The workloads by which the manifest is known to be in a cluster: the CNI's DaemonSet, where it holds that. */
function signsOf({ cni }: CniAccess, objects: readonly ManifestObject[]): ManifestObject[] {
  const workloads = objects.filter(
    (it) => it.apiVersion === 'apps/v1' && ['DaemonSet', 'Deployment'].includes(it.kind),
  );
  const own = workloads.filter(
    (it) => it.kind === 'DaemonSet' && `${it.namespace ?? 'default'}/${it.name}` === cni.daemonSet,
  );
  return own.length > 0 ? own : workloads;
}

/** Whether `applyCni` would send these objects now. */
export async function isCniDue(
  context: ActivityContext,
  spec: CniAccess,
  api: KubernetesApi,
  cluster: { uid: string; objects: readonly ManifestObject[] },
): Promise<KubernetesAnswer<boolean>> {
  const { value: last } = await cniRecord(context.store, spec).read();
  const record = last?.kubeSystemUid === cluster.uid ? last : undefined;
  const once = spec.cni.install === 'once';
  if (once && record) return { ok: true, value: record.state !== 'applied' };
  const current = record?.state === 'applied' && record.digest === spec.cni.manifestDigest;
  const signs = signsOf(spec, cluster.objects);
  if (signs.length === 0 || !(once || current)) return { ok: true, value: !current };
  const present = await hasAny(api, signs);
  return present.ok ? { ok: true, value: !present.value } : present;
}

/** Whether the record says that the pinned manifest is in the cluster, for when Kubernetes cannot be asked. */
export async function isCniOnRecord({ store }: ActivityContext, spec: Spec): Promise<boolean> {
  const { value: last } = await cniRecord(store, spec).read();
  return last?.state === 'applied' && (spec.cni.install === 'once' || last.digest === spec.cni.manifestDigest);
}

function cniOutcome(progress: Progress): CniOutcome {
  const shared = progress.shared.map((it) => worded(it, progress));
  if (shared.length === 0) return 'applied';
  const fields = listOf(
    shared.map(({ name, reason }) => `${name}: ${reason}`),
    5,
  );
  const next = 'Change them with that tool. To leave the whole CNI to it, set cni.install to once.';
  return {
    warnings: [`The CNI manifest was applied without the fields that another manager owns, in ${fields}. ${next}`],
  };
}

async function look(
  context: ActivityContext,
  spec: CniAccess,
  api: KubernetesApi,
  progress: Progress,
): Promise<Look<CniOutcome>> {
  const unread = (reason: string): Look<never> =>
    waiting(`the Kubernetes API, to apply the CNI manifest: ${reason}`, progress);
  const uid = await readClusterUid(api);
  if (!uid.ok) return unread(uid.reason);
  if (progress.uid !== uid.value) Object.assign(progress, { uid: uid.value, remaining: progress.objects, shared: [] });
  const due = await isCniDue(context, spec, api, { uid: uid.value, objects: progress.objects });
  if (!due.ok) return unread(due.reason);
  if (!due.value) return { done: progress.remaining.length === 0 ? cniOutcome(progress) : 'unchanged' };

  const stored = cniRecord(context.store, spec);
  const record = { formatVersion: 1, digest: spec.cni.manifestDigest, kubeSystemUid: uid.value } as const;
  // Written first, so that the old pin no longer counts as applied once a part of the new one is in.
  const begun = await stored.update((last) =>
    last?.state === 'applying' && last.digest === record.digest && last.kubeSystemUid === uid.value
      ? undefined
      : { ...record, state: 'applying' },
  );

  await confirmLock(context);
  const pass = await applyObjects(api, progress.remaining);
  progress.remaining = pass.remaining;
  progress.shared.push(...pass.shared);
  if (pass.rejected.length > 0) {
    progress.firstRejectedAt ??= context.now();
    const custom = pass.rejected.every(({ object }) =>
      progress.objects.some((definition) => defines(definition, object)),
    );
    if (!custom || context.now() - progress.firstRejectedAt >= SCHEMA_LAG_MS)
      throwIfAny(pass.rejected.map((it) => rejection(it, progress)));
  }
  const held = [...pass.rejected, ...pass.waiting]
    .map((it) => worded(it, progress))
    .map(({ name, reason }) => `${name} (${reason})`);
  if (held.length > 0) return waiting(`Kubernetes to take ${listOf(held, 3)}`, progress);
  if (await stored.write({ ...record, state: 'applied' }, begun.version)) return { done: cniOutcome(progress) };
  return waiting(`${stored.name}, which someone else keeps writing`, progress);
}

/**
 * Applies the pinned CNI manifest if the pin is new or the CNI is gone, so that a later run undoes nobody's changes.
 * The record of that holds the UID of kube-system, which a rebuilt cluster does not inherit.
 */
export function applyCni(context: ActivityContext, spec: CniAccess, secretNames: boolean): Promise<CniOutcome> {
  let progress: Progress | undefined;
  return poll(context, { budget: spec.timeouts.cni }, async () => {
    const current = (progress ??= await readObjects(context, spec, secretNames));
    return withKubernetes(context, spec, (api) => look(context, spec, api, current));
  });
}
