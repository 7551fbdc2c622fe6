import { caFingerprint, fingerprintOf } from '../../adapters/credentials/certificates.js';
import { expiryOf } from '../../adapters/credentials/expiry.js';
import { BACKDATING_MS, issueCredentials } from '../../adapters/credentials/issue.js';
import { type Kubeconfig, parseKubeconfig } from '../../adapters/credentials/kubeconfig.js';
import { type Client, kubeconfigWith, talosconfigWith, withTextReplaced } from '../../adapters/credentials/replace.js';
import { parseTalosconfig, type Talosconfig } from '../../adapters/credentials/talosconfig.js';
import { readClusterUid } from '../../adapters/kubernetes/reads.js';
import { secretAt } from '../../adapters/store/catalog.js';
import { toMs } from '../../domain/duration.js';
import { label, type Problem, ProblemError } from '../../domain/problems.js';
import type { Core } from '../../domain/spec/views.js';
import { lifetimeOf, type Renewable, type Renewal, renewAt } from '../../domain/verify/lifetimes.js';
import { controlTarget } from '../cluster.js';
import { mintKubeconfig } from '../kubeconfig.js';
import { readClusterFacts } from '../pins.js';
import type { ActivityContext } from '../runtime/context.js';
import { collecting, type Look, poll } from '../runtime/poll.js';
import {
  findKubeconfig,
  kubeconfigInvalid,
  pathText,
  readTalosconfig,
  readText,
  type StoredText,
  TALOSCONFIG_FIELDS,
  talosconfigProblem,
} from '../secrets.js';
import { readAuthority } from './authority.js';

/** What differs between the two credentials. Text in place of a result is a reason that is safe to show. */
interface Kind<Parsed extends Talosconfig | Kubeconfig> {
  name: Renewable;
  key: string;
  read(): Promise<StoredText>;
  parse(text: string): Parsed | string;
  invalid(fault: string): ProblemError;
  mint(stored: Parsed): Promise<Client | string>;
  replace(text: string, context: string, client: Client): string | undefined;
  whyNotWorking(candidate: Parsed): Promise<string | undefined>;
}

/** Every activity of a long run reads the talosconfig once, so it has to outlast the longest of them. */
const LEAST_TALOSCONFIG_LIFE_MS = toMs('1d');

function renew<Parsed extends Talosconfig | Kubeconfig>(
  step: ActivityContext,
  core: Core,
  kind: Kind<Parsed>,
): Promise<Renewal> {
  const { name, key } = kind;
  let minted: Client | string | undefined;
  const waiting = (reason: string): Look<never> => ({
    reason,
    timeout: (waited): Problem => ({
      type: 'RenewalFailed',
      message: `The ${name} at ${pathText(core, key)} is due, and was left as it is. Waited ${waited} for ${reason}.`,
      next: 'See what is wrong with: firstboot verify. Then run: firstboot renew',
    }),
  });

  const look = async (afterWrite = false): Promise<Look<Renewal>> => {
    const stored = await kind.read();
    const current = kind.parse(stored.text);
    if (typeof current === 'string') throw kind.invalid(current);
    const expiry = expiryOf(name, current.client);
    const fingerprint = fingerprintOf(current.client);
    step.metrics.recordExpiry(core.cluster, expiry);
    const ours = fingerprint === step.memo['fingerprint'];
    if (ours || step.now() < renewAt(expiry)) {
      const action = !ours ? 'unchanged' : step.memo['expired'] ? 'recovered' : 'renewed';
      return {
        done: { action, key, fingerprint, notAfter: expiry.notAfter, renewAt: new Date(renewAt(expiry)).toISOString() },
      };
    }
    if (afterWrite) return waiting('other writers to leave it alone');

    // One that is minted is kept through failed tries, until it is due itself.
    if (typeof minted !== 'object') minted = await kind.mint(current);
    if (typeof minted === 'string') return waiting(`a control plane to issue a new one: ${minted}`);
    const text = kind.replace(stored.text, current.context, { crt: minted.crt, key: minted.key });
    const candidate = text === undefined ? undefined : kind.parse(text);
    if (typeof candidate !== 'object') throw kind.invalid('is laid out so that its certificate cannot be replaced');
    const fault = await kind.whyNotWorking(candidate);
    if (fault !== undefined) {
      if (step.now() >= renewAt(expiryOf(name, candidate.client))) minted = undefined;
      return waiting(`the new one to work: ${fault}`);
    }

    Object.assign(step.memo, {
      fingerprint: fingerprintOf(candidate.client),
      expired: Date.parse(expiry.notAfter) <= step.now(),
    });
    await secretAt(step.store, core, key).write(
      {
        ...withTextReplaced(stored.fields, stored.text, text ?? ''),
        ...(name === 'kubeconfig' && { kubeconfig: text }),
      },
      stored.version,
    );
    return look(true);
  };
  return poll(step, { budget: core.timeouts.reach, leastMs: 1000 }, look);
}

/** Renews the stored talosconfig if it is due, with its roles and its lifetime. It needs no valid one to do so. */
export function renewTalosconfig(step: ActivityContext, core: Core): Promise<Renewal> {
  const invalid = (fault: string): ProblemError => new ProblemError(talosconfigProblem(core, fault));
  return renew<Talosconfig>(step, core, {
    name: 'talosconfig',
    key: core.talosconfigKey,
    read: () => readText(step, core, core.talosconfigKey, TALOSCONFIG_FIELDS),
    parse: parseTalosconfig,
    invalid,
    async mint({ authorities, roles, client }) {
      const authority = await readAuthority(step, core, 'Talos');
      if (!authorities.map(fingerprintOf).includes(caFingerprint(authority.crt) ?? ''))
        throw invalid('belongs to another cluster, and was left as it is');
      if (!roles.includes('os:admin')) throw invalid('lacks the role os:admin, and was left as it is');
      const ttlMs = Math.max(lifetimeOf(expiryOf('talosconfig', client)) - BACKDATING_MS, LEAST_TALOSCONFIG_LIFE_MS);
      return issueCredentials(authority, { roles, ttlMs, now: step.now() });
    },
    replace: talosconfigWith,
    async whyNotWorking({ credentials }) {
      const reasons: string[] = [];
      for (const node of core.controlPlanes) {
        // Only an admin may read the config.
        const answer = await step.talos.read(controlTarget(step, core, node.address, credentials), ['activeConfig']);
        if (answer.ok && answer.value.resources.activeConfig.length > 0) return undefined;
        reasons.push(`${label(node)}: ${answer.ok ? 'it shows no config' : answer.reason}`);
      }
      return reasons.join('; ');
    },
  });
}

/** Renews the stored kubeconfig if it is due. It never stores a first one, which is evidence of a bootstrap. */
export function renewKubeconfig(step: ActivityContext, core: Core): Promise<Renewal> {
  const invalid = (fault: string): ProblemError => kubeconfigInvalid(core, fault);
  return renew<Kubeconfig>(step, core, {
    name: 'kubeconfig',
    key: core.kubeconfig.key,
    async read() {
      const stored = await findKubeconfig(step, core);
      if (stored) return stored;
      const message = `There is no kubeconfig to renew at ${pathText(core, core.kubeconfig.key)} in ${step.store.location}.`;
      throw new ProblemError({ type: 'SecretMissing', message, next: 'A first boot stores it. Run: firstboot up' });
    },
    parse: parseKubeconfig,
    invalid,
    async mint({ authorities }) {
      // The store may have moved past a schedule's pins, and that must not let the kubeconfig expire.
      const pinned = await collecting([], () => readClusterFacts(step, core));
      const trusted = authorities.map(fingerprintOf);
      const kubernetesCaFingerprint = pinned?.identity.kubernetesCaFingerprint ?? trusted[0] ?? '';
      if (!trusted.includes(kubernetesCaFingerprint)) throw invalid("has another CA than this cluster's");
      const { credentials } = await readTalosconfig(step, core);
      return mintKubeconfig(step, { core, identity: { kubernetesCaFingerprint } }, credentials);
    },
    replace: kubeconfigWith,
    async whyNotWorking(candidate) {
      const api = step.kubernetes(candidate, { timeoutMs: toMs(core.timeouts.call), signal: step.signal });
      const answer = await readClusterUid(api).finally(() => api.close());
      return answer.ok ? undefined : `the Kubernetes API at ${candidate.server}: ${answer.reason}`;
    },
  });
}
