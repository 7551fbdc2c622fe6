// Talos creates kube-proxy, CoreDNS and Flannel once, and never updates them.
import type { KubernetesApi } from '../../adapters/kubernetes/api.js';
import { applyObjects, describeObject } from '../../adapters/kubernetes/apply.js';
import { type ManifestObject, parseManifest, toJson } from '../../adapters/kubernetes/manifest.js';
import { readDaemonSet, readDeployment } from '../../adapters/kubernetes/reads.js';
import { manifestsRecord } from '../../adapters/store/catalog.js';
import { manifestsOf } from '../../adapters/talos/running.js';
import { listOf, type Problem, ProblemError } from '../../domain/problems.js';
import { rolloutShortfall } from '../../domain/readiness.js';
import type { ClusterAccess, NodeRef } from '../../domain/spec/views.js';
import { confirmLock } from '../lock/renew.js';
import { controlTarget, withKubernetes } from '../node/calls.js';
import { configOf } from '../node/observe.js';
import { despiteOutages, type Look, poll, type Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { type KubeconfigAccess, readTalosconfig } from '../store/secrets.js';
import { namedBy } from './software.js';

/** A config's own manifests are left out, since Flux or Argo may have taken them over. */
const TALOS_OWN = /^\d\d-(flannel|kube-proxy|core-dns(-svc)?)$/;
/** The field manager of Talos and of `talosctl upgrade-k8s`. */
const TALOS_MANAGER = 'talos';

/** No config shows that the manifests are behind, so a run notes it before its first change. */
export async function noteManifestsDue(step: Step, access: ClusterAccess): Promise<void> {
  await despiteOutages(step, access.timeouts.reach, () =>
    manifestsRecord(step.store, access).update(() => ({ formatVersion: 1, due: true })),
  );
}

function failure(evidence: string): Problem {
  return {
    type: 'UpgradeFailed',
    message: `The nodes are upgraded, but Talos's own manifests are not: ${evidence}.`,
    next: 'See why with: kubectl --namespace kube-system get pods. Then run: firstboot up',
  };
}

function waiting(reason: string): Wait {
  return { reason, timeout: (waited) => failure(`waited ${waited} for ${reason}`) };
}

async function readObjects(step: Step, access: ClusterAccess, node: NodeRef): Promise<ManifestObject[] | Wait> {
  const { credentials } = await readTalosconfig(step, access);
  const target = controlTarget(step, access, node.address, credentials);
  const answer = await step.talos.read(target, ['manifests', 'activeConfig']);
  const all = answer.ok ? manifestsOf(answer.value.resources.manifests) : undefined;
  if (!answer.ok || !all?.length)
    return waiting(`the manifests of ${node.name}${answer.ok ? '' : `: ${answer.reason}`}`);
  const own = all.filter(({ id }) => TALOS_OWN.test(id));
  if (own.length === 0) return [];
  const text = toJson({ kind: 'List', items: own.flatMap(({ objects }) => objects) });
  const proxy = namedBy(configOf(answer.value.resources.activeConfig) ?? '', 'controlplane').images['kube-proxy'];
  if (proxy && own.some(({ id }) => id.endsWith('kube-proxy')) && !text.includes(JSON.stringify(proxy)))
    return waiting(`${node.name} to render its manifests from its new config`);
  const objects = parseManifest(text);
  if (typeof objects === 'string') throw new ProblemError(failure(`what ${node.name} reports ${objects}`));
  return objects;
}

async function awaitRollouts(api: KubernetesApi, objects: readonly ManifestObject[]): Promise<Wait | undefined> {
  for (const object of objects.filter(({ kind }) => kind === 'DaemonSet' || kind === 'Deployment')) {
    const read = object.kind === 'DaemonSet' ? readDaemonSet : readDeployment;
    const rollout = await read(api, `${object.namespace}/${object.name}`);
    const scaledDown = rollout.ok && rollout.value.exists && rollout.value.observed && rollout.value.desired === 0;
    const shortfall = rollout.ok ? rolloutShortfall(rollout.value) : rollout.reason;
    if (shortfall && !scaledDown) return waiting(`${describeObject(object)} to roll out: ${shortfall}`);
  }
  return undefined;
}

/** Applies them as a control plane renders them, and awaits their pods. Returns a warning for fields that others own. */
export function syncManifests(
  step: Step,
  { access, node, budget }: { access: KubeconfigAccess; node: NodeRef; budget: string },
): Promise<string[]> {
  let applied: { objects: ManifestObject[]; warnings: string[] } | undefined;
  const apply = async (api: KubernetesApi): Promise<Wait | undefined> => {
    const objects = await readObjects(step, access, node);
    if (!Array.isArray(objects)) return objects;
    await confirmLock(step);
    const pass = await applyObjects(api, objects, TALOS_MANAGER);
    const named = (list: typeof pass.shared): string =>
      listOf(list.map(({ object, reason }) => `${describeObject(object)}: ${reason}`));
    if (pass.rejected.length > 0) throw new ProblemError(failure(`Kubernetes rejects ${named(pass.rejected)}`));
    if (pass.remaining.length > 0) return waiting(`Kubernetes to take ${named(pass.waiting)}`);
    const kept = `Talos's manifests were applied without the fields that others have set: ${named(pass.shared)}.`;
    applied = { objects, warnings: pass.shared.length > 0 ? [kept] : [] };
    return undefined;
  };
  return poll(step, { budget }, () =>
    withKubernetes(step, access, async (api): Promise<Look<string[]>> => {
      const held = (applied ? undefined : await apply(api)) ?? (await awaitRollouts(api, applied?.objects ?? []));
      if (held) return held;
      await manifestsRecord(step.store, access).update(() => ({ formatVersion: 1, due: false }));
      return { done: applied?.warnings ?? [] };
    }),
  );
}
