// Writes, renders and compares, until each node's config is the one that it had.
import { stringify } from 'yaml';
import { listOf } from '../../domain/problems.js';
import { oneLine } from '../../init/new-file.js';
import { rawText } from '../files.js';
import type { Resolved } from '../resolve.js';
import { YAML_STYLE } from './blanks.js';
import { differingFields } from './compare.js';
import { type ClusterFields, diskFields, imageFields, withVariables } from './fields.js';
import type { Folder } from './folder.js';
import { keyOf } from './layout.js';
import { filtersOf, LITERAL, literalPatches, missingFrom } from './literal.js';
import type { Fields, NodeSetup, OldNode, Patch, Setup, Translation } from './setup.js';
import { type Trial, tryOut } from './trial.js';
import { pathFrom, write, type Written } from './write.js';

/** The first finds all that is missing. A second is for a list that Talos merges by a key of its items. */
const MOST_ROUNDS = 3;
const OWN_FILTER = /(kubelet\.nodeIP|etcd\.advertisedSubnets|KubeNodeConfig\.nodeIP)/;
/** Each of these is a field of the old tool's too, or its default. */
const OWN_FIELD = /^(HostnameConfig|UnattendedInstallConfig|machine\.install\.disk)/;

export interface Plan {
  path: string;
  cluster: string;
  fields: ClusterFields;
  resolved: Resolved;
  bundle: string;
  setup: Setup;
  talosctl: string;
}

export class Conversion {
  /** The fields that only a literal patch gives, by node. */
  readonly literal = new Map<string, string[]>();
  readonly #left = new Set<string>();
  #added = new Map<OldNode, Patch[]>();

  constructor(
    private readonly translation: Translation,
    private readonly plan: Plan,
    private readonly folder: Folder,
  ) {}

  /** The last trial is of the text that is returned, and of the folder as it is left. */
  async run(): Promise<{ written: Written; trial: Trial }> {
    const { nodes, values, notes } = this.translation;
    const restart = (): void => {
      this.#added = literalPatches(new Map(nodes.map((it) => [it, filtersOf(it, this.#translated(it))])), values);
    };
    restart();
    for (let round = 0; ;) {
      const written = await this.#write();
      const trial = await tryOut(this.plan.path, written, this.plan.talosctl);
      const refused = [...trial.refused].filter(([patch]) => patch.origin !== LITERAL && !this.#left.has(keyOf(patch)));
      for (const [patch, why] of refused) {
        this.#left.add(keyOf(patch));
        notes.add(
          `${oneLine(patch.origin)} ${oneLine(why)}. What it gives each node is written out as a literal patch.`,
        );
      }
      if (refused.length > 0) {
        values.distrustsAll ||= values.hasSecrets;
        restart();
        round = 0;
        continue;
      }
      const missing = new Map(nodes.map((node) => [node, missingFrom(trial.configs.get(node.name), node)]));
      if (++round === MOST_ROUNDS || [...missing.values()].every((it) => it.length === 0)) return { written, trial };
      for (const [node, patches] of literalPatches(missing, values)) this.#added.get(node)?.push(...patches);
      for (const { name, reference } of round === 1 ? nodes : [])
        this.literal.set(name, differingFields(trial.configs.get(name) ?? reference.documents, reference.documents));
    }
  }

  /** For the user, about the literal patches. */
  remarks(): string[] {
    const { kind } = this.translation.inventory;
    const where = (test: (field: string) => boolean): [string, string[]] => {
      const found = [...this.literal].filter(([, fields]) => fields.some(test));
      return [
        listOf(
          found.map(([name]) => name),
          5,
        ),
        [...new Set(found.flatMap(([, fields]) => fields.filter(test)))],
      ];
    };
    const [unfiltered] = where((field) => OWN_FILTER.test(field));
    const [beyond, fields] = where((field) => !OWN_FILTER.test(field) && !OWN_FIELD.test(field));
    return [
      unfiltered &&
        'firstboot keeps the kubelet and etcd to the declared address, and your configs do not. ' +
          'To have that, remove the patches that delete nodeIP and advertisedSubnets.',
      beyond &&
        ['talhelper', 'topf'].includes(kind) &&
        `The config of ${beyond} differs from what its translated patches give, so literal patches set: ${listOf(fields)}.`,
    ].filter((it) => typeof it === 'string' && it !== '') as string[];
  }

  #setupOf({ name }: OldNode): NodeSetup {
    return this.plan.setup.nodes.get(name) ?? { patches: [] };
  }

  #translated(node: OldNode): Patch[] {
    return this.#setupOf(node).patches.filter((patch) => !this.#left.has(keyOf(patch)));
  }

  async #write(): Promise<Written> {
    const { translation, folder } = this;
    const { inventory, values } = translation;
    const { path, cluster, fields, resolved, bundle, setup } = this.plan;
    const fromFile = (file: string): string => pathFrom(path, file);
    const nodes = translation.nodes.map((node) => {
      const own = { ...this.#setupOf(node), patches: this.#translated(node) };
      const { mac, facts } = resolved.nodes.find(({ name }) => name === node.name) ?? {};
      const identity = mac && !values.isHidden(mac) && !values.isHidden(mac.toUpperCase()) ? { mac } : undefined;
      return {
        ...node,
        fields: { address: node.address, identity, ...diskFields(node, own, translation), vars: own.vars },
        image: { platform: facts?.platform, ...imageFields(node, own, fields, { ...translation, fromFile }) },
        patches: [...own.patches, ...(this.#added.get(node) ?? [])],
      };
    });
    const sample = values.encryptedSample;
    const [valuesPath, bundlePath] = [folder.secretPath('values', sample), folder.secretPath('secrets', sample)];
    const secret = new Map<string, string>();
    if (Object.keys(values.sealed).length > 0) secret.set(valuesPath, stringify(values.sealed, YAML_STYLE));
    if (!resolved.secrets) secret.set(bundlePath, bundle);
    const top: Fields = {
      cluster,
      ...withVariables(fields, setup, translation),
      rendering: 2,
      secrets: fromFile(resolved.secrets ?? bundlePath),
      varsFiles: [...values.files, ...(secret.has(valuesPath) ? [valuesPath] : [])].map(fromFile),
      vars: values.vars,
    };
    const written = write({
      path,
      folder: folder.path,
      remarks: [
        `Converted from the files of ${inventory.kind}. firstboot renders the configs. After a change, run: firstboot up`,
      ],
      top,
      comments: await this.#comments(),
      nodes,
      workerPatches: setup.workerPatches ?? [],
    });
    await folder.replace(written.files, secret, sample);
    return written;
  }

  /** A bot finds a version by the comment above it. */
  async #comments(): Promise<Map<string, string>> {
    const { source, kind } = this.translation.inventory;
    const text = kind === 'talhelper' || kind === 'topf' ? await rawText(source) : '';
    const found = text.matchAll(/^#( ?renovate:[ -~]*)\r?\n(talosVersion|kubernetesVersion):\s*["']?v?\d/gm);
    return new Map([...found].map(([, comment = '', field = '']) => [field, comment]));
  }
}
