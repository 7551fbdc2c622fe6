import type { KubernetesApi } from '../adapters/kubernetes/api.js';
import { applyObjects, defines, describeObject, type Unapplied } from '../adapters/kubernetes/apply.js';
import { type ManifestObject, parseManifest } from '../adapters/kubernetes/manifest.js';
import { readClusterUid } from '../adapters/kubernetes/reads.js';
import { IMMUTABLE } from '../adapters/kubernetes/refusal.js';
import { cniRecord } from '../adapters/store/catalog.js';
import { listOf, type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import type { Core } from '../domain/spec/views.js';
import { KUBECONFIG_IS_STORED } from './await-kubernetes.js';
import { confirmLock } from './lock/renew.js';
import { withKubernetes } from './node/calls.js';
import { type Look, poll } from './runtime/poll.js';
import { pathText, readPinnedManifest } from './store/secrets.js';
import type { Step } from './runtime/step.js';

export type CniOutcome = 'applied' | 'unchanged';

/** The server checks a custom resource against the old schema after its CRD has changed, for longer when it is busy. */
const SCHEMA_LAG_MS = 30_000;

/** How far one attempt has come with one cluster. */
interface Progress {
  objects: ManifestObject[];
  remaining: ManifestObject[];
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

function rejection({ object, reason }: Unapplied, progress: Progress): Problem {
  const replace = 'Delete that object with kubectl, so that it is created anew, or keep its old value in the manifest.';
  return invalid(
    `Kubernetes rejected ${describeObject(object)} of the CNI manifest: ${reason}. ${tally(progress)}`,
    reason.includes(IMMUTABLE) ? replace : undefined,
  );
}

async function readObjects(step: Step, core: Core): Promise<Progress> {
  const objects = parseManifest((await readPinnedManifest(step, core)) ?? '');
  if (typeof objects !== 'string') return { objects, remaining: objects };
  throw new ProblemError(
    invalid(`The CNI manifest at ${pathText(core, core.cni.manifestKey ?? '')} ${objects}. None of it was applied.`),
  );
}

async function look(step: Step, core: Core, api: KubernetesApi, progress: Progress): Promise<Look<CniOutcome>> {
  const uid = await readClusterUid(api);
  if (!uid.ok) return waiting(`the Kubernetes API, to apply the CNI manifest: ${uid.reason}`, progress);
  if (progress.uid !== uid.value) Object.assign(progress, { uid: uid.value, remaining: progress.objects });

  const stored = cniRecord(step.store, core);
  const record = { formatVersion: 1, digest: core.cni.manifestDigest, kubeSystemUid: uid.value } as const;
  // Written first, so that the old pin no longer counts as applied once a part of the new one is in.
  const begun = await stored.update((last) =>
    last?.digest === record.digest && last?.kubeSystemUid === uid.value ? undefined : { ...record, state: 'applying' },
  );
  if (begun.value?.state === 'applied') return { done: progress.remaining.length === 0 ? 'applied' : 'unchanged' };

  await confirmLock(step);
  const pass = await applyObjects(api, progress.remaining);
  progress.remaining = pass.remaining;
  if (pass.rejected.length > 0) {
    progress.firstRejectedAt ??= step.now();
    const custom = pass.rejected.every(({ object }) =>
      progress.objects.some((definition) => defines(definition, object)),
    );
    if (!custom || step.now() - progress.firstRejectedAt >= SCHEMA_LAG_MS)
      throwIfAny(pass.rejected.map((it) => rejection(it, progress)));
  }
  const held = [...pass.rejected, ...pass.waiting].map(({ object, reason }) => `${describeObject(object)} (${reason})`);
  if (held.length > 0) return waiting(`Kubernetes to take ${listOf(held, 3)}`, progress);
  if (await stored.write({ ...record, state: 'applied' }, begun.version)) return { done: 'applied' };
  return waiting(`${stored.name}, which someone else keeps writing`, progress);
}

/**
 * Applies the pinned CNI manifest, once for each pin, so that a later run undoes nobody's changes. The record of that
 * holds the UID of kube-system, which a rebuilt cluster does not inherit.
 */
export function applyCni(step: Step, core: Core): Promise<CniOutcome> {
  let progress: Progress | undefined;
  return poll(step, { budget: core.timeouts.cni }, async () => {
    const current = (progress ??= await readObjects(step, core));
    return withKubernetes(step, core, (api) => look(step, core, api, current));
  });
}
