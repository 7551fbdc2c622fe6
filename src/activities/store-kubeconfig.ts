import { caFingerprint, fingerprintOf, validityOf } from '../adapters/credentials/certificates.js';
import { type Kubeconfig, parseKubeconfig, renderKubeconfig } from '../adapters/credentials/kubeconfig.js';
import { readClusterUid } from '../adapters/kubernetes/reads.js';
import { secretAt } from '../adapters/store/catalog.js';
import type { TalosCredentials } from '../adapters/talos/port.js';
import type { ClusterIdentity } from '../domain/plan.js';
import { label, type Problem } from '../domain/problems.js';
import type { KubeconfigSummary } from '../domain/results.js';
import type { ClusterInput } from './bootstrap/situation.js';
import { controlTarget, withKubernetes } from './node/calls.js';
import { type Look, poll } from './runtime/poll.js';
import { findKubeconfig, kubeconfigInvalid, readTalosconfig } from './store/secrets.js';
import type { Step } from './runtime/step.js';

/** The stored kubeconfig, if there is one. One of another cluster is KubeconfigInvalid. */
export async function findOwnKubeconfig(
  step: Step,
  { core, identity }: ClusterInput,
): ReturnType<typeof findKubeconfig> {
  const stored = await findKubeconfig(step, core);
  if (stored && !stored.kubeconfig.authorities.map(fingerprintOf).includes(identity.kubernetesCaFingerprint)) {
    throw kubeconfigInvalid(core, "has another CA than this cluster's");
  }
  return stored;
}

/** A new kubeconfig from the first control plane that gives one, with the spec's context name; or why there is none. */
export async function mintKubeconfig(
  step: Step,
  { core, identity }: Pick<ClusterInput, 'core'> & { identity: Pick<ClusterIdentity, 'kubernetesCaFingerprint'> },
  credentials: TalosCredentials,
): Promise<Kubeconfig | string> {
  const reasons: string[] = [];
  for (const node of core.controlPlanes) {
    const answer = await step.talos.kubeconfig(controlTarget(step, core, node.address, credentials));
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
async function serverFor(step: Step, { core, identity }: ClusterInput, { server }: Kubeconfig): Promise<string> {
  if (server === identity.endpoint) return server;
  return (await withKubernetes(step, core, readClusterUid)).ok ? server : identity.endpoint;
}

/** Makes sure that the store holds a valid kubeconfig of this cluster, and reports the one that it reads back. */
export function storeKubeconfig(step: Step, input: ClusterInput): Promise<KubeconfigSummary> {
  const { core } = input;
  const { key, context } = core.kubeconfig;
  const waiting = (reason: string): Look<never> => ({
    reason,
    timeout: (waited): Problem => ({
      type: 'NodeUnreachable',
      message: `Waited ${waited} for ${reason}.`,
      next: 'Check the control planes, then start again.',
    }),
  });
  return poll(step, { budget: core.timeouts.reach, leastMs: 500 }, async (): Promise<Look<KubeconfigSummary>> => {
    const stored = await findOwnKubeconfig(step, input);
    const kept = stored && isUsable(stored.kubeconfig, step.now()) ? stored.kubeconfig : undefined;
    const next = kept
      ? { ...kept, context: context ?? kept.context, server: await serverFor(step, input, kept) }
      : await mintKubeconfig(step, input, (await readTalosconfig(step, core)).credentials);
    if (kept && typeof next !== 'string' && next.context === kept.context && next.server === kept.server) {
      return { done: summaryOf(key, kept) };
    }
    if (typeof next === 'string') return waiting(`a control plane to issue a kubeconfig: ${next}`);
    // Whoever wins the write, the one in the store is the one to report.
    await secretAt(step.store, core, key).write(
      { ...stored?.fields, kubeconfig: renderKubeconfig(next) },
      stored?.version ?? 0,
    );
    const readBack = (await findOwnKubeconfig(step, input))?.kubeconfig;
    return readBack && isUsable(readBack, step.now())
      ? { done: summaryOf(key, readBack) }
      : waiting('the store to hold the new kubeconfig');
  });
}
