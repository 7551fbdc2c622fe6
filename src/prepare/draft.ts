// What a cluster.yaml comes to: its spec, and the writes that would make it the cluster's. Nothing here writes.
import { digestOf, sha256 } from '../adapters/digest.js';
import { mapBounded } from '../adapters/each.js';
import { findPinned, pinsOf } from '../adapters/store/pinned.js';
import { readPassed, specDigest, type Validated } from '../adapters/store/prepared.js';
import type { SecretStore } from '../adapters/store/secret-store.js';
import { ConfigGenerator } from '../adapters/talos/generate.js';
import { createTalos } from '../adapters/talos/talos.js';
import { INSTALL_TALOSCTL } from '../adapters/talos/talosctl.js';
import { lockPathOf, readSpecFile } from '../cluster-file/lock.js';
import type { ClusterFile } from '../cluster-file/read.js';
import { isRendered } from '../cluster-file/schema.js';
import { specInputOf } from '../cluster-file/to-spec.js';
import { compareVersions, parseVersion } from '../domain/config/versions.js';
import { ProblemError, throwIfAny } from '../domain/problems.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { type BundleOrigin, planBundle } from './bundle.js';
import { type CniInputs, type CniPlan, hasSecretNames, planCni, readCniInputs } from './cni.js';
import { checkRules, warnOfOutsideEndpoint } from './config-rules.js';
import type { Context } from './context.js';
import { tellOfNewImages } from './factory.js';
import { decryptedIn, InputReader, type NodeInputs } from './inputs.js';
import { type PendingWrite, readKey, STORE_CALLS_AT_ONCE, textIn } from './keys.js';
import { planMesh } from './mesh.js';
import { readNodeInputs } from './node-inputs.js';
import { PatchReader } from './patch-reader.js';
import { readPast } from './past.js';
import { secretsInPublicFields } from './public-fields.js';
import { type NodeConfig, renderConfigs, type RenderSources } from './render.js';
import { planTalosconfig } from './talosconfig.js';

export interface PrepareRequest {
  file: ClusterFile;
  store: SecretStore;
  /** Default: cluster.lock.json beside the file. */
  lockPath?: string | undefined;
  /** The node that gets a new mesh key, unless its rotation is unfinished. */
  rotate?: string | undefined;
  /** A name on PATH, or a path. */
  talosctl?: string | undefined;
  /** What validates configs and tells its version. Default: that talosctl. */
  talos?: Context['talos'] | undefined;
  signal?: AbortSignal | undefined;
}

export interface Draft {
  context: Context;
  /** It names the versions that the writes will make. */
  spec: Spec;
  /** The lock file's spec, and whether that is this one. */
  lock: Spec | undefined;
  lockCurrent: boolean;
  writes: PendingWrite[];
  /** Where the secrets bundle came from. */
  secrets: BundleOrigin;
  validated: Validated;
}

export function contextOf({ file, store, talosctl = 'talosctl', signal, ...request }: PrepareRequest): Context {
  return {
    file,
    store,
    signal,
    lockPath: request.lockPath ?? lockPathOf(file.path),
    generator: new ConfigGenerator(talosctl, signal),
    talos: request.talos ?? createTalos({ talosctl }),
    warnings: new Set(),
  };
}

/** Returns its version. talosctl renders for that, without a word, when it is asked for a newer one. */
export async function checkTalosctl({ file, talos }: Context): Promise<string | undefined> {
  const { talosVersion } = file.content;
  if (!file.content.nodes.some(isRendered)) return talos.checkTool().catch(() => undefined);
  const client = await talos.checkTool();
  const [have, want] = [parseVersion(client), parseVersion(talosVersion)];
  if (!have || !want || compareVersions([have[0], have[1], want[2]], want) >= 0) return client;
  const message = `talosctl is ${client}, and cannot render for Talos ${talosVersion}. Nothing was changed.`;
  throw new ProblemError({ type: 'ToolMissing', message, next: INSTALL_TALOSCTL.replace("the service's ", '') });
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

/** The version of each key that holds its config. The lock file's stays while it can be read, whatever came after it. */
async function planConfigs(
  context: Context,
  configs: readonly NodeConfig[],
  lock: Spec | undefined,
): Promise<Map<string, { version: number; write?: PendingWrite }>> {
  const locked = new Map((lock ? pinsOf(lock) : []).map((pin) => [`${pin.digest} ${pin.key}`, pin]));
  const byKey = new Map(configs.filter(({ inputs }) => !inputs.given?.version).map((it) => [it.inputs.key, it]));
  const planned = await mapBounded([...byKey], STORE_CALLS_AT_ONCE, async ([key, { inputs, text, digest }]) => {
    const latest = await readKey(context, key);
    const pin = locked.get(`${digest} ${key}`);
    if (pin?.version && pin.version < latest.version && (await findPinned(context.store, context.file.access, pin)))
      return [key, { version: pin.version }] as const;
    // A store that the keys were imported into counts their versions anew.
    if (digestOf(textIn(latest, 'config') ?? '') === digest) {
      const kept =
        pin?.version && (await findPinned(context.store, context.file.access, pin)) ? pin.version : undefined;
      return [key, { version: kept ?? latest.version }] as const;
    }
    const fields = { config: text, ...(inputs.given && { origin: 'imported' }) };
    const write: PendingWrite = { what: 'config', key, fields, over: latest.version };
    return [key, { version: latest.version + 1, write }] as const;
  });
  return new Map(planned);
}

/** Each node's config and the CNI, once they have passed every rule. Without `cni`, its manifest is left out. */
export async function renderChecked(
  context: Context,
  inputs: { nodes: readonly NodeInputs[]; cni: CniInputs | undefined },
  sources: RenderSources,
): Promise<{ configs: NodeConfig[]; cni: CniPlan }> {
  const { bundle, past } = sources;
  const { lock } = past;
  throwIfAny(secretsInPublicFields(context.file, inputs.nodes));
  const { configs, problems } = await renderConfigs(context, inputs.nodes, sources);
  if (problems.length > 0) throwIfAny([...(await checkRules(context, configs, { bundle, lock })), ...problems]);
  const controlPlane = configs.find((config) => config.inputs.node.role === 'controlplane');
  const cni: CniPlan = inputs.cni
    ? await planCni(context, inputs.cni, controlPlane?.documents ?? [], past)
    : { cni: {} };
  throwIfAny(await checkRules(context, configs, { bundle, lock, manifest: cni.manifest }));
  return { configs, cni };
}

/** Renders and checks everything. Expected failures are a ProblemError. */
export async function draftOf(request: PrepareRequest): Promise<Draft> {
  const context = contextOf(request);
  const { file, signal } = context;
  const talosctl = await checkTalosctl(context);
  const lock = await previousLock(context);
  const passed = lock && talosctl ? await readPassed(context.store, lock, talosctl) : undefined;
  const reader = new InputReader(file, signal);
  const patches = await PatchReader.open(context, reader);
  const inputs = {
    secrets: await reader.file(['secrets'], file.content.secrets),
    talosconfig: await reader.file(['talosconfig'], file.content.talosconfig),
    nodes: await readNodeInputs(context, patches),
    cni: await readCniInputs(context, patches),
  };
  throwIfAny(reader.problems);

  const { bundle, origin, write } = await planBundle(context, inputs.secrets, inputs.nodes);
  if (origin === 'generated') warnOfOutsideEndpoint(context);
  const past = await readPast(context, lock);
  const mesh = await planMesh(context, past, request.rotate);
  const { configs, cni: cniPlan } = await renderChecked(context, inputs, { bundle, mesh, past, passed });
  await tellOfNewImages(context, configs, past);
  const decrypted = { fields: decryptedIn(inputs.nodes), cniNames: hasSecretNames(cniPlan, inputs.cni) };
  const talosconfig = await planTalosconfig(context, inputs.talosconfig, bundle, past.applied);
  const keys = await planConfigs(context, configs, lock);

  const byNode = new Map(configs.map((config) => [config.inputs.node, config]));
  const input = specInputOf(file.content, {
    cni: cniPlan.cni,
    node(node) {
      const config = byNode.get(node);
      const configVersion = config?.inputs.given?.version ?? keys.get(config?.inputs.key ?? '')?.version;
      return { configDigest: config?.digest ?? '', configVersion, mesh: mesh?.nodeOf(node.name) };
    },
  });
  // The second pass puts the defaults of the first in the schema's order, so a lock file reads back as itself.
  const spec = parseSpec(parseSpec(input));
  const writes = [write, mesh?.write, talosconfig, cniPlan.write, ...[...keys.values()].map((it) => it.write)];
  return {
    context,
    spec,
    lock,
    lockCurrent: lock !== undefined && specDigest(lock) === specDigest(spec),
    writes: writes.filter((it) => it !== undefined),
    secrets: origin,
    validated: talosctl
      ? { talosctl, configs: configs.map(({ text, mode }) => ({ sha256: sha256(text), mode })), decrypted }
      : undefined,
  };
}
