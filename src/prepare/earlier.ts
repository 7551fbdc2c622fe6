// The config that each node was last prepared with.
import { availableParallelism } from 'node:os';
import { digestOf } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import type { Spec } from '../domain/spec/schema.js';
import type { Context } from './context.js';
import type { NodeInputs } from './inputs.js';
import { readKey, STORE_CALLS_AT_ONCE, textIn } from './keys.js';
import type { Rendering } from './patches/node.js';
import { chooseRenderings, type Earlier, type EarlierConfigs, earlierOf } from './rendering.js';

type Trial = (inputs: NodeInputs, rendering: Rendering) => Promise<string | undefined>;

/** talosctl 1.14 puts single quotes where earlier ones put double. Only a spelling that has the pinned digest is used. */
function spellingsOf(text: string): string[] {
  return [text, text.replace(/ '((?!:)[\w.:+-]*)'$/gm, ' "$1"'), text.replace(/ "([\w.:+-]*)"$/gm, " '$1'")];
}

/**
 * The store has them. Where it is new, as on a second laptop with the secrets from a file, the lock file still has their
 * digests: a node's config is then the rendering that has its digest.
 */
export async function findEarlierConfigs(
  context: Context,
  nodes: readonly NodeInputs[],
  lock: Spec | undefined,
  trial: Trial,
): Promise<EarlierConfigs> {
  const { content } = context.file;
  const pins = new Map(lock?.nodes.map((node) => [node.name, node]));
  const found = new Map<NodeInputs, Earlier>();
  // Without a mesh, another tool's config is used as it is.
  const patched = nodes.filter(({ given }) => !given || content.mesh);
  await mapBounded(patched, STORE_CALLS_AT_ONCE, async (inputs) => {
    // A lock file that was reverted with its cluster.yaml pins an older version than the latest.
    const pin = pins.get(inputs.node.name);
    const pinned = pin?.configVersion
      ? textIn(await readKey(context, inputs.key, pin.configVersion), 'config')
      : undefined;
    const text =
      pinned !== undefined && digestOf(pinned) === pin?.configDigest
        ? pinned
        : textIn(await readKey(context, inputs.key), 'config');
    if (text !== undefined) found.set(inputs, earlierOf(text));
  });
  if (found.size === patched.length) return found;

  for (const asked of [{ rendering: 1 }, { rendering: 2, configLayout: 'v1.13' }] as const) {
    const renderingOf = chooseRenderings({ ...asked, ...content }, nodes, found);
    const lost = patched.filter((inputs) => pins.has(inputs.node.name) && !found.has(inputs));
    await mapBounded(lost, availableParallelism() + 1, async (inputs) => {
      const texts = spellingsOf((await trial(inputs, renderingOf(inputs))) ?? '');
      const text = texts.find((it) => digestOf(it) === pins.get(inputs.node.name)?.configDigest);
      if (text !== undefined) found.set(inputs, earlierOf(text));
    });
  }
  return found;
}
