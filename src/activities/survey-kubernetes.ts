// What a plan needs to know of Kubernetes. An API that is down is no failure yet: the plan may be what mends it.
import { type Kubeconfig, parseKubeconfig } from '../adapters/credentials/kubeconfig.js';
import type { KubernetesAnswer, KubernetesApi } from '../adapters/kubernetes/api.js';
import { readDeprecatedApis } from '../adapters/kubernetes/deprecated-apis.js';
import { readNodeLabels, type VersionedNode } from '../adapters/kubernetes/labels.js';
import type { ManifestObject } from '../adapters/kubernetes/manifest.js';
import { readClusterUid, readNodes } from '../adapters/kubernetes/reads.js';
import { readWorkloads } from '../adapters/kubernetes/removal.js';
import { turnRecord } from '../adapters/store/catalog.js';
import { addressWithin } from '../domain/address.js';
import type { AppliedRecord } from '../domain/applied.js';
import { toMs } from '../domain/duration.js';
import { hasLabels, mislabelledNodes } from '../domain/labels.js';
import type { RunningMachine } from '../domain/machine.js';
import { appliedSpec } from '../domain/plan/finish.js';
import { type CommandRequest, isErasing, isPowering } from '../domain/plan/plan.js';
import type { Survey, Workloads } from '../domain/plan/survey.js';
import type { KubernetesNode } from '../domain/readiness.js';
import type { Spec } from '../domain/spec/schema.js';
import { controlPlanesOf } from '../domain/spec/views.js';
import { isUpgradeDue } from '../domain/upgrade/decide.js';
import { type DeprecatedApi, newApiMinor } from '../domain/upgrade/kubernetes-guards.js';
import { isCniDue } from './apply-cni.js';
import { type Cluster, dial } from './cluster.js';
import { lookAtGates } from './roll/gates.js';
import { collecting } from './runtime/poll.js';
import { findKubeconfig } from './secrets.js';
import { atApiServer } from './upgrade/expected.js';

interface Wanted {
  /** The running machines, by the name of their node. */
  running: ReadonlyMap<string, RunningMachine>;
  /** Whether the plan has work that cannot do without Kubernetes, so that it is worth a kubeconfig of its own. */
  needed: boolean;
  workloads: boolean;
  /** Whether an open turn is of interest, even where no node goes down. */
  settles: boolean;
  labels: boolean;
  deprecatedApis: boolean;
  cni: readonly ManifestObject[] | undefined;
}

export type KubernetesFindings = Pick<Survey, 'kubernetes'> & { cniIsDue?: boolean | undefined };

/** A cluster that no run has worked on has none in the store, and a plan stores nothing. */
async function mintForPlan(cluster: Cluster, { running }: Wanted): Promise<Kubeconfig | undefined> {
  for (const { at, etcd } of running.values()) {
    const minted = etcd && (await cluster.talos.kubeconfig(await dial(cluster, at)));
    const kubeconfig = minted?.ok ? parseKubeconfig(minted.value) : '';
    if (typeof kubeconfig !== 'string') return kubeconfig;
  }
  return undefined;
}

/** Each API server counts for itself, and the worker may reach only the endpoint. */
async function readAllDeprecatedApis(
  cluster: Cluster,
  api: KubernetesApi,
  kubeconfig: Kubeconfig,
): Promise<KubernetesAnswer<DeprecatedApi[]>> {
  const [first, ...others] = await Promise.all([
    readDeprecatedApis(api),
    ...controlPlanesOf(cluster.spec).map(({ address }) =>
      atApiServer(cluster, kubeconfig, address, readDeprecatedApis),
    ),
  ]);
  if (!first.ok) return { ...first, reason: `its metrics, which tell of deprecated APIs, gave ${first.reason}` };
  return { ok: true, value: [first, ...others].flatMap((it) => (it.ok ? it.value : [])) };
}

/** A kubelet takes its machine's lowest address, which need not be the declared one, so the machines' own word counts. */
function withDeclaredAddresses(
  { nodes: declared }: Spec,
  nodes: readonly KubernetesNode[],
  { running }: Wanted,
): KubernetesNode[] {
  const owners = new Map(declared.map((node) => [running.get(node.name)?.kubernetesName, node]));
  return nodes.map((node) => {
    const owner = owners.get(node.name);
    const addresses = running.get(owner?.name ?? '')?.addresses.map(addressWithin) ?? [];
    return { ...node, declaredAt: node.addresses.some((it) => addresses.includes(it)) ? owner?.address : undefined };
  });
}

export async function surveyKubernetes(cluster: Cluster, wanted: Wanted): Promise<KubernetesFindings> {
  const { spec, signal } = cluster;
  const unknown = ({ reason }: { reason: string }): KubernetesFindings => ({
    kubernetes: { state: 'unknown', reason },
  });
  const stored = (await collecting([], () => findKubeconfig(cluster, spec)))?.kubeconfig;
  const kubeconfig = stored ?? (wanted.needed ? await mintForPlan(cluster, wanted) : undefined);
  if (!kubeconfig) return unknown({ reason: 'there is no kubeconfig' });
  const api = cluster.kubernetes(kubeconfig, { timeoutMs: toMs(spec.timeouts.call), signal });
  const none = <T>(value: T): KubernetesAnswer<T> => ({ ok: true, value });
  try {
    const [uid, listed, workloads, labelled, deprecatedApis] = await Promise.all([
      readClusterUid(api),
      readNodes(api),
      wanted.workloads ? readWorkloads(api) : none(new Map<string, Workloads>()),
      wanted.labels ? readNodeLabels(api) : none<VersionedNode[]>([]),
      wanted.deprecatedApis ? readAllDeprecatedApis(cluster, api, kubeconfig) : none<DeprecatedApi[]>([]),
    ]);
    if (!uid.ok) return unknown(uid);
    if (!listed.ok) return unknown(listed);
    if (!workloads.ok) return unknown(workloads);
    if (!labelled.ok) return unknown(labelled);
    if (!deprecatedApis.ok) return unknown(deprecatedApis);
    const nodes = withDeclaredAddresses(spec, listed.value, wanted);
    const due = wanted.cni && (await isCniDue(cluster, spec, api, { uid: uid.value, objects: wanted.cni }));
    const turn = wanted.settles
      ? (await collecting([], () => turnRecord(cluster.store, spec).read()))?.value
      : undefined;
    const gated = wanted.settles && (wanted.workloads || turn?.state === 'open');
    return {
      kubernetes: {
        state: 'read',
        gates: gated ? await lookAtGates(cluster, api, { uid: uid.value, nodes }, turn) : undefined,
        uid: uid.value,
        nodes,
        workloads: workloads.value,
        mislabelled: mislabelledNodes(spec, nodes, labelled.value),
        deprecatedApis: deprecatedApis.value,
        byStoredKubeconfig: stored !== undefined,
      },
      cniIsDue: due?.ok ? due.value : undefined,
    };
  } finally {
    await api.close();
  }
}

export function whatToAsk(
  { command, spec }: CommandRequest,
  running: ReadonlyMap<string, RunningMachine>,
  applied: AppliedRecord | undefined,
): Omit<Parameters<typeof surveyKubernetes>[1], 'running' | 'cni'> {
  const comparisons = [...running.values()].flatMap(({ comparison }) => comparison ?? []);
  const software = comparisons.flatMap((it) => it.software ?? []);
  const upgrades = isUpgradeDue(spec, software);
  return {
    settles: ['apply', 'update', 'reboot', 'hold', 'remove', 'replace', 'rotate'].includes(command),
    needed: upgrades || command === 'reboot' || isPowering(command) || comparisons.some(({ change }) => change),
    workloads:
      upgrades ||
      command === 'reboot' ||
      command === 'hold' ||
      command === 'rotate' ||
      isErasing(command) ||
      comparisons.some(({ change }) => change?.reboot || change?.renames),
    labels: [...spec.nodes, ...(appliedSpec(applied)?.nodes ?? [])].some(hasLabels),
    deprecatedApis: upgrades && newApiMinor(software) !== undefined,
  };
}
