import { encryptionKeysOf, keysLacking, keyTitle } from '../config/encryption.js';
import { factsOf } from '../config/facts.js';
import { changedSecrets, ENCRYPTION_KEYS } from '../config/secrets.js';
import { compareVersions, parseVersion } from '../config/versions.js';
import { listOf, nodeProblem, type Problem } from '../problems.js';
import { ADOPT_ADVICE } from '../rotation/record.js';
import type { NodeRef } from '../spec/views.js';

type Documents = readonly unknown[];

function downgrades(
  live: Record<string, string>,
  pinned: Record<string, string>,
  earlier: Record<string, string>,
): string[] {
  return Object.entries(pinned).flatMap(([component, tag]) => {
    const [from, to] = [parseVersion(earlier[component] ?? live[component]), parseVersion(tag)];
    return from && to && compareVersions(to, from) < 0 ? [`${component} from ${live[component]} to ${tag}`] : [];
  });
}

/** The changes that a roll never makes, in any mode: each would cut the node off from its cluster, or corrupt it. */
export function refusalsOf(
  node: NodeRef,
  live: Documents,
  pinned: Documents,
  versionsBefore: Record<string, string> = {},
): Problem[] {
  const [before, after] = [factsOf(live), factsOf(pinned)];
  const refusal = (evidence: string, next: string): Problem => nodeProblem('InvalidConfig', node, evidence, next);
  const roleOf = (type: string | undefined): string =>
    type === 'controlplane' || type === 'init' ? 'control plane' : 'worker';
  if (roleOf(before.type) !== roleOf(after.type)) {
    const next =
      'Put its role back. To change a role, take the node out of the file, run firstboot remove, and declare it again.';
    return [
      refusal(
        `is a ${roleOf(before.type)}, and its pinned config would change its role to ${roleOf(after.type)}`,
        next,
      ),
    ];
  }
  const problems: Problem[] = [];
  const secrets = changedSecrets(live, pinned);
  if (secrets.length > 0) {
    const next = `Render its config from the secrets that the cluster runs with. To replace those, use: firstboot rotate. ${ADOPT_ADVICE}`;
    problems.push(refusal(`has a pinned config that would change the cluster's secrets (${listOf(secrets)})`, next));
  }
  const renamed = secrets.includes(ENCRYPTION_KEYS)
    ? []
    : keysLacking(encryptionKeysOf(pinned), encryptionKeysOf(live));
  if (renamed.length > 0) {
    const evidence =
      `has a pinned config that would put the encryption key ${listOf(renamed.map(keyTitle))} under another ` +
      'provider or name, so that its API server could not read the Secrets that exist';
    problems.push(refusal(evidence, "Keep the key's provider and name in its config, then run: firstboot up"));
  }
  const older = downgrades(before.kubernetesVersions, after.kubernetesVersions, versionsBefore);
  if (older.length > 0) {
    const next = 'Set kubernetesVersion to the version that the cluster runs, then run: firstboot up';
    problems.push(refusal(`has a pinned config that would downgrade Kubernetes: ${listOf(older)}`, next));
  }
  return problems;
}
