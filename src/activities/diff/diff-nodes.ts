import { digestOf } from '../../adapters/digest.js';
import { mapBounded, NODES_AT_ONCE } from '../../adapters/each.js';
import { configOf } from '../../adapters/talos/running.js';
import { parseTalosYaml } from '../../adapters/talos/yaml.js';
import type { Sides } from '../../domain/diff/decrypted.js';
import { type ClusterDiff, groupChanges, type ValueChange, valueChanges } from '../../domain/diff/values.js';
import type { Spec } from '../../domain/spec/schema.js';
import { checkPrepared } from '../authority.js';
import { target } from '../cluster.js';
import { observeNode } from '../observe.js';
import type { ActivityContext } from '../runtime/context.js';
import { despiteOutages } from '../runtime/poll.js';
import { readPinnedConfig, readTalosconfig } from '../secrets.js';
import { readSides } from './decrypted.js';

function changesBetween(liveText: string, pinnedText: string, sides: Sides): ValueChange[] | undefined {
  const [live, pinned] = [parseTalosYaml(liveText), parseTalosYaml(pinnedText)];
  return live.parsed && pinned.parsed ? valueChanges(live.documents, pinned.documents, sides) : undefined;
}

/** Compares the config that each of these nodes runs with its pin. Both texts stay in the activity. */
export function diffNodes(
  step: ActivityContext,
  { spec, nodes }: { spec: Spec; nodes: string[] },
): Promise<ClusterDiff> {
  const asked = spec.nodes.filter(({ name }) => nodes.includes(name));
  return despiteOutages(step, spec.timeouts.reach, async () => {
    await checkPrepared(step, spec, { planOnly: true });
    const { credentials } = await readTalosconfig(step, spec);
    const sidesOf = await readSides(step.store, spec);
    const found = await mapBounded(asked, NODES_AT_ONCE, async (node) => {
      const seen = await observeNode(step, target(step, spec, node.address, credentials), ['activeConfig']);
      const live = seen.state === 'ours' ? configOf(seen.resources.activeConfig) : undefined;
      if (live === undefined) return { name: node.name, changes: undefined };
      const digest = digestOf(live);
      if (digest === node.configDigest) return { name: node.name, changes: [] };
      return {
        name: node.name,
        changes: changesBetween(live, await readPinnedConfig(step, spec, node), sidesOf(digest)),
      };
    });
    return groupChanges(found);
  });
}
