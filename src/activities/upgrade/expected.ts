// What a node's kubelet and static pods have to show after a change: noted before the call, and awaited after it.
import type { Kubeconfig } from '../../adapters/credentials/kubeconfig.js';
import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { staticPodsOf } from '../../adapters/talos/running.js';
import { settingsOf } from '../../domain/config/config-settings.js';
import { toMs } from '../../domain/duration.js';
import { expectedFor, type Notes, openPart } from '../../domain/roll/record.js';
import { imagesOf, versionsOf } from '../../domain/upgrade/components.js';
import { expectedPods, podShortfall, type StaticPod } from '../../domain/upgrade/static-pods.js';
import { type NodeContext, waitFor } from '../roll/context.js';
import type { ActivityContext } from '../runtime/context.js';
import type { Wait } from '../runtime/poll.js';
import { readKubeconfig } from '../secrets.js';

const API_PORT = 6443;
/** A firewall may let the worker reach only the endpoint, which must cost little. */
const DIRECT_LIMIT_MS = 3000;
/** The kubelet's pass, the old pod's end and Talos's refresh of the status all fit in this. */
const RESTART_LIMIT_MS = 120_000;

/** Asks one control plane's API server, and not whichever the endpoint leads to. */
export function atApiServer<T>(
  cluster: ActivityContext,
  kubeconfig: Kubeconfig,
  address: string,
  ask: (api: KubernetesApi) => Promise<KubernetesAnswer<T>>,
  port = API_PORT,
): Promise<KubernetesAnswer<T>> {
  const server = `https://${address.includes(':') ? `[${address}]` : address}:${port}`;
  const api = cluster.kubernetes({ ...kubeconfig, server }, { timeoutMs: DIRECT_LIMIT_MS, signal: cluster.signal });
  return ask(api).finally(() => api.close());
}

async function askReadyz({ cluster, spec, node }: NodeContext, port: number): Promise<KubernetesAnswer<unknown>> {
  return atApiServer(cluster, await readKubeconfig(cluster, spec), node.address, (api) => api.request('/readyz'), port);
}

async function readPods(context: NodeContext, budget: 'reach' | 'converge'): Promise<StaticPod[] | Wait> {
  const answer = await context.cluster.talos.read(context.target, ['staticPods']);
  const pods = answer.ok ? staticPodsOf(answer.value.resources.staticPods) : undefined;
  return pods ?? waitFor(context, budget, 'checking', `its static pods: ${answer.ok ? 'unreadable' : answer.reason}`);
}

/** The context with the notes for a call that takes the node from one config to another, or reboots it. */
export async function expecting(
  context: NodeContext,
  live: readonly unknown[],
  wanted: readonly unknown[],
): Promise<NodeContext | Wait> {
  const { node, gates, stored } = context;
  const open = openPart(stored.value);
  const [now, next] = [live, wanted].map((it) => versionsOf(imagesOf(it, node.role)));
  const kubelet = open?.expected?.kubelet || now?.['kubelet'] !== next?.['kubelet'] ? next?.['kubelet'] : undefined;
  const notes: Notes = { versionsBefore: open?.versionsBefore ?? now, expected: { pods: [], kubelet } };
  if (node.role === 'worker' || !gates.etcd) return { ...context, notes };

  const found = await readPods(context, 'reach');
  if (!Array.isArray(found)) return found;
  const { componentsOff, apiPort } = settingsOf(wanted);
  const off = componentsOff.map(({ value }) => value);
  const pods = expectedPods({ live, wanted, pods: found, off, earlier: open?.expected?.pods ?? [] });
  // Talos gives the API server no probe, so its pod is ready before it serves, and between two crashes.
  const port = Number(apiPort[0]?.value) || API_PORT;
  const answers = open?.expected?.apiPort !== undefined || (await askReadyz(context, port)).ok;
  return { ...context, notes: { ...notes, expected: { pods, kubelet, apiPort: answers ? port : undefined } } };
}

export async function awaitStaticPods(context: NodeContext): Promise<Wait | undefined> {
  const { cluster, spec, stored } = context;
  const [expected, sent] = [expectedFor(stored.value, context.to), stored.value?.sent];
  if (!expected?.pods.length) return undefined;
  const pods = await readPods(context, 'converge');
  if (!Array.isArray(pods)) return pods;
  const limit = Math.min(RESTART_LIMIT_MS, toMs(spec.timeouts.converge) / 2);
  const reason = podShortfall(expected.pods, pods, sent !== undefined && cluster.now() < sent.at + limit);
  const next = 'No other control plane was touched since. Correct the change or take it back, then run: firstboot up';
  if (reason) return waitFor(context, 'converge', 'rejoining', reason, next);
  const ready = expected.apiPort === undefined ? undefined : await askReadyz(context, expected.apiPort);
  return ready?.ok === false
    ? waitFor(context, 'converge', 'rejoining', `its kube-apiserver to serve: ${ready.reason}`, next)
    : undefined;
}
