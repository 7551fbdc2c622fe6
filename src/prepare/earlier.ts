// The config that each node was last prepared with.
import { availableParallelism } from 'node:os';
import { digestOf } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { factsOf } from '../domain/config/facts.js';
import type { SpecNode } from '../domain/spec/schema.js';
import type { Context } from './context.js';
import type { NodeInputs } from './inputs.js';
import { readKey, STORE_CALLS_AT_ONCE, textIn } from './keys.js';
import { configPinnedBy, type Past, specsOf } from './past.js';
import { needsDiskNamed } from './patches/install.js';
import type { Rendering } from './patches/node.js';
import { chooseRenderings, type Earlier, type EarlierConfigs, earlierOf, isMarked } from './rendering.js';

type Trial = (inputs: NodeInputs, rendering: Rendering) => Promise<string | undefined>;

/** talosctl 1.14 puts single quotes where earlier ones put double. Only a spelling that has the pinned digest is used. */
function spellingsOf(text: string): string[] {
  return [text, text.replace(/ '((?!:)[\w.:+-]*)'$/gm, ' "$1"'), text.replace(/ "([\w.:+-]*)"$/gm, " '$1'")];
}

/** That of the first pin that can be read, or else the key's latest version. */
async function storedEarlier(
  context: Context,
  { key, given }: NodeInputs,
  pins: readonly (SpecNode | undefined)[],
): Promise<Earlier | undefined> {
  for (const pin of [...pins.filter((it) => it !== undefined), undefined]) {
    const text = pin ? await configPinnedBy(context, pin) : textIn(await readKey(context, key), 'config');
    if (text === undefined) continue;
    if (given || isMarked(text)) return earlierOf(text);
    const read = await readKey(context, pin?.configKey ?? key, pin?.configVersion);
    return { ...earlierOf(text), imported: textIn(read, 'config') === text && textIn(read, 'origin') === 'imported' };
  }
  return undefined;
}

/**
 * The store has them. Where it is new, as on a second laptop with the secrets from a file, the lock file still has their
 * digests: a node's config is then the rendering that has its digest.
 */
export async function findEarlierConfigs(
  context: Context,
  nodes: readonly NodeInputs[],
  past: Past,
  trial: Trial,
): Promise<EarlierConfigs> {
  const { content } = context.file;
  const pins = new Map(past.lock?.nodes.map((node) => [node.name, node]));
  const applied = new Map(past.applied?.nodes.map((node) => [node.name, node]));
  const found = new Map<NodeInputs, Earlier>();
  // Without a mesh, another tool's config is used as it is.
  const patched = nodes.filter(({ given }) => !given || content.mesh);
  await mapBounded(patched, STORE_CALLS_AT_ONCE, async (inputs) => {
    const earlier = await storedEarlier(context, inputs, [pins.get(inputs.node.name), applied.get(inputs.node.name)]);
    if (earlier) found.set(inputs, earlier);
  });
  if (found.size === patched.length) return found;

  for (const asked of [{ rendering: 1 }, { rendering: 2, configLayout: 'v1.13' }] as const) {
    const renderingOf = chooseRenderings({ ...asked, ...content }, nodes, found);
    const lost = patched.filter((inputs) => pins.has(inputs.node.name) && !found.has(inputs));
    await mapBounded(lost, availableParallelism() + 1, async (inputs) => {
      const rendering = renderingOf(inputs);
      const tried = [
        rendering,
        ...(needsDiskNamed(content, inputs.node) ? [{ ...rendering, disklessWith: null }] : []),
      ];
      const texts = (await Promise.all(tried.map((it) => trial(inputs, it)))).flatMap((it) => spellingsOf(it ?? ''));
      const text = texts.find((it) => digestOf(it) === pins.get(inputs.node.name)?.configDigest);
      if (text !== undefined) found.set(inputs, earlierOf(text));
    });
  }
  return found;
}

/** The configs of the control planes that a new one joins. They may all have left the file, as in a replacement. */
export async function peerConfigs(
  context: Context,
  nodes: readonly NodeInputs[],
  earlier: EarlierConfigs,
  past: Past,
): Promise<unknown[][]> {
  const declared = nodes
    .flatMap((inputs) => (inputs.node.role === 'controlplane' && (inputs.given ?? earlier.get(inputs))) || [])
    .map(({ documents }) => documents)
    .filter((documents) => factsOf(documents).type !== 'worker');
  if (declared.length > 0) return declared;
  const pins = specsOf(past).flatMap((spec) => spec.nodes.filter(({ role }) => role === 'controlplane'));
  const texts = await mapBounded(pins, STORE_CALLS_AT_ONCE, (pin) => configPinnedBy(context, pin));
  return texts.flatMap((text) => (text === undefined ? [] : [earlierOf(text).documents]));
}
