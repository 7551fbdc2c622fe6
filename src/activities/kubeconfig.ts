import { caFingerprint, fingerprintOf, validityOf } from '../adapters/credentials/certificates.js';
import { type Kubeconfig, parseKubeconfig, renderKubeconfig } from '../adapters/credentials/kubeconfig.js';
import { readClusterUid } from '../adapters/kubernetes/reads.js';
import { secretAt } from '../adapters/store/catalog.js';
import type { TalosCredentials } from '../adapters/talos/port.js';
import type { ClusterIdentity } from '../domain/plan/plan.js';
import { label, type Problem } from '../domain/problems.js';
import type { KubeconfigSummary } from '../domain/results.js';
import { type Core, coreOf } from '../domain/spec/views.js';
import { controlTarget, type PlannedCluster, withKubernetes } from './cluster.js';
import type { ActivityContext } from './runtime/context.js';
import { type Look, poll } from './runtime/poll.js';
import { findKubeconfig, type KubeconfigAccess, kubeconfigInvalid } from './secrets.js';

/** The stored kubeconfig, if there is one. One of another cluster is KubeconfigInvalid. */
export async function findOwnKubeconfig(
  context: ActivityContext,
  core: KubeconfigAccess,
  identity: ClusterIdentity,
): ReturnType<typeof findKubeconfig> {
  const stored = await findKubeconfig(context, core);
  if (stored && !stored.kubeconfig.authorities.map(fingerprintOf).includes(identity.kubernetesCaFingerprint)) {
    throw kubeconfigInvalid(core, "has another CA than this cluster's");
  }
  return stored;
}

/** A new kubeconfig from the first control plane that gives one, with the spec's context name; or why there is none. */
export async function mintKubeconfig(
  context: ActivityContext,
  { core, identity }: { core: Core; identity: Pick<ClusterIdentity, 'kubernetesCaFingerprint'> },
  credentials: TalosCredentials,
): Promise<Kubeconfig | string> {
  const reasons: string[] = [];
  for (const node of core.controlPlanes) {
    const answer = await context.talos.kubeconfig(controlTarget(context, core, node.address, credentials));
    const minted = answer.ok ? parseKubeconfig(answer.value) : answer.reason;
    if (
      typeof minted !== 'string' &&
      minted.authorities.map(fingerprintOf).includes(identity.kubernetesCaFingerprint)
    ) {
      return { ...minted, context: core.kubeconfig.context ?? minted.context };
    }
    reasons.push(`${label(node)}: ${typeof minted === 'string' ? minted : 'its kubeconfig has another CA'}`);
  }
  return reasons.join('; ');
}

export function summaryOf(key: string, { context, server, ca, client }: Kubeconfig): KubeconfigSummary {
  return {
    key,
    context,
    endpoint: server,
    caFingerprint: caFingerprint(ca) ?? '',
    clientFingerprint: fingerprintOf(client),
    notAfter: new Date(validityOf(client).notAfter).toISOString(),
  };
}

/** One that would expire during the gates is not worth keeping: a tenth of its life, up to an hour, must be left. */
function isUsable({ client }: Kubeconfig, now: number): boolean {
  const { notBefore, notAfter } = validityOf(client);
  return notAfter - now > Math.min(3_600_000, (notAfter - notBefore) / 10);
}

/** Another server than the config's endpoint may be the operator's choice, so it stays for as long as it answers. */
async function serverFor(context: PlannedCluster, { server }: Kubeconfig): Promise<string> {
  const { spec: core, identity } = context;
  if (server === identity.endpoint) return server;
  return (await withKubernetes(context, core, readClusterUid)).ok ? server : identity.endpoint;
}

/** Makes sure that the store holds a valid kubeconfig of this cluster, and reports the one that it reads back. */
export function storeKubeconfig(cluster: PlannedCluster): Promise<KubeconfigSummary> {
  const { identity } = cluster;
  const core = coreOf(cluster.spec);
  const { key, context } = core.kubeconfig;
  const waiting = (reason: string): Look<never> => ({
    reason,
    timeout: (waited): Problem => ({
      type: 'NodeUnreachable',
      message: `Waited ${waited} for ${reason}.`,
      next: 'Check the control planes, then start again.',
    }),
  });
  return poll(cluster, { budget: core.timeouts.reach, leastMs: 500 }, async (): Promise<Look<KubeconfigSummary>> => {
    const stored = await findOwnKubeconfig(cluster, core, identity);
    const kept = stored && isUsable(stored.kubeconfig, cluster.now()) ? stored.kubeconfig : undefined;
    const next = kept
      ? { ...kept, context: context ?? kept.context, server: await serverFor(cluster, kept) }
      : await mintKubeconfig(cluster, { core, identity }, await cluster.credentials());
    if (kept && typeof next !== 'string' && next.context === kept.context && next.server === kept.server) {
      return { done: summaryOf(key, kept) };
    }
    if (typeof next === 'string') return waiting(`a control plane to issue a kubeconfig: ${next}`);
    // Whoever wins the write, the one in the store is the one to report.
    await secretAt(cluster.store, core, key).write(
      { ...stored?.fields, kubeconfig: renderKubeconfig(next) },
      stored?.version ?? 0,
    );
    const readBack = (await findOwnKubeconfig(cluster, core, identity))?.kubeconfig;
    return readBack && isUsable(readBack, cluster.now())
      ? { done: summaryOf(key, readBack) }
      : waiting('the store to hold the new kubeconfig');
  });
}
