import type { KubernetesApi } from '../../adapters/kubernetes/api.js';
import { readPods } from '../../adapters/kubernetes/pods.js';
import { readDaemonSet } from '../../adapters/kubernetes/reads.js';
import type { HealthCheck, HealthResult, TalosCredentials } from '../../adapters/talos/port.js';
import { type HealthLists, healthLists } from '../../domain/health/lists.js';
import { lackingComponents } from '../../domain/health/pods.js';
import { label, listOf } from '../../domain/problems.js';
import { type KubernetesNode, rolloutShortfall } from '../../domain/readiness.js';
import type { Member, NodeRef } from '../../domain/spec/views.js';
import { MOST_NAMED } from '../../domain/status.js';
import { controlTarget, withKubernetes } from '../cluster.js';
import type { ActivityContext } from '../runtime/context.js';
import type { KubeconfigAccess } from '../secrets.js';
import { addressesIn } from './nodes.js';

export interface HealthRun {
  through: NodeRef;
  members: readonly Member[];
  /** From `readNodesOf`. Empty where Kubernetes cannot be read. */
  nodes: readonly KubernetesNode[];
  waitMs: number;
}

/** Talos's name for it. Every check before it is of etcd and the machines. */
const FIRST_KUBERNETES_CHECK = 'all k8s nodes to report';

export function membersMentioned({ mentions }: HealthCheck, members: readonly Member[]): Member[] {
  const words = new Set(mentions);
  return members.filter(
    ({ name, address, clusterAddress }) => words.has(name) || words.has(address) || words.has(clusterAddress),
  );
}

/** Completes "waiting for", in words of our own. */
export function describeCheck(check: HealthCheck, members: readonly Member[]): string {
  const named = membersMentioned(check, members).map(label);
  return named.length > 0 ? `${check.check}, held up by ${listOf(named)}` : check.check;
}

/** By control plane, the addresses of etcd that are its machine's. Those of a stray member are left for Talos to find. */
async function etcdAddresses(
  step: ActivityContext,
  access: KubeconfigAccess,
  credentials: TalosCredentials,
  { through, members }: HealthRun,
): Promise<Map<string, string[]>> {
  const etcd = await step.talos.etcdMembers(controlTarget(step, access, through.address, credentials));
  const advertised = etcd.ok ? etcd.value.flatMap(({ peerAddresses }) => peerAddresses) : [];
  const controlPlanes = members.filter(({ role }) => role === 'controlplane');
  const asDeclared = advertised.every((it) => controlPlanes.some(({ clusterAddress }) => clusterAddress === it));
  const owned = async ({ name, address, clusterAddress }: Member): Promise<[string, string[]]> => {
    const target = controlTarget(step, access, address, credentials);
    const seen = asDeclared ? undefined : await step.talos.read(target, ['addresses']);
    const own = [clusterAddress, ...(seen?.ok ? addressesIn(seen.value.resources.addresses) : [])];
    return [name, advertised.filter((it) => own.includes(it))];
  };
  return new Map(await Promise.all(controlPlanes.map(owned)));
}

/** Those of Talos's checks of Kubernetes that firstboot does not make anyway, under Talos's names. */
async function checkKubernetes(api: KubernetesApi, nodes: readonly KubernetesNode[]): Promise<HealthResult> {
  const [pods, proxy] = await Promise.all([
    readPods(api, 'kube-system', 'tier=control-plane'),
    readDaemonSet(api, 'kube-system/kube-proxy'),
  ]);
  if (!pods.ok || !proxy.ok || nodes.length === 0) return { verdict: 'none', reason: 'Kubernetes cannot be read' };
  const namesOf = (wanted: 'controlPlane' | 'cordoned'): string[] => nodes.flatMap((it) => (it[wanted] ? it.name : []));
  const unhealthy = (check: string, mentions: string[]): HealthResult => ({ verdict: 'unhealthy', check, mentions });
  const lacking = lackingComponents(namesOf('controlPlane'), pods.value);
  if (lacking.length > 0) return unhealthy('all control plane components to be ready', lacking);
  if (proxy.value.exists && rolloutShortfall(proxy.value)) return unhealthy('kube-proxy to report ready', []);
  const cordoned = namesOf('cordoned');
  return cordoned.length > 0 ? unhealthy('all k8s nodes to report schedulable', cordoned) : { verdict: 'healthy' };
}

/** Undefined where the lists are good only for the checks before those of Kubernetes, and all of those have passed. */
async function runTalosctl(
  step: ActivityContext,
  access: KubeconfigAccess,
  credentials: TalosCredentials,
  { through, members, waitMs, whole, controlPlanes, workers }: HealthRun & HealthLists,
): Promise<HealthResult | undefined> {
  const passed = new AbortController();
  const signal = whole ? step.signal : AbortSignal.any([step.signal, passed.signal]);
  const onWaiting = (check: HealthCheck): void => {
    if (!whole && check.check === FIRST_KUBERNETES_CHECK) return passed.abort();
    const nodes = membersMentioned(check, members)
      .slice(0, MOST_NAMED)
      .map(({ name }): [string, string] => [name, check.check]);
    step.waiting({ reason: describeCheck(check, members), nodes });
  };
  const target = { ...controlTarget(step, access, through.address, credentials), signal };
  try {
    const result = await step.talos.health(target, { controlPlanes, workers, waitMs, onWaiting });
    return passed.signal.aborted ? undefined : result;
  } catch (error) {
    if (passed.signal.aborted && !step.signal.aborted) return undefined;
    throw error;
  }
}

/** One run of `talosctl health`, through one control plane and with the full node lists. */
export async function runHealth(
  step: ActivityContext,
  access: KubeconfigAccess,
  credentials: TalosCredentials,
  run: HealthRun,
): Promise<HealthResult> {
  const lists = healthLists(run.members, run.nodes, await etcdAddresses(step, access, credentials, run));
  const result = await runTalosctl(step, access, credentials, { ...run, ...lists });
  return result ?? withKubernetes(step, access, (api) => checkKubernetes(api, run.nodes));
}
