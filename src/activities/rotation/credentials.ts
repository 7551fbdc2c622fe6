// The stored talosconfig and kubeconfig during a rotation, and the proofs of which CA a node takes.
import { certificatesIn, isSignedBy, validityOf } from '../../adapters/credentials/certificates.js';
import { type Authority, issueCredentials } from '../../adapters/credentials/issue.js';
import { parseKubeconfig } from '../../adapters/credentials/kubeconfig.js';
import { kubeconfigWith, talosconfigWith, withTextReplaced } from '../../adapters/credentials/replace.js';
import { parseTalosconfig } from '../../adapters/credentials/talosconfig.js';
import { readClusterUid } from '../../adapters/kubernetes/reads.js';
import { secretAt } from '../../adapters/store/catalog.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { textAt } from '../../domain/config/tree.js';
import { toMs } from '../../domain/duration.js';
import type { StepNode } from '../../domain/plan/steps.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type Cluster, nodeTarget } from '../cluster.js';
import type { Ports } from '../runtime/context.js';
import { pathText, readKubeconfig, TALOSCONFIG_FIELDS } from '../secrets.js';
import { atApiServer } from '../upgrade/expected.js';
import { rotationFailed } from './state.js';

const ADMINS = { Talos: { roles: ['os:admin'] }, Kubernetes: { user: 'admin', roles: ['system:masters'] } };

export function adminOf(
  of: keyof typeof ADMINS,
  authority: Authority,
  ttlMs: number,
  now: number,
): Promise<TalosCredentials> {
  return issueCredentials(authority, { ...ADMINS[of], ttlMs, now });
}

/** Gives the stored credential a certificate from `authority`, with the lifetime that it had, and has it trust these CAs. */
export async function moveCredential(
  ports: Pick<Ports, 'store'> & { now(): number },
  spec: Spec,
  of: keyof typeof ADMINS,
  authority: Authority,
  trusted: readonly Authority[],
): Promise<void> {
  const talos = of === 'Talos';
  const key = talos ? spec.talosconfigKey : spec.kubeconfig.key;
  const ca = trusted.map(({ crt }) => `${crt.trimEnd()}\n`).join('');
  await secretAt(ports.store, spec, key).update(async (fields) => {
    const text =
      (talos ? TALOSCONFIG_FIELDS : ['kubeconfig', 'config']).map((it) => textAt(fields, it)).find(Boolean) ?? '';
    const stored = talos ? parseTalosconfig(text) : parseKubeconfig(text);
    const unusable = (fault: string): ProblemError =>
      new ProblemError(rotationFailed(`The credential at ${pathText(spec, key)} ${fault}.`));
    if (typeof stored === 'string') throw unusable(stored);
    const own = 'credentials' in stored ? stored.credentials : stored;
    const isCurrent = isSignedBy(stored.client, certificatesIn(authority.crt));
    if (isCurrent && own.ca === ca) return undefined;
    const { notBefore, notAfter } = validityOf(stored.client);
    const client = isCurrent
      ? own
      : await adminOf(of, authority, Math.max(notAfter - notBefore, toMs('1d')), ports.now());
    const moved = (talos ? talosconfigWith : kubeconfigWith)(text, stored.context, { ...client, ca });
    if (moved === undefined) throw unusable('is laid out so that its certificate cannot be replaced');
    return withTextReplaced(fields ?? {}, text, moved);
  });
}

const PROOF_MS = 3_600_000;

/** `takes` and `refuses` are the node's own word. */
export type Verdict = 'takes' | 'refuses' | { unknown: string };

/** Whether a node takes a certificate from `client`, and has its own from one of `trusted`. */
export async function talosVerdict(
  cluster: Cluster,
  node: StepNode,
  client: Authority,
  trusted: string,
): Promise<Verdict> {
  const credentials = { ...(await adminOf('Talos', client, PROOF_MS, cluster.now())), ca: trusted };
  const answer = await cluster.talos.read(nodeTarget(cluster, cluster.spec, node.role, node.address, credentials), [
    'version',
  ]);
  if (answer.ok) return 'takes';
  return answer.kind === 'client-rejected' || answer.kind === 'certificate-required'
    ? 'refuses'
    : { unknown: answer.reason };
}

/** Likewise of a control plane's API server. Where a firewall leaves only the endpoint, that answers for it. */
export async function kubernetesVerdict(
  cluster: Cluster,
  node: StepNode,
  client: Authority,
  trusted: string,
): Promise<Verdict> {
  const { spec, signal } = cluster;
  const kubeconfig = {
    ...(await readKubeconfig(cluster, spec)),
    ...(await adminOf('Kubernetes', client, PROOF_MS, cluster.now())),
    ca: trusted,
  };
  let answer = await atApiServer(cluster, kubeconfig, node.address, readClusterUid);
  if (!answer.ok && answer.status === undefined) {
    const api = cluster.kubernetes(kubeconfig, { timeoutMs: toMs(spec.timeouts.call), signal });
    answer = await readClusterUid(api).finally(() => api.close());
  }
  return answer.ok ? 'takes' : answer.status === 401 ? 'refuses' : { unknown: answer.reason };
}

/** Completes "waiting for", unless the verdict is the wanted one. */
export function unlessItDoes(
  wanted: 'takes' | 'refuses',
  verdict: Verdict,
  who: string,
  what: string,
): string | undefined {
  if (verdict === wanted) return undefined;
  return `${who} to ${wanted === 'takes' ? 'take' : 'refuse'} ${what}${typeof verdict === 'object' ? `: ${verdict.unknown}` : ''}`;
}
