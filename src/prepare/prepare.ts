// From cluster.yaml to stored configs and a lock file. Nothing is written until everything has been checked.
import { mapBounded } from '../adapters/each.js';
import { ConfigGenerator } from '../adapters/talos/generate.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { createTalos } from '../adapters/talos/talos.js';
import { INSTALL_TALOSCTL } from '../adapters/talos/talosctl.js';
import { lockPathOf, readSpecFile, writeSpecFile } from '../cluster-file/lock.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { isRendered } from '../cluster-file/schema.js';
import { SECRETS_KEY } from '../cluster-file/spec-rules.js';
import { specInputOf } from '../cluster-file/to-spec.js';
import { compareVersions, parseVersion } from '../domain/config/versions.js';
import { ProblemError, throwIfAny } from '../domain/problems.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { type BundleOrigin, planBundle } from './bundle.js';
import { type CniInputs, planCni, readCniInputs } from './cni.js';
import { warnOfOutsideEndpoint } from './config-rules.js';
import type { Context } from './context.js';
import { type Input, InputReader, type NodeInputs, readNodeInputs } from './inputs.js';
import { planMesh } from './mesh.js';
import { type NodeConfig, renderConfigs } from './render.js';
import { MOST_ATTEMPTS, type PendingWrite, Shelf, type StoreChange } from './shelf.js';
import { planTalosconfig } from './talosconfig.js';

export interface PrepareRequest {
  file: ClusterFile;
  store: SecretStore;
  /** Default: cluster.lock.json beside the file. */
  lockPath?: string | undefined;
  /** Reads the lock file, and leaves it as it is. */
  keepLock?: boolean | undefined;
  /** A name on PATH, or a path. */
  talosctl?: string | undefined;
  /** What validates configs and tells its version. Default: that talosctl. */
  talos?: Context['talos'] | undefined;
  signal?: AbortSignal | undefined;
}

export interface Prepared {
  spec: Spec;
  lockPath: string;
  lockChanged: boolean;
  /** Each new version in the store, sorted by key. Empty on a repeat. */
  stored: StoreChange[];
  /** Where the secrets bundle came from. */
  secrets: BundleOrigin;
  warnings: string[];
}

interface Inputs {
  nodes: NodeInputs[];
  secrets: Input | undefined;
  talosconfig: Input | undefined;
  cni: CniInputs;
}

interface Plan {
  origin: BundleOrigin;
  /** What is random, and so must be in the store before any config that was made from it. */
  writes: PendingWrite[];
  configs: NodeConfig[];
  specWith(versions: ReadonlyMap<string, number>): Spec;
}

const STORE_CALLS_AT_ONCE = 8;

/** talosctl renders for its own version, without a word, when it is asked for a newer one. */
async function checkTalosctl({ file, talos }: Context): Promise<void> {
  const { talosVersion } = file.content;
  if (!file.content.nodes.some(isRendered)) return;
  const client = await talos.checkTool();
  const [have, want] = [parseVersion(client), parseVersion(talosVersion)];
  if (!have || !want) return;
  if (compareVersions([have[0], have[1], want[2]], want) >= 0) return;
  const message = `talosctl is ${client}, and cannot render for Talos ${talosVersion}. Nothing was changed.`;
  throw new ProblemError({ type: 'ToolMissing', message, next: INSTALL_TALOSCTL.replace("the worker's ", '') });
}

/** A lock file that does not parse, as after a merge conflict, is written again. That of another cluster is not. */
async function previousLock({ file, lockPath }: Context): Promise<Spec | undefined> {
  const lock = await readSpecFile(lockPath).catch((error: unknown) => {
    if (error instanceof ProblemError) return undefined;
    throw error;
  });
  if (!lock || lock.cluster === file.access.cluster) return lock;
  throw new ProblemError({
    type: 'InvalidSpec',
    message: `${lockPath} is of the cluster ${lock.cluster}, not of ${file.access.cluster}. Nothing was changed.`,
    next: 'A cluster keeps its name. For a second cluster, use a folder of its own with no lock file in it.',
  });
}

async function readInputs(context: Context): Promise<Inputs> {
  const { file, shelf, signal } = context;
  const reader = new InputReader(file, signal);
  const inputs = {
    secrets: await reader.file(['secrets'], file.content.secrets),
    talosconfig: await reader.file(['talosconfig'], file.content.talosconfig),
    nodes: await readNodeInputs(file, reader, shelf),
    cni: await readCniInputs(context, reader),
  };
  throwIfAny(reader.problems);
  return inputs;
}

async function plan(context: Context, inputs: Inputs, lock: Spec | undefined): Promise<Plan> {
  const { bundle, origin, write } = await planBundle(context, inputs.secrets, inputs.nodes);
  if (origin === 'generated') warnOfOutsideEndpoint(context);
  const mesh = await planMesh(context, lock?.mesh?.type === 'wireguard');
  const configs = await renderConfigs(context, inputs.nodes, { bundle, mesh });
  const talosconfig = await planTalosconfig(context, inputs.talosconfig, bundle);
  const controlPlane = configs.find((config) => config.inputs.node.role === 'controlplane');
  const { cni, write: cniWrite } = await planCni(context, inputs.cni, controlPlane?.documents ?? []);

  const byNode = new Map(configs.map((config) => [config.inputs.node, config]));
  const specWith = (versions: ReadonlyMap<string, number>): Spec => {
    const input = specInputOf(context.file.content, {
      cni,
      node(node) {
        const config = byNode.get(node);
        const configVersion = config?.inputs.given?.version ?? versions.get(config?.inputs.key ?? '');
        return { configDigest: config?.digest ?? '', configVersion, mesh: mesh?.nodeOf(node.name) };
      },
    });
    // The second pass puts the defaults of the first in the schema's order, so a lock file reads back as itself.
    return parseSpec(parseSpec(input));
  };
  // A spec that is past its limits is refused before anything is stored.
  specWith(new Map());
  return {
    origin,
    configs,
    specWith,
    writes: [write, mesh?.write, talosconfig, cniWrite].filter((it) => it !== undefined),
  };
}

/** False if another prepare wrote one of them first: its values are then the cluster's, and this plan is void. */
async function storeKeys(shelf: Shelf, writes: readonly PendingWrite[]): Promise<boolean> {
  for (const write of writes) if ((await shelf.write(write)) === undefined) return false;
  return true;
}

async function storeConfigs({ shelf, signal }: Context, configs: readonly NodeConfig[]): Promise<Map<string, number>> {
  const texts = new Map(
    configs.filter(({ inputs }) => !inputs.given?.version).map(({ inputs, text }) => [inputs.key, text]),
  );
  const versions = await mapBounded([...texts], STORE_CALLS_AT_ONCE, async ([key, text]) => {
    signal?.throwIfAborted();
    return [key, await shelf.putConfig(key, text)] as const;
  });
  return new Map(versions);
}

/** Safe to repeat, to interrupt, and to run twice at once. Expected failures are a ProblemError. */
export async function prepare({
  file,
  store,
  talosctl = 'talosctl',
  signal,
  ...request
}: PrepareRequest): Promise<Prepared> {
  const lockPath = request.lockPath ?? lockPathOf(file.path);
  const shelf = new Shelf(store, file.access);
  const generator = new ConfigGenerator(talosctl, signal);
  const context: Context = {
    file,
    lockPath,
    shelf,
    generator,
    signal,
    talos: request.talos ?? createTalos({ talosctl }),
    warnings: new Set(),
  };
  await checkTalosctl(context);
  const lock = await previousLock(context);
  const inputs = await readInputs(context);

  let secrets: BundleOrigin = 'stored';
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const planned = await plan(context, inputs, lock);
    signal?.throwIfAborted();
    const won = await storeKeys(shelf, planned.writes);
    if (secrets === 'stored' && shelf.changes.some(({ what }) => what === 'secrets')) secrets = planned.origin;
    if (!won) continue;
    const spec = planned.specWith(await storeConfigs(context, planned.configs));
    const lockChanged = !request.keepLock && (await writeSpecFile(lockPath, spec));
    const stored = shelf.changes.toSorted((a, b) => (a.key < b.key ? -1 : 1));
    return { spec, lockPath, lockChanged, stored, secrets, warnings: [...context.warnings] };
  }
  throw shelf.contended(SECRETS_KEY);
}
