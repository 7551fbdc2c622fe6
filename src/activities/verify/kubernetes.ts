import type { Kubeconfig } from '../../adapters/credentials/kubeconfig.js';
import type { KubernetesAnswer, KubernetesApi } from '../../adapters/kubernetes/api.js';
import { readNodeLabels } from '../../adapters/kubernetes/labels.js';
import { readProxyImage } from '../../adapters/kubernetes/pods.js';
import { readClusterUid, readDaemonSet } from '../../adapters/kubernetes/reads.js';
import { readStorage } from '../../adapters/kubernetes/storage.js';
import type { HeldNode } from '../../domain/applied.js';
import { toMs } from '../../domain/duration.js';
import type { Objection, Storage } from '../../domain/gates/health.js';
import { isSkipped, storageTroubles } from '../../domain/gates/judge.js';
import { kubernetesNamesOf } from '../../domain/hold.js';
import { hasLabels, mislabelledNodes } from '../../domain/labels.js';
import { sentence } from '../../domain/problems.js';
import type { KubernetesNode } from '../../domain/readiness.js';
import type { Spec } from '../../domain/spec/schema.js';
import { coreOf, membersOf } from '../../domain/spec/views.js';
import { cniFindings, coreDnsFindings, kubernetesFindings } from '../../domain/verify/cluster.js';
import { blockedBy, failed, type Finding, nodeFinding, unknown } from '../../domain/verify/report.js';
import { coreDnsCheck, coreDnsTroubles, daemonSetTroubles } from '../health/network.js';
import { readNodesOf } from '../health/nodes.js';
import type { ActivityContext } from '../runtime/context.js';
import { pathText } from '../secrets.js';
import { type Attempt, attempt } from './attempt.js';

export interface KubernetesView {
  answered: boolean;
  /** Of the namespace kube-system, or why it is not known. */
  uid: string | Finding;
  nodes: KubernetesNode[];
  proxyImage?: string | undefined;
  kubernetes: Finding[];
  cni: Finding[];
  /** Of Ceph, Longhorn and CloudNativePG. */
  storage: Finding[];
  /** Why the kubeconfig is not known to work. */
  credentials: Finding[];
}

function unread(why: Finding): KubernetesView {
  return {
    answered: false,
    uid: why,
    nodes: [],
    kubernetes: [blockedBy(why)],
    cni: [blockedBy(why)],
    storage: [],
    credentials: [why],
  };
}

async function withPods(findings: Finding[], troubles: () => Promise<string[]>): Promise<Finding[]> {
  const reasons = findings.length > 0 ? await troubles() : [];
  return findings.map((finding) => ({ ...finding, message: [finding.message, ...reasons].join(' ') }));
}

function storageFindings(
  { roll }: Spec,
  storage: Storage & { unread: Objection[] },
  held: readonly HeldNode[],
): Finding[] {
  const next = "See the operator's own status. Until it is sound, the gates hold every reboot.";
  return [...storageTroubles(storage, roll, kubernetesNamesOf(held)), ...storage.unread]
    .filter(({ gate, byHold }) => !byHold && !isSkipped(roll, gate))
    .map((it) => (it.unknown ? unknown : failed)(sentence(it.reason), next));
}

async function look(
  step: ActivityContext,
  spec: Spec,
  kubeconfig: Kubeconfig,
  { api, held }: { api: KubernetesApi; held: readonly HeldNode[] },
): Promise<KubernetesView> {
  const { daemonSet = '' } = spec.cni;
  const members = membersOf(spec);
  const [uid, nodes, rollout, dns, labelled, storage, proxyImage] = await Promise.all([
    readClusterUid(api),
    readNodesOf(step, spec, api, members),
    daemonSet ? readDaemonSet(api, daemonSet) : undefined,
    attempt(step, 'CoreDNS', () => coreDnsCheck(step, coreOf(spec))(api)),
    spec.nodes.some(hasLabels) ? readNodeLabels(api) : undefined,
    readStorage(api),
    readProxyImage(api),
  ]);

  const why = ({ reason, status }: Extract<KubernetesAnswer<unknown>, { ok: false }>): Finding =>
    status === 401 || status === 403
      ? failed(
          `Kubernetes refuses the kubeconfig at ${pathText(spec, spec.kubeconfig.key)} (${reason}).`,
          'Remove that key with its metadata, then run: firstboot up',
        )
      : unknown(
          `The Kubernetes API at ${kubeconfig.server} cannot be read: ${reason}.`,
          'Check that the service reaches that endpoint, and that it leads to the control planes.',
        );
  const dnsFindings = (listed: KubernetesNode[]): Promise<Finding[]> | Finding[] => {
    if (!dns.ok) return [blockedBy(dns.finding)];
    if (!dns.value.ok) return [blockedBy(why(dns.value))];
    return withPods(coreDnsFindings(dns.value.value, listed), () => coreDnsTroubles(api));
  };
  const labelFindings = (listed: KubernetesNode[]): Finding[] => {
    if (!labelled?.ok) return labelled ? [blockedBy(why(labelled))] : [];
    const wrong = new Set(mislabelledNodes(spec, listed, labelled.value));
    return members.flatMap((it) =>
      wrong.has(it.name)
        ? nodeFinding(
            'fail',
            it,
            'does not have the labels, annotations and taints that are declared',
            'Run: firstboot up',
          )
        : [],
    );
  };
  return {
    answered: [uid, nodes].some((answer) => answer.ok || answer.status !== undefined),
    uid: uid.ok ? uid.value : why(uid),
    nodes: nodes.ok ? nodes.value : [],
    kubernetes: nodes.ok
      ? [
          ...kubernetesFindings(members, nodes.value).filter(({ node }) => !held.some(({ name }) => name === node)),
          ...labelFindings(nodes.value),
          ...(await dnsFindings(nodes.value)),
        ]
      : [blockedBy(why(nodes))],
    cni: !rollout
      ? []
      : rollout.ok
        ? await withPods(cniFindings(daemonSet, rollout.value, held.length), () => daemonSetTroubles(api, daemonSet))
        : [blockedBy(why(rollout))],
    proxyImage,
    storage: nodes.ok ? storageFindings(spec, storage, held) : [],
    credentials: nodes.ok ? [] : [why(nodes)],
  };
}

/** An API that the worker cannot reach is unknown: `talosctl health` judges it from inside the cluster. */
export async function viewKubernetes(
  step: ActivityContext,
  spec: Spec,
  kubeconfig: Attempt<Kubeconfig>,
  held: readonly HeldNode[],
): Promise<KubernetesView> {
  if (!kubeconfig.ok) return unread(kubeconfig.finding);
  const view = await attempt(step, 'the Kubernetes API', () => {
    const api = step.kubernetes(kubeconfig.value, { timeoutMs: toMs(spec.timeouts.call), signal: step.signal });
    return look(step, spec, kubeconfig.value, { api, held }).finally(() => api.close());
  });
  return view.ok ? view.value : unread(view.finding);
}
