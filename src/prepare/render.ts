// Each node's config, which talosctl renders and validates.
import { digestOf, sha256 } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import type { Passed } from '../adapters/store/prepared.js';
import type { Generated } from '../adapters/talos/generate.js';
import type { Validation } from '../adapters/talos/port.js';
import { parseTalosYaml } from '../adapters/talos/yaml.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import { platformOf } from '../cluster-file/platform.js';
import { factsOf } from '../domain/config/facts.js';
import { templateFault } from '../domain/config/rules/templates.js';
import type { ValidationMode } from '../domain/platform.js';
import { listOf, type Problem } from '../domain/problems.js';
import { MAX_CONFIG_BYTES, type SpecIssue } from '../domain/spec/schema.js';
import type { Bundle } from './bundle.js';
import { formOf } from './config-form.js';
import type { Context } from './context.js';
import { findEarlierConfigs, peerConfigs } from './earlier.js';
import { encryptionPatches, keySourceOf } from './encryption.js';
import type { NodeInputs } from './inputs.js';
import type { MeshKeys } from './mesh.js';
import type { Past } from './past.js';
import { contractOf, type Patch, patchesOf, writtenFor } from './patches.js';
import type { Rendering } from './patches/node.js';
import { adviseOnRendering, holdToTalosRange } from './rendering-advice.js';
import { chooseRenderings, type Earlier, earlierOf, keptIfSame, marked } from './rendering.js';
import { SharedRendering, varyingTexts } from './shared-rendering.js';

export interface NodeConfig {
  inputs: NodeInputs;
  /** Without the mesh's WireguardConfig. */
  documents: unknown[];
  meshAddress: string | undefined;
  text: string;
  digest: string;
  /** What it was validated for. */
  mode: ValidationMode;
}

export interface RenderSources {
  bundle: Bundle;
  mesh: MeshKeys | undefined;
  past: Past;
  /** What this talosctl passed for the lock file. */
  passed?: Passed | undefined;
}

/** talosctl has a queue of its own. With more nodes than that takes, the workers' rendering begins beside the control planes'. */
const RENDERS_AT_ONCE = 32;

function validationFaults(validation: Validation): string[] {
  switch (validation.verdict) {
    case 'valid':
      return [];
    case 'invalid': {
      const reasons = validation.reasons.join('; ');
      const newer = reasons.startsWith('unknown fields') ? '. If a newer Talos has them, install a newer talosctl' : '';
      return [`is refused by talosctl validate: ${reasons}${newer}`];
    }
    case 'unknown-kind':
      return [`has the kind ${validation.kind}, which this talosctl does not know: install a newer one`];
    case 'none':
      return [`could not be validated: ${validation.reason}`];
  }
}

/** One sentence for all the nodes that it is true of. */
class Findings {
  readonly #nodes = new Map<string, Set<string>>();

  add(node: string, sentences: readonly string[]): void {
    for (const sentence of sentences)
      this.#nodes.set(sentence, (this.#nodes.get(sentence) ?? new Set<string>()).add(node));
  }

  /** Sorted, since the nodes finish in any order. */
  list(): { sentence: string; node: string | undefined }[] {
    return [...this.#nodes]
      .map(([sentence, nodes]) => ({
        sentence: `The config of ${listOf([...nodes].toSorted())} ${sentence}.`,
        node: nodes.size === 1 ? [...nodes][0] : undefined,
      }))
      .toSorted((a, b) => (a.sentence < b.sentence ? -1 : 1));
  }
}

/** Of a patch that was written for another tool, talosctl says only that a type is wrong. */
function refusalOf({ text }: Patch, reason: string): string {
  const yaml = parseSecretYaml(text);
  const fault = yaml.parsed ? templateFault(yaml.documents) : undefined;
  const hint = fault ? `. It ${fault.what}${fault.field ? ` (${fault.field})` : ''}. ${fault.remedy}` : '';
  return `is refused by talosctl: ${reason}${hint}`;
}

class Renderer {
  readonly faults = new Findings();
  readonly fileProblems = new Map<string, Problem>();
  readonly #badPatches = new Set<Patch>();
  readonly #validations = new Map<string, Promise<Validation>>();
  readonly #shared: SharedRendering;
  readonly #varies: ReturnType<typeof varyingTexts>;

  constructor(
    private readonly context: Context,
    private readonly bundle: Bundle,
    private readonly mesh: MeshKeys | undefined,
    private readonly passed: Passed | undefined,
    nodes: readonly NodeInputs[],
  ) {
    this.#varies = varyingTexts(
      nodes.flatMap((it) => (it.given ? [] : { role: it.node.role, patches: [...it.sharedPatches, ...it.ownPatches] })),
    );
    this.#shared = new SharedRendering(context.generator);
  }

  /** The text alone, with nothing checked or reported. */
  async trial(inputs: NodeInputs, rendering: Rendering): Promise<string | undefined> {
    const patches = this.#patchesOf(inputs, rendering);
    if (patches.length === 0) return inputs.given?.text;
    const base = await this.#generate(inputs, patches, rendering);
    return base.made ? this.#withMesh(inputs, marked(base.text, rendering)) : undefined;
  }

  async render(
    inputs: NodeInputs,
    rendering: Rendering,
    earlier: Earlier | undefined,
    keySource: readonly unknown[],
  ): Promise<NodeConfig | undefined> {
    const { mesh } = this;
    const { name } = inputs.node;
    const meshAddress = mesh?.nodeOf(name).address;
    const base = await this.#withKeys(
      inputs,
      rendering,
      earlier && factsOf(earlier.documents).type !== 'worker' ? earlier.documents : keySource,
    );
    if (base === undefined) return undefined;
    const known = [inputs.given, earlier].find((it) => it?.text === base && it.documents.length > 0);
    const yaml = known ? { parsed: true, documents: known.documents } : parseTalosYaml(base);
    const draft = { inputs, meshAddress, documents: yaml.parsed ? yaml.documents : [] };
    const text = !mesh && base === inputs.given?.text ? base : keptIfSame(this.#withMesh(inputs, base), earlier);
    const digest = digestOf(text);
    const mode = this.#modeOf(draft);
    const form = yaml.parsed && !inputs.given && !mesh ? () => formOf(draft.documents) : () => sha256(text);

    this.faults.add(
      name,
      Buffer.byteLength(text) > MAX_CONFIG_BYTES
        ? ['is past the limit of 4 MiB']
        : await this.#validate(text, mode, form),
    );
    return { ...draft, text, digest, mode };
  }

  /** What talosctl makes of the bundle's encryption keys depends on its version, so they are corrected afterwards. */
  async #withKeys(inputs: NodeInputs, rendering: Rendering, source: readonly unknown[]): Promise<string | undefined> {
    const patches = this.#patchesOf(inputs, rendering);
    const text = await this.#withPatches(inputs, patches, rendering);
    if (text === undefined || inputs.given || inputs.node.role !== 'controlplane') return text;
    const corrections = encryptionPatches(earlierOf(text).documents, source, {
      written: writtenFor(inputs),
      newLayout: rendering.newLayout,
    }).map((patch) => ({ field: inputs.field, text: JSON.stringify(patch) }));
    return corrections.length === 0 ? text : this.#withPatches(inputs, [...patches, ...corrections], rendering);
  }

  #patchesOf(inputs: NodeInputs, rendering: Rendering): Patch[] {
    return patchesOf(this.context.file.content, inputs, this.mesh?.nodeOf(inputs.node.name).address, rendering);
  }

  #withMesh({ node }: NodeInputs, base: string): string {
    return this.mesh ? `${base}---\n${this.mesh.documentOf(node.name)}` : base;
  }

  /** Another tool's config that names no disk is for a machine that needs none. Preflight asks the machine. */
  #modeOf({ inputs, documents }: Pick<NodeConfig, 'inputs' | 'documents'>): ValidationMode {
    const { mode } = platformOf(this.context.file.content, inputs.node);
    return mode === 'metal' && inputs.given && factsOf(documents).install.by === 'nothing' ? 'cloud' : mode;
  }

  async #validate(text: string, mode: ValidationMode, form: () => string): Promise<string[]> {
    if (this.passed?.(text, mode)) return [];
    const { talos, file, signal } = this.context;
    const key = mode + form();
    const validation = this.#validations.get(key) ?? talos.validate(text, { lane: file.access.cluster, signal, mode });
    this.#validations.set(key, validation);
    return validationFaults(await validation);
  }

  #generate(inputs: NodeInputs, patches: readonly Patch[], rendering: Rendering): Promise<Generated> {
    const { given, node, sharedPatches, ownPatches } = inputs;
    const { generator, file } = this.context;
    const texts = patches.map((patch) => patch.text);
    if (given) return generator.patch(given.text, texts);
    const { cluster, endpoint = '', kubernetesVersion = '' } = file.content;
    const contract = contractOf(file.content, rendering.newLayout);
    const meshAddress = this.mesh?.nodeOf(node.name).address;
    return this.#shared.config(
      { secrets: this.bundle.text, cluster, endpoint, contract, kubernetesVersion, role: node.role, patches: texts },
      {
        hostname: node.name,
        addresses: [node.address.address, ...(meshAddress ? [meshAddress] : [])],
        written: [...sharedPatches, ...ownPatches],
        varies: this.#varies(node.role),
      },
    );
  }

  async #withPatches(inputs: NodeInputs, patches: Patch[], rendering: Rendering): Promise<string | undefined> {
    if (inputs.given && patches.length === 0) return inputs.given.text;
    if (patches.some((patch) => this.#badPatches.has(patch))) return undefined;
    const whole = await this.#generate(inputs, patches, rendering);
    if (whole.made) return marked(whole.text, rendering);
    // talosctl does not say which patch it refused, so they are added one at a time.
    for (const [index, patch] of patches.entries()) {
      const part =
        index === patches.length - 1 ? whole : await this.#generate(inputs, patches.slice(0, index + 1), rendering);
      if (part.made) continue;
      this.#badPatches.add(patch);
      if (index === 0) this.faults.add(inputs.node.name, [`cannot be made by talosctl: ${part.reason}`]);
      else this.#refuse({ path: patch.field, message: refusalOf(patch, part.reason) }, 'InvalidConfig');
      break;
    }
    return undefined;
  }

  #refuse(issue: SpecIssue, type: Problem['type']): void {
    const problem = this.context.file.problemAt(issue, type);
    this.fileProblems.set(problem.message, problem);
  }
}

function sharedKeyFaults(configs: readonly NodeConfig[], faults: Findings): void {
  const first = new Map<string, NodeConfig>();
  for (const config of configs) {
    const other = first.get(config.inputs.key) ?? config;
    first.set(config.inputs.key, other);
    if (other.digest === config.digest || config.inputs.given?.version) continue;
    faults.add(config.inputs.node.name, [
      `differs from that of ${other.inputs.node.name}, which has the same configKey`,
    ]);
  }
}

export function correctFile({ file }: Context): string {
  return `Nothing was stored. Correct ${file.path} or a file that it names, then run: firstboot prepare`;
}

/** The configs that could be made, and all that talosctl finds wrong with any node's. */
export async function renderConfigs(
  context: Context,
  nodes: readonly NodeInputs[],
  { bundle, mesh, past, passed }: RenderSources,
): Promise<{ configs: NodeConfig[]; problems: Problem[] }> {
  const renderer = new Renderer(context, bundle, mesh, passed, nodes);
  const earlier = await findEarlierConfigs(context, nodes, past, (inputs, rendering) =>
    renderer.trial(inputs, rendering),
  );
  holdToTalosRange(context, nodes, earlier);
  const renderingOf = chooseRenderings(context.file.content, nodes, earlier);
  const keySource = keySourceOf(await peerConfigs(context, nodes, earlier, past), bundle);
  const results = await mapBounded(nodes, RENDERS_AT_ONCE, (inputs) =>
    renderer.render(inputs, renderingOf(inputs), earlier.get(inputs), keySource),
  );
  const configs = results.filter((config) => config !== undefined);
  sharedKeyFaults(configs, renderer.faults);
  const next = correctFile(context);
  const problems = [
    ...renderer.fileProblems.values(),
    ...renderer.faults
      .list()
      .map(({ sentence, node }): Problem => ({ type: 'InvalidConfig', node, message: sentence, next })),
  ];
  adviseOnRendering(context, nodes, renderingOf);
  return { configs, problems };
}
