// What a rotation does through the Kubernetes API.
import { clearReplacedKeys, publishRootCa, readTokenTurnover, rewriteSecrets } from '../../adapters/kubernetes/keys.js';
import { readRotation } from '../../adapters/store/rotation.js';
import { configOf } from '../../adapters/talos/running.js';
import { documentsIfYaml } from '../../adapters/talos/yaml.js';
import { encryptionKeysOf } from '../../domain/config/encryption.js';
import { mainDocument, textAt } from '../../domain/config/tree.js';
import { listOf } from '../../domain/problems.js';
import { isOpen } from '../../domain/rotation/record.js';
import { bootstrapNodeOf } from '../../domain/spec/views.js';
import { askKubernetes, dial, type PlannedCluster } from '../cluster.js';
import { confirmLock } from '../lock.js';
import { type Look, poll } from '../runtime/poll.js';
import { authoritiesOf, plannedRotation, waitInRotation } from './state.js';

/** A controller that still runs puts its own CA back at once. */
const STAYS_MS = 1000;

export async function publishCas(cluster: PlannedCluster): Promise<void> {
  const { old, next } = await authoritiesOf(cluster, await plannedRotation(cluster), 'Kubernetes');
  const both = [old, next].map(({ crt }) => `${crt.trimEnd()}\n`).join('');
  await poll(cluster, { budget: cluster.spec.timeouts.converge }, () =>
    askKubernetes(cluster, async (api): Promise<Look<void>> => {
      await confirmLock(cluster);
      const written = await publishRootCa(api, both);
      if (!written.ok) return waitInRotation(`Kubernetes to take both CAs: ${written.reason}`);
      if (written.value.length === 0) return { done: undefined };
      return { ...waitInRotation(`kube-root-ca.crt to keep both CAs in ${listOf(written.value)}`), pauseMs: STAYS_MS };
    }),
  );
}

/** It goes by the config that a control plane runs, so it serves a restore too. Returns warnings. */
export function purge(cluster: PlannedCluster): Promise<string[]> {
  const { spec, store, talos } = cluster;
  return poll(cluster, { budget: spec.timeouts.converge }, async (): Promise<Look<string[]>> => {
    const rotation = await readRotation(store, spec);
    const answer = await talos.read(await dial(cluster, bootstrapNodeOf(spec).address), ['activeConfig']);
    const documents = answer.ok ? documentsIfYaml(configOf(answer.value.resources.activeConfig) ?? '') : undefined;
    const token = textAt(mainDocument(documents ?? []), 'cluster.token');
    if (!documents || !token) return waitInRotation(`the config of ${spec.bootstrapNode}`);
    // Halfway through, some node may still join with the old token.
    const settled = cluster.plan.command === 'rotate' || !isOpen(rotation);
    const ids = settled ? (rotation?.tokenIds ?? []).filter((id) => !token.startsWith(`${id}.`)) : [];
    return askKubernetes(cluster, async (api) => {
      await confirmLock(cluster);
      const cleared = await clearReplacedKeys(api, ids);
      if (!cleared.ok) return waitInRotation(`Kubernetes to forget the old keys: ${cleared.reason}`);
      if (encryptionKeysOf(documents).length < 2) return { done: [] };
      cluster.waiting({ reason: 'every Secret to be written with the present key' });
      const rewritten = await rewriteSecrets(api);
      if (!rewritten.ok) return waitInRotation(`every Secret to be written again: ${rewritten.reason}`);
      const stale = rotation?.replaces.includes('serviceAccountKey') ? rewritten.value : [];
      const warning = `These Secrets hold a token from the old service account key, which stops working. Delete each and make it again: ${listOf(stale)}.`;
      return { done: stale.length > 0 ? [warning] : [] };
    });
  });
}

/** Every API server has signed with the new key since the present stage began. */
export async function tokensRenewedAt(cluster: PlannedCluster): Promise<number> {
  const { since } = await plannedRotation(cluster);
  return poll(cluster, { budget: cluster.spec.timeouts.reach }, async () => {
    const longest = await askKubernetes(cluster, readTokenTurnover);
    return longest.ok ? { done: since + longest.value } : waitInRotation(`the list of pods: ${longest.reason}`);
  });
}
