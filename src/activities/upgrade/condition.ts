// Whether the cluster is fit for an upgrade. It is asked only where one is due, and changes nothing.
import { type Kubeconfig, parseKubeconfig } from '../../adapters/credentials/kubeconfig.js';
import { readDeprecatedApis } from '../../adapters/kubernetes/deprecated-apis.js';
import { manifestsRecord } from '../../adapters/store/catalog.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { toMs } from '../../domain/duration.js';
import type { Plan } from '../../domain/plan.js';
import { label } from '../../domain/problems.js';
import { matchNodes } from '../../domain/readiness.js';
import { hasRun } from '../../domain/roll/order.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type Member, membersOf } from '../../domain/spec/views.js';
import type { Condition, ClusterSoftware } from '../../domain/upgrade/decide.js';
import { PLAIN_SCHEMATIC, schematicOf } from '../../domain/upgrade/installer.js';
import { newApiMinor } from '../../domain/upgrade/kubernetes-guards.js';
import type { NodeSoftware } from '../../domain/upgrade/software.js';
import { isBehind, wantedInstaller } from '../../domain/upgrade/talos-guards.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { readNodesOf } from '../health/nodes.js';
import { controlTarget } from '../node/calls.js';
import { collecting } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { findKubeconfig } from '../store/secrets.js';
import { atApiServer } from './expected.js';

/** A cluster that no run has worked on has none in the store, and a plan stores nothing. */
async function anyKubeconfig(
  step: Step,
  spec: Spec,
  credentials: TalosCredentials,
  controlPlanes: readonly Member[],
): Promise<Kubeconfig | undefined> {
  const stored = await collecting([], () => findKubeconfig(step, spec));
  if (stored) return stored.kubeconfig;
  for (const { address } of controlPlanes) {
    const minted = await step.talos.kubeconfig(controlTarget(step, spec, address, credentials));
    const kubeconfig = minted.ok ? parseKubeconfig(minted.value) : '';
    if (typeof kubeconfig !== 'string') return kubeconfig;
  }
  return undefined;
}

async function askKubernetes(
  step: Step,
  spec: Spec,
  kubeconfig: Kubeconfig | undefined,
  members: readonly Member[],
  askForApis: boolean,
): Promise<Pick<Condition, 'kubernetes' | 'deprecatedApis'>> {
  const unread = (why: string): Pick<Condition, 'kubernetes' | 'deprecatedApis'> => ({
    kubernetes: [`the Kubernetes API cannot be read: ${why}`],
    deprecatedApis: [],
  });
  if (!kubeconfig) return unread('no control plane gives a kubeconfig');
  const api = step.kubernetes(kubeconfig, { timeoutMs: toMs(spec.timeouts.call), signal: step.signal });
  try {
    const nodes = await readNodesOf(step, spec, api, members);
    if (!nodes.ok) return unread(nodes.reason);
    const kubernetes = matchNodes(members, nodes.value).declared.flatMap(({ member, node }) =>
      node?.ready ? [] : [`${label(member)} ${node ? 'is not Ready' : 'has no Node'}`],
    );
    if (!askForApis) return { kubernetes, deprecatedApis: [] };
    // Each API server counts for itself, and the worker may reach only the endpoint.
    const servers = members.filter(({ role }) => role === 'controlplane');
    const [first, ...others] = await Promise.all([
      readDeprecatedApis(api),
      ...servers.map(({ address }) => atApiServer(step, kubeconfig, address, readDeprecatedApis)),
    ]);
    if (!first.ok) return unread(`its metrics, which tell of deprecated APIs, gave ${first.reason}`);
    return { kubernetes, deprecatedApis: [first, ...others].flatMap((it) => (it.ok ? it.value : [])) };
  } finally {
    await api.close();
  }
}

async function askFactory(step: Step, nodes: readonly NodeSoftware[]): Promise<Condition['extensions']> {
  const schematics = nodes.flatMap((node) => {
    const [from, to] = [schematicOf(node.running), wantedInstaller(node)?.build?.schematic];
    return to === undefined || to === from ? [] : [from, to].filter((it) => it !== PLAIN_SCHEMATIC);
  });
  const answers = await Promise.all(
    [...new Set(schematics)].map(async (id) => ({ id, names: await step.extensionsOf?.(id, step.signal) })),
  );
  return new Map(answers.flatMap(({ id, names }) => (names ? [[id, names]] : [])));
}

export async function readClusterSoftware(
  step: Step,
  spec: Spec,
  credentials: TalosCredentials,
  plan: Plan,
  nodes: NodeSoftware[],
): Promise<ClusterSoftware> {
  if (!hasRun(plan)) return { nodes, manifestsDue: false };
  const manifestsDue = (await manifestsRecord(step.store, spec).read()).value?.due ?? false;
  if (!nodes.some((node) => node.first || isBehind(node, spec.roll.downgradeTo))) return { nodes, manifestsDue };
  const configured = new Set(nodes.map(({ name }) => name));
  const members = membersOf(spec).filter(({ name }) => configured.has(name));
  const controlPlanes = members.filter(({ role }) => role === 'controlplane');
  const [etcd, extensions, kubernetes] = await Promise.all([
    gatherEvidence(step, spec, credentials, controlPlanes),
    askFactory(step, nodes),
    anyKubeconfig(step, spec, credentials, controlPlanes).then((kubeconfig) =>
      askKubernetes(step, spec, kubeconfig, members, newApiMinor(nodes) !== undefined),
    ),
  ]);
  return { nodes, manifestsDue, condition: { etcd, extensions, ...kubernetes } };
}
