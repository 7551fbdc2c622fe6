// The parts of an upgrade that are for the whole cluster: its images first, and Talos's own manifests last.
import { mapBounded } from '../../adapters/each.js';
import type { KubernetesApi } from '../../adapters/kubernetes/api.js';
import { applyObjects, describeObject } from '../../adapters/kubernetes/apply.js';
import { type ManifestObject, parseManifest, toJson } from '../../adapters/kubernetes/manifest.js';
import { readDaemonSet, readDeployment } from '../../adapters/kubernetes/reads.js';
import { manifestsRecord } from '../../adapters/store/catalog.js';
import { type KernelReport, nameOfImage } from '../../adapters/talos/logs.js';
import { configOf, manifestsOf } from '../../adapters/talos/running.js';
import { type PullOptions, upgradeFlowOf } from '../../adapters/talos/upgrades.js';
import { documentsIn } from '../../adapters/talos/yaml.js';
import { settingsOf } from '../../domain/config/config-settings.js';
import { toMs } from '../../domain/duration.js';
import { type PullStep, stepsOf } from '../../domain/plan/steps.js';
import { listOf, nodeProblem, type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { rolloutShortfall } from '../../domain/readiness.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { bootstrapNodeOf, type NodeRef } from '../../domain/spec/views.js';
import { PULLS_AT_ONCE } from '../../domain/upgrade/steps.js';
import { askKubernetes, type Cluster, dial, type PlannedCluster, withNewBudget } from '../cluster.js';
import { type KernelWatch, watchingKernel } from '../health/kernel-watch.js';
import { confirmLock } from '../lock.js';
import { namedBy } from '../machine.js';
import { collecting, despiteOutages, type Look, poll, type Wait } from '../runtime/poll.js';
import { readPinnedConfig } from '../secrets.js';

type Pull = { image: string } & Pick<PullOptions, 'namespace'>;

function pullsOf(config: string, { role }: SpecNode, what: 'talos' | 'kubernetes'): Pull[] {
  const { installer, images } = namedBy(config, role);
  if (what === 'talos') return installer ? [{ image: installer, namespace: 'system' }] : [];
  const settings = role === 'controlplane' ? settingsOf(documentsIn(config)) : undefined;
  const off: string[] = settings?.componentsOff.map(({ value }) => value) ?? [];
  return Object.entries(images)
    .filter(([component]) => !off.includes(component) && (component !== 'kube-proxy' || settings?.kubeProxy.value))
    .map(([component, image]) => ({ image, namespace: component === 'kubelet' ? 'system' : 'cri' }));
}

async function pullOn(cluster: PlannedCluster, node: SpecNode, what: 'talos' | 'kubernetes'): Promise<void> {
  const { spec, plan } = cluster;
  const { converge, reach } = spec.timeouts;
  const { talosVersion = '', answersAt = node.address } = plan.nodes.find(({ name }) => name === node.name) ?? {};
  const denied = new AbortController();
  const signal = AbortSignal.any([cluster.signal, denied.signal]);
  const on = { ...(await dial(cluster, answersAt, 'worker')), timeoutMs: toMs(converge), signal };
  const failure = (evidence: string): Problem =>
    nodeProblem(
      'UnsafeUpgrade',
      node,
      `${evidence}. No node was upgraded or drained`,
      `Check ${what === 'talos' ? 'talosVersion, schematic and installImage' : 'kubernetesVersion'}, and that the node reaches the registry. Then run: firstboot up`,
    );
  let pulling = '';
  // Talos tries a pull again for 20 minutes, also one that its registry denies, and tells why only in its kernel log.
  const follow = ({ pulls }: KernelReport): void => {
    const trouble = pulls.get(nameOfImage(pulling));
    if (trouble?.denied) denied.abort(new ProblemError(failure(`reports that ${trouble.reason}`)));
    else if (trouble) cluster.waiting({ reason: `${node.name} to pull its images: ${trouble.reason}` });
  };
  const look = async (watch: KernelWatch): Promise<Look<void>> => {
    const config = await readPinnedConfig(cluster, spec, node);
    await watch.follow(on, { config, onlyNew: true, follow });
    for (const { image, namespace } of pullsOf(config, node, what)) {
      pulling = image;
      const result = await cluster.talos.pullImage(on, image, { namespace, flow: upgradeFlowOf(talosVersion) });
      if (result.outcome === 'accepted') continue;
      const problem = failure(`cannot pull ${image}: ${result.reason}`);
      if (result.outcome === 'refused' && result.why !== 'not-reached') throw new ProblemError(problem);
      return { reason: `${node.name} to pull ${image}: ${result.reason}`, timeout: () => problem };
    }
    return { done: undefined };
  };
  return watchingKernel(cluster, (watch) =>
    poll(withNewBudget(cluster), { budget: reach, leastMs: 1000 }, () => look(watch)),
  );
}

/** Has each of these nodes pull what its pin names. That is safe to repeat, and changes nothing that runs. */
export async function pullImages(cluster: PlannedCluster, { nodes, talos }: PullStep): Promise<void> {
  const { spec } = cluster;
  await despiteOutages(cluster, spec.timeouts.reach, () => cluster.credentials());
  const problems: Problem[] = [];
  await mapBounded(
    spec.nodes.filter(({ name }) => nodes.includes(name)),
    PULLS_AT_ONCE,
    async (node) => {
      if (problems.length === 0)
        await collecting(problems, () => pullOn(cluster, node, talos ? 'talos' : 'kubernetes'));
    },
  );
  throwIfAny(problems);
}

// Talos creates kube-proxy, CoreDNS and Flannel once, and never updates them.

/** A config's own manifests are left out, since Flux or Argo may have taken them over. */
const TALOS_OWN = /^\d\d-(flannel|kube-proxy|core-dns(-svc)?)$/;
/** Talos's field manager. Before 1.13, `talosctl upgrade-k8s` names none, and Kubernetes takes the name of its file. */
export const TALOS_MANAGERS = /^talos(ctl([\d._-].*)?)?$/;

/** No config shows that the manifests are behind, so a run that will apply them notes it before its first change. */
export async function noteManifestsDue({ spec, store, plan }: PlannedCluster): Promise<void> {
  if (stepsOf(plan.steps, 'manifests').length > 0)
    await manifestsRecord(store, spec).update((stored) => (stored?.due ? undefined : { formatVersion: 1, due: true }));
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

async function readObjects(cluster: Cluster, node: NodeRef): Promise<ManifestObject[] | Wait> {
  const answer = await cluster.talos.read(await dial(cluster, node.address), ['manifests', 'activeConfig']);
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
export function syncManifests(cluster: PlannedCluster, budget: string): Promise<string[]> {
  const { spec, plan } = cluster;
  const node =
    plan.nodes.find(({ role, state }) => role === 'controlplane' && state === 'configured') ?? bootstrapNodeOf(spec);
  let applied: { objects: ManifestObject[]; warnings: string[] } | undefined;
  const apply = async (api: KubernetesApi): Promise<Wait | undefined> => {
    const objects = await readObjects(cluster, node);
    if (!Array.isArray(objects)) return objects;
    await confirmLock(cluster);
    const pass = await applyObjects(api, objects, TALOS_MANAGERS);
    const named = (list: typeof pass.shared): string =>
      listOf(list.map(({ object, reason }) => `${describeObject(object)}: ${reason}`));
    if (pass.rejected.length > 0) throw new ProblemError(failure(`Kubernetes rejects ${named(pass.rejected)}`));
    if (pass.remaining.length > 0) return waiting(`Kubernetes to take ${named(pass.waiting)}`);
    const kept = `Talos's manifests were applied without the fields that others have set: ${named(pass.shared)}.`;
    applied = { objects, warnings: pass.shared.length > 0 ? [kept] : [] };
    return undefined;
  };
  return poll(cluster, { budget }, () =>
    askKubernetes(cluster, async (api): Promise<Look<string[]>> => {
      const held = (applied ? undefined : await apply(api)) ?? (await awaitRollouts(api, applied?.objects ?? []));
      if (held) return held;
      await manifestsRecord(cluster.store, spec).update(() => ({ formatVersion: 1, due: false }));
      return { done: applied?.warnings ?? [] };
    }),
  );
}
