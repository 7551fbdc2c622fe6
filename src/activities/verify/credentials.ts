import { certificatesIn, fingerprintOf } from '../../adapters/credentials/certificates.js';
import { expiryOf } from '../../adapters/credentials/expiry.js';
import type { Kubeconfig } from '../../adapters/credentials/kubeconfig.js';
import { judgeTalosconfig, type Talosconfig } from '../../adapters/credentials/talosconfig.js';
import { documentsIn } from '../../adapters/talos/yaml.js';
import { type ConfigFacts, factsOf } from '../../domain/config/facts.js';
import { documentsOfKind, mainDocument, textAt } from '../../domain/config/tree.js';
import { formatDuration } from '../../domain/duration.js';
import type { ClusterIdentity } from '../../domain/plan/plan.js';
import type { Core } from '../../domain/spec/views.js';
import { type Expiry, isAboutToExpire } from '../../domain/verify/lifetimes.js';
import { blockedBy, failed, type Finding, unknown } from '../../domain/verify/report.js';
import { identityOf } from '../pins.js';
import type { ActivityContext } from '../runtime/context.js';
import {
  kubeconfigInvalid,
  readKubeconfig,
  readPinnedConfig,
  readTalosconfig,
  talosconfigProblem,
} from '../secrets.js';
import { type Attempt, attempt } from './attempt.js';

/** What a control plane's pinned config says of the cluster. */
export interface Pinned {
  facts: ConfigFacts;
  identity: ClusterIdentity;
  authorities: Expiry[];
}

export interface Inputs {
  pinned: Attempt<Pinned>;
  /** A credential that cannot work is a finding here, so that no node is blamed for refusing it. */
  talosconfig: Attempt<Talosconfig>;
  kubeconfig: Attempt<Kubeconfig>;
  expiries: Expiry[];
}

export const RENEW = 'Run: firstboot renew. To keep it renewed, run: firstboot schedule';

export function pinnedOf(config: string): Attempt<Pinned> {
  const documents = documentsIn(config);
  const facts = factsOf(documents);
  const identity = identityOf(facts);
  if (!identity) {
    return {
      ok: false,
      finding: unknown(
        "The pinned config lacks the cluster's id, endpoint or Kubernetes CA.",
        'See what is wrong with: firstboot plan',
      ),
    };
  }
  const main = mainDocument(documents);
  const aggregator = textAt(documentsOfKind(documents, 'KubeAggregatorCAConfig')[0], 'issuingCA.cert');
  const certificates: [Expiry['credential'], string | undefined][] = [
    ['talos-ca', facts.machineCa],
    ['kubernetes-ca', facts.kubernetesCa],
    ['etcd-ca', textAt(main, 'cluster.etcd.ca.crt')],
    ['aggregator-ca', aggregator ?? textAt(main, 'cluster.aggregatorCA.crt')],
  ];
  const authorities = certificates.flatMap(([name, text]) =>
    certificatesIn(text)
      .slice(0, 1)
      .map((it) => expiryOf(name, it)),
  );
  return { ok: true, value: { facts, identity, authorities } };
}

export function expiryFindings(expiries: readonly Expiry[], now: number): Finding[] {
  return expiries
    .filter((expiry) => isAboutToExpire(expiry, now))
    .map(({ credential, notAfter }) => {
      const left = Date.parse(notAfter) - now;
      const when = left > 0 ? `expires in ${formatDuration(left)}, on ${notAfter}` : `expired on ${notAfter}`;
      if (!credential.endsWith('-ca')) return failed(`The stored ${credential} ${when}.`, RENEW);
      return failed(
        `The certificate authority ${credential} ${when}.`,
        credential === 'etcd-ca'
          ? 'Talos cannot replace it. Move to a new cluster before then.'
          : 'Replace it with: firstboot rotate',
      );
    });
}

/** `otherFault` is asked only of a credential that has not expired. */
function usable<T>(
  read: Attempt<T>,
  expiry: Expiry | undefined,
  now: number,
  otherFault: (value: T) => Finding | undefined,
): Attempt<T> {
  if (!read.ok || !expiry) return read;
  const finding = Date.parse(expiry.notAfter) <= now ? expiryFindings([expiry], now)[0] : otherFault(read.value);
  return finding ? { ok: false, finding } : read;
}

export async function readInputs(step: ActivityContext, core: Core): Promise<Inputs> {
  const speaker = core.controlPlanes.find(({ name }) => name === core.bootstrapNode);
  const [config, talosconfig, kubeconfig] = await Promise.all([
    attempt(step, 'the store', async () => (speaker ? readPinnedConfig(step, core, speaker) : '')),
    attempt(step, 'the store', () => readTalosconfig(step, core)),
    attempt(step, 'the store', () => readKubeconfig(step, core)),
  ]);
  const pinned: Attempt<Pinned> = config.ok
    ? pinnedOf(config.value)
    : { ok: false, finding: blockedBy(config.finding) };
  const talosExpiry = talosconfig.ok ? expiryOf('talosconfig', talosconfig.value.client) : undefined;
  const kubeExpiry = kubeconfig.ok ? expiryOf('kubeconfig', kubeconfig.value.client) : undefined;
  const now = step.now();
  return {
    pinned,
    talosconfig: usable(talosconfig, talosExpiry, now, (value) => {
      const [fault] = judgeTalosconfig(
        value,
        pinned.ok ? pinned.value.facts : { machineCa: value.credentials.ca, acceptedCas: [] },
        now,
      );
      const problem = fault === undefined ? undefined : talosconfigProblem(core, fault.evidence, fault.expired);
      return problem && failed(problem.message, problem.next);
    }),
    kubeconfig: usable(kubeconfig, kubeExpiry, now, ({ authorities }) => {
      if (!pinned.ok || authorities.map(fingerprintOf).includes(pinned.value.identity.kubernetesCaFingerprint))
        return undefined;
      const [problem] = kubeconfigInvalid(core, "has another CA than this cluster's").problems;
      return failed(problem.message, problem.next);
    }),
    expiries: [talosExpiry, kubeExpiry].filter((expiry) => expiry !== undefined),
  };
}
