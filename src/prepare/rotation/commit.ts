// Makes new keys the cluster's own: its bundle, its pins and its prepared spec. Each write is safe to repeat.
import { digestOf } from '../../adapters/digest.js';
import { mapBounded } from '../../adapters/each.js';
import { type Place, secretAt } from '../../adapters/store/catalog.js';
import { keepCopy } from '../../adapters/store/pinned.js';
import { readValidated, recordPrepared } from '../../adapters/store/prepared.js';
import { rotationRecord } from '../../adapters/store/rotation.js';
import { isVersioned, type SecretStore } from '../../adapters/store/secret-store.js';
import { SECRETS_KEY } from '../../cluster-file/spec-rules.js';
import { bare } from '../../domain/config/secrets.js';
import { textAt } from '../../domain/config/tree.js';
import { groupsOf } from '../../domain/group.js';
import { stalePlanProblem } from '../../domain/plan/held.js';
import { ProblemError } from '../../domain/problems.js';
import { afterStages } from '../../domain/rotation/record.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { STORE_CALLS_AT_ONCE, textIn } from '../keys.js';
import { earlierOf } from '../rendering.js';
import { keyChangeOf, pinnedText } from './draft.js';
import { BUNDLE_PATHS, bundleWith, type ClusterKeys } from './keys.js';
import type { KeyChange } from './stage-config.js';

/** An earlier version goes once it holds nothing that a config does not. */
export async function storeBundle(store: SecretStore, place: Place, { old, next, replaces }: KeyChange): Promise<void> {
  const record = secretAt(store, place, SECRETS_KEY);
  const { version } = await record.update((fields) => {
    const stored = textAt(fields, 'secrets');
    const isOurs = textAt(earlierOf(stored ?? '').documents[0], 'cluster.id') === next.values['cluster.id'];
    const secrets = bundleWith(isOurs ? stored : undefined, next, replaces);
    return secrets === stored ? undefined : { ...fields, secrets };
  });
  if (!isVersioned(store)) return;
  const paths = replaces.flatMap((name) => BUNDLE_PATHS[name]);
  for (const earlier of (await store.versions(record.path)).filter((it) => it.version < version)) {
    const read = await record.inspect(earlier.version);
    const [bundle] = earlierOf(textIn(read, 'secrets') ?? '').documents;
    const held = (path: keyof ClusterKeys['values']): boolean =>
      bare(textAt(bundle, path) ?? '') === bare(old.values[path]);
    if (held('cluster.id') && paths.every(held)) await store.destroy(record.path, [earlier.version]);
  }
}

/** Pins each node to the text that `textOf` gives, and makes that spec the last prepared one. */
export async function storePins(
  store: SecretStore,
  spec: Spec,
  textOf: (node: SpecNode) => Promise<string>,
): Promise<Spec> {
  const groups = groupsOf(spec.nodes, ({ configKey }) => configKey);
  const pinned = await mapBounded(groups, STORE_CALLS_AT_ONCE, async (sharers) => {
    const nodes: SpecNode[] = [];
    for (const node of sharers) {
      const config = await textOf(node);
      await keepCopy(store, spec, config);
      const { version } = await secretAt(store, spec, node.configKey).update(async (fields) => {
        const latest = textAt(fields, 'config');
        if (latest === config) return undefined;
        if (latest !== undefined) await keepCopy(store, spec, latest);
        return { ...fields, config };
      });
      nodes.push({ ...node, configDigest: digestOf(config), configVersion: node.configVersion && version });
    }
    return nodes;
  });
  const byName = new Map(pinned.flat().map((node) => [node.name, node]));
  const next = { ...spec, nodes: spec.nodes.map((node) => byName.get(node.name) ?? node) };
  // It says which values are masked.
  const validated = await readValidated(store, spec);
  await recordPrepared(store, next, { validated: validated && { ...validated, configs: [] } });
  return next;
}

/** From its first write on, the rotation is open. Returns the spec with the new pins. */
export async function commitRotation(store: SecretStore, spec: Spec, id: string): Promise<Spec> {
  const record = rotationRecord(store, spec);
  const { value: rotation } = await record.update((it) =>
    it?.id === id && it.state === 'draft' ? { ...it, state: 'storing' } : undefined,
  );
  if (rotation?.id !== id) throw new ProblemError(stalePlanProblem('approved'));
  if (rotation.state !== 'stored') await storeBundle(store, spec, await keyChangeOf(store, spec, rotation));
  const finals = new Map(afterStages(spec, rotation, -1).nodes.map((node) => [node.name, node]));
  const next = await storePins(store, spec, (node) => pinnedText(store, spec, finals.get(node.name) ?? node));
  await record.update((it) => (it?.state === 'storing' ? { ...it, state: 'stored' } : undefined));
  return next;
}
