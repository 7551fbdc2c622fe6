// Two versions of a cluster.yaml, rendered with the same throwaway secrets, the later as if the earlier were prepared.
import { secretAt } from '../../adapters/store/catalog.js';
import { lockPathOf, readSpecFile } from '../../cluster-file/lock.js';
import type { ClusterFile } from '../../cluster-file/read.js';
import { factsOf } from '../../domain/config/facts.js';
import { type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { type Bundle, throwawayBundle } from '../bundle.js';
import { type CniInputs, readCniInputs } from '../cni.js';
import { checkRules } from '../config-rules.js';
import type { Context } from '../context.js';
import type { Input, NodeInputs } from '../inputs.js';
import { NO_STORE, storeOf } from '../memory-store.js';
import { planMesh } from '../mesh.js';
import { readWithoutSecrets } from '../node-inputs.js';
import { secretsInPublicFields } from '../public-fields.js';
import { type NodeConfig, renderConfigs } from '../render.js';

export interface Written {
  file: ClusterFile;
  nodes: NodeInputs[];
  cni: CniInputs;
  warnings: Set<string>;
  /** The encrypted files and the variables of the environment. */
  unread: string[];
}

export interface Side extends Written {
  configs: Map<string, NodeConfig>;
  /** What talosctl refuses, and what the rules do. */
  faults: Problem[];
  refusals: Problem[];
}

export interface Sides {
  base: Side | undefined;
  head: Side;
  /** Whether a patch is in the configs. */
  isRendered: (patch: Input) => boolean;
}

export async function readWritten(file: ClusterFile): Promise<Written> {
  const { nodes, patches, warnings } = await readWithoutSecrets(file);
  const cni = await readCniInputs({ file }, patches);
  throwIfAny(patches.reader.problems);
  const unread = [...(patches.reader.unread ?? []), ...patches.scopes.unreadEnv().map((name) => `env.${name}`)];
  return { file, nodes, cni, warnings, unread };
}

/** Another tool's config fits only the secrets that it was made with, which a control plane's gives away. */
function renderable({ nodes }: Written): NodeInputs[] {
  const hasSecrets = nodes.some(({ given }) => given && !given.unread && factsOf(given.documents).type !== 'worker');
  return nodes.filter(({ given }) => !given || (hasSecrets && !given.unread));
}

class Stage {
  readonly #keys = new Map<string, Record<string, unknown>>();

  constructor(
    private readonly context: Context,
    private readonly bundle: Bundle,
    private readonly isRendered: Sides['isRendered'],
  ) {}

  /** What it renders is the next one's past. */
  async render(written: Written, { validated }: { validated: boolean }): Promise<Side> {
    const { bundle, isRendered } = this;
    const { access } = this.context.file;
    // Messages name the file that is under review, so that those of both sides compare.
    const file = { ...written.file, access, path: this.context.file.path };
    const context = { ...this.context, file, store: storeOf(this.#keys), warnings: new Set(written.warnings) };
    const nodes = renderable(written).map((it) => ({
      ...it,
      sharedPatches: it.sharedPatches.filter(isRendered),
      ownPatches: it.ownPatches.filter(isRendered),
    }));
    const side: Side = { ...written, warnings: context.warnings, configs: new Map(), faults: [], refusals: [] };
    // Without the secret, nothing tells whether cluster.yaml has the same value in the clear.
    for (const { message } of secretsInPublicFields(file, nodes))
      context.warnings.add(
        `${message.replace(/^.*:\d+:\d+: /, '')} That is refused, unless the value is known anyway.`,
      );
    try {
      // Of a lock file, only the mesh addresses count. The store has the latest, so a stale one does no harm.
      const applied = await readSpecFile(lockPathOf(written.file.path)).catch(() => undefined);
      const mesh = await planMesh(context, this.#keys.size === 0 ? { applied } : {});
      const passed = validated ? undefined : (): boolean => true;
      const { configs, problems } = await renderConfigs(context, nodes, { bundle, mesh, past: {}, passed });
      side.faults = problems;
      side.refusals = await checkRules(context, configs, { bundle, lock: undefined, manifest: written.cni.manifest });
      const keep = (key: string, fields: Record<string, unknown>): unknown =>
        this.#keys.set(secretAt(NO_STORE, access, key).path.key, fields);
      if (mesh?.write) keep(mesh.write.key, mesh.write.fields);
      for (const config of configs) {
        side.configs.set(config.inputs.node.name, config);
        keep(config.inputs.key, { config: config.text, ...(config.inputs.given && { origin: 'imported' }) });
      }
    } catch (error) {
      if (!(error instanceof ProblemError) || error.type === 'ToolMissing') throw error;
      side.faults = [...error.problems];
    }
    return side;
  }
}

/** A stand-in is text, which talosctl may refuse where an address or a key belongs. Such patches are then left out. */
export async function renderSides(context: Context, base: Written | undefined, head: Written): Promise<Sides> {
  const bundle = await throwawayBundle(context, renderable(head));
  const attempt = async (isRendered: Sides['isRendered']): Promise<Sides> => {
    const stage = new Stage(context, bundle, isRendered);
    const before = base && (await stage.render(base, { validated: false }));
    return { base: before, head: await stage.render(head, { validated: true }), isRendered };
  };
  const first = await attempt(({ unread }) => unread !== 'opaque');
  const patches = [base, head]
    .flatMap((it) => it?.nodes ?? [])
    .flatMap((it) => [...it.sharedPatches, ...it.ownPatches]);
  const faults = [...first.head.faults, ...(first.base?.faults ?? [])];
  const isSlip = first.head.faults.some(({ message }) => /unknown (fields|keys)/.test(message));
  if (faults.length === 0 || isSlip || !patches.some(({ unread }) => unread === 'values')) return first;
  return attempt(({ unread }) => !unread);
}
