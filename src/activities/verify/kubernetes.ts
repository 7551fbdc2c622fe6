import type { Kubeconfig } from '../../adapters/credentials/kubeconfig.js';
import type { KubernetesAnswer } from '../../adapters/kubernetes/api.js';
import { readClusterUid, readDaemonSet, readNodes } from '../../adapters/kubernetes/reads.js';
import { toMs } from '../../domain/duration.js';
import type { Spec } from '../../domain/spec/schema.js';
import { membersOf } from '../../domain/spec/views.js';
import { cniFindings, kubernetesFindings } from '../../domain/verify/cluster.js';
import { blockedBy, failed, type Finding, unknown } from '../../domain/verify/report.js';
import { pathText } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { type Attempt, attempt } from './attempt.js';

export interface KubernetesView {
  answered: boolean;
  /** Of the namespace kube-system, or why it is not known. */
  uid: string | Finding;
  kubernetes: Finding[];
  cni: Finding[];
  /** Why the kubeconfig is not known to work. */
  credentials: Finding[];
}

function unread(why: Finding): KubernetesView {
  return { answered: false, uid: why, kubernetes: [blockedBy(why)], cni: [blockedBy(why)], credentials: [why] };
}

async function look(step: Step, spec: Spec, kubeconfig: Kubeconfig): Promise<KubernetesView> {
  const { daemonSet } = spec.cni;
  const api = step.kubernetes(kubeconfig, { timeoutMs: toMs(spec.timeouts.call), signal: step.signal });
  const [uid, nodes, rollout] = await Promise.all([
    readClusterUid(api),
    readNodes(api),
    daemonSet === undefined ? undefined : readDaemonSet(api, daemonSet),
  ]).finally(() => api.close());

  const why = ({ reason, status }: Extract<KubernetesAnswer<unknown>, { ok: false }>): Finding =>
    status === 401 || status === 403
      ? failed(
          `Kubernetes refuses the kubeconfig at ${pathText(spec, spec.kubeconfig.key)} (${reason}).`,
          'Remove that key with its metadata, then run: firstboot up',
        )
      : unknown(
          `The Kubernetes API at ${kubeconfig.server} cannot be read: ${reason}.`,
          'Check that the worker reaches that endpoint, and that it leads to the control planes.',
        );
  return {
    answered: [uid, nodes].some((answer) => answer.ok || answer.status !== undefined),
    uid: uid.ok ? uid.value : why(uid),
    kubernetes: nodes.ok ? kubernetesFindings(membersOf(spec), nodes.value) : [blockedBy(why(nodes))],
    cni: !rollout ? [] : rollout.ok ? cniFindings(daemonSet ?? '', rollout.value) : [blockedBy(why(rollout))],
    credentials: nodes.ok ? [] : [why(nodes)],
  };
}

/** An API that the worker cannot reach is unknown: `talosctl health` judges it from inside the cluster. */
export async function viewKubernetes(step: Step, spec: Spec, kubeconfig: Attempt<Kubeconfig>): Promise<KubernetesView> {
  const view = kubeconfig.ok
    ? await attempt(step, 'the Kubernetes API', () => look(step, spec, kubeconfig.value))
    : kubeconfig;
  return view.ok ? view.value : unread(view.finding);
}
