// Nodes whose patches differ only in names, addresses and values of their own share one run of talosctl, which costs far
// more to start than to render. It renders with stand-ins for those, and each node's own are put in their place.
import { isIPv4 } from 'node:net';
import type { ConfigGenerator, ConfigRequest, Generated } from '../adapters/talos/generate.js';
import { canonicalAddress } from '../domain/address.js';
import { textOfDocuments, withFilledTexts } from './filled-patch.js';
import type { Input } from './inputs.js';

export interface OwnValues {
  hostname: string;
  addresses: readonly string[];
  /** The patches that the user wrote. Only what their expressions gave is ever edited. */
  written: readonly Pick<Input, 'text' | 'filled'>[];
  /** Whether a text that an expression gave differs between nodes. */
  varies?: ((text: string) => boolean) | undefined;
}

/** From each stand-in to a node's own value. */
type Blanks = ReadonlyMap<string, string>;

const HOSTNAME = 'firstboot-stand-in-hostname';
const MOST_BLANKS = 50;
const STAND_INS = /firstboot-stand-in-(hostname|\d{3})|240\.251\.252\.2\d\d|fe:fb:fc:fd:fa:\d\d|fdfb:fbfc::f\d\d/g;

/** YAML has other meanings for the rest, so talosctl would put them in quotes. */
function isPlain(name: string): boolean {
  return /^[a-z][a-z\d.-]*$/.test(name) && !/^(y|n|yes|no|on|off|true|false|null)$/.test(name);
}

/** One of the same form, for a value that talosctl writes as it reads it, whatever the type of its field. */
function standInFor(value: string, index: number): string | undefined {
  const number = String(index).padStart(2, '0');
  if (isIPv4(value)) return `240.251.252.2${number}`;
  if (/^([\da-f]{2}:){5}[\da-f]{2}$/.test(value)) return /[a-f]/.test(value) ? `fe:fb:fc:fd:fa:${number}` : undefined;
  if (/^[\da-f]+:[\da-f:]*[\da-f]$/.test(value))
    return canonicalAddress(value) === value && /[a-f]|::/.test(value) ? `fdfb:fbfc::f${number}` : undefined;
  const isWord = /^[\w/][\w./@=+-]*$/.test(value) || /^[a-z]+:\/\/[a-z\d][\w.:/-]*[\w/]$/.test(value);
  const isText = /^[\d_]/.test(value)
    ? /[g-np-suvwy]/i.test(value)
    : !/^(y|n|yes|no|on|off|true|false|null)$/i.test(value);
  return isWord && isText ? `firstboot-stand-in-0${number}` : undefined;
}

/**
 * Talos merges no list by hostname. It can match by an address, so that is left in place where the user's patches name
 * it. A value that stays in the patches keeps the node out of every other node's group.
 */
function blanked(patches: readonly string[], own: OwnValues, kept: readonly string[] = []): [string[], Blanks] {
  const { hostname, written, varies } = own;
  const addresses = own.addresses.filter((address) => isIPv4(address) && !kept.includes(address));
  // Equal values get one stand-in, so that what Talos would merge stays equal.
  const standIns = new Map(addresses.map((address, index) => [address, standInFor(address, index) ?? address]));
  const blankValue = (text: string): string => {
    const [, value = text, length = ''] = /^([\da-f.:]+)(\/\d{1,3})$/.exec(text) ?? [];
    if (!varies?.(text) || kept.includes(value) || standIns.size >= MOST_BLANKS) return text;
    const standIn = standIns.get(value) ?? standInFor(value, standIns.size);
    if (standIn !== undefined) standIns.set(value, standIn);
    return standIn === undefined ? text : standIn + length;
  };
  const users = new Map(
    written.map(({ text, filled: trees }) => [
      text,
      trees && varies ? textOfDocuments(trees.map((it) => withFilledTexts(it, blankValue))) : text,
    ]),
  );
  const named = addresses.filter((address) => [...users.values()].some((text) => text.includes(address)));
  if (named.length > 0) return blanked(patches, own, [...kept, ...named]);
  const blankOurs = (text: string): string =>
    addresses.reduce(
      (rest, address) => rest.replaceAll(`"${address}/`, `"${standIns.get(address)}/`),
      isPlain(hostname) ? text.replaceAll(`"hostname":"${hostname}"`, `"hostname":"${HOSTNAME}"`) : text,
    );
  const blanks = new Map([...standIns].map(([value, standIn]) => [standIn, value]));
  if (isPlain(hostname)) blanks.set(HOSTNAME, hostname);
  return [patches.map((text) => users.get(text) ?? blankOurs(text)), blanks];
}

function filled(template: string, blanks: Blanks): string {
  return template.replace(STAND_INS, (standIn) => blanks.get(standIn) ?? standIn);
}

interface Template {
  text: string;
  /** Each value that it and its patches have for every node. Talos might merge a node's own with one that is equal. */
  words: ReadonlySet<string>;
}

interface Group {
  /** Its first node, as talosctl rendered it. */
  sample: Promise<Generated>;
  blanks: Blanks;
  template?: Promise<Template | undefined>;
}

/** Serves one cluster, and gives the bytes that `ConfigGenerator.config` would. */
export class SharedRendering {
  readonly #groups = new Map<string, Group>();

  constructor(private readonly generator: Pick<ConfigGenerator, 'config'>) {}

  async config(request: ConfigRequest, own: OwnValues): Promise<Generated> {
    const [patches, blanks] = blanked(request.patches, own);
    const key = JSON.stringify([request.role, request.contract, [...blanks.keys()], patches]);
    const group = this.#groups.get(key);
    if (!group) {
      const sample = this.generator.config(request);
      this.#groups.set(key, { sample, blanks });
      return sample;
    }
    const template = await (group.template ??= this.#template({ ...request, patches }, group));
    const values = [...blanks].filter(([standIn, value]) => standIn !== HOSTNAME && !own.addresses.includes(value));
    if (template && !values.some(([, value]) => template.words.has(value)))
      return { made: true, text: filled(template.text, blanks) };
    // A field such as a duration takes no stand-in. Nodes that have the same values there can still share.
    return own.varies ? this.config(request, { ...own, varies: undefined }) : this.generator.config(request);
  }

  /** A template is used only if it gives the group's first node the very bytes that talosctl gave it. */
  async #template(request: ConfigRequest, group: Group): Promise<Template | undefined> {
    const [template, sample] = await Promise.all([this.generator.config(request), group.sample]);
    if (!template.made || !sample.made || filled(template.text, group.blanks) !== sample.text) return undefined;
    const words = [template.text, ...request.patches].join('\n').split(/":|[\s"',[\]{}]+/);
    return { text: template.text, words: new Set(words.flatMap((word) => [word, word.replace(/\/\d+$/, '')])) };
  }
}

/** Returns, for a role, whether a text that an expression gave is lacking on one of its nodes. */
export function varyingTexts(
  nodes: readonly { role: string; patches: OwnValues['written'] }[],
): (role: string) => OwnValues['varies'] {
  const common = new Map<string, Set<string>>();
  for (const { role, patches } of nodes) {
    const [own, before] = [new Set<string>(), common.get(role)];
    const note = (text: string): string => {
      if (!before || before.has(text)) own.add(text);
      return text;
    };
    for (const tree of patches.flatMap((patch) => patch.filled ?? [])) withFilledTexts(tree, note);
    common.set(role, own);
  }
  return (role) => (text) => !common.get(role)?.has(text);
}
