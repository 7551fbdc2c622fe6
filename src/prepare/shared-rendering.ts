// Nodes whose patches differ only in hostname and addresses share one run of talosctl, which costs far more to start
// than to render. It renders with stand-ins for those values, and each node's own are put in their place.
import { isIPv4 } from 'node:net';
import type { ConfigGenerator, ConfigRequest, Generated } from '../adapters/talos/generate.js';

export interface OwnValues {
  hostname: string;
  addresses: readonly string[];
  /** The patches that the user wrote, which are never edited. */
  written: readonly string[];
}

/** From each stand-in to a node's own value. */
type Blanks = ReadonlyMap<string, string>;

const HOSTNAME = 'firstboot-stand-in-hostname';
const addressAt = (index: number): string => `240.251.252.${200 + index}`;
const STAND_INS = /firstboot-stand-in-hostname|240\.251\.252\.2\d\d/g;

/** YAML has other meanings for the rest, so talosctl would put them in quotes. */
function isPlain(name: string): boolean {
  return /^[a-z][a-z\d.-]*$/.test(name) && !/^(y|n|yes|no|on|off|true|false|null)$/.test(name);
}

/**
 * Talos merges no list by hostname. It can match by an address, so that is left in place where the user's patches name
 * it. A value that stays in the patches keeps the node out of every other node's group.
 */
function blanked(patches: readonly string[], { hostname, addresses, written }: OwnValues): [string[], Blanks] {
  const blanks = new Map(isPlain(hostname) ? [[HOSTNAME, hostname]] : []);
  for (const [index, address] of addresses.entries())
    if (isIPv4(address) && !written.some((text) => text.includes(address))) blanks.set(addressAt(index), address);
  const blank = (text: string, [standIn, own]: [string, string]): string =>
    standIn === HOSTNAME
      ? text.replaceAll(`"hostname":"${own}"`, `"hostname":"${standIn}"`)
      : text.replaceAll(`"${own}/`, `"${standIn}/`);
  return [patches.map((text) => (written.includes(text) ? text : [...blanks].reduce(blank, text))), blanks];
}

function filled(template: string, blanks: Blanks): string {
  return template.replace(STAND_INS, (standIn) => blanks.get(standIn) ?? standIn);
}

interface Group {
  /** Its first node, as talosctl rendered it. */
  sample: Promise<Generated>;
  blanks: Blanks;
  template?: Promise<string | undefined>;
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
    return template === undefined ? this.generator.config(request) : { made: true, text: filled(template, blanks) };
  }

  /** A template is used only if it gives the group's first node the very bytes that talosctl gave it. */
  async #template(request: ConfigRequest, group: Group): Promise<string | undefined> {
    const [template, sample] = await Promise.all([this.generator.config(request), group.sample]);
    return template.made && sample.made && filled(template.text, group.blanks) === sample.text
      ? template.text
      : undefined;
  }
}
