import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { digestOf, digestOfValue, sha256 } from '../adapters/digest.js';
import { type ChartRequest, renderChart } from '../adapters/helm.js';
import { kubernetesDocuments, parseManifest } from '../adapters/kubernetes/manifest.js';
import { cniRecord, DRAFT_FOLDER } from '../adapters/store/catalog.js';
import { findPinned } from '../adapters/store/pinned.js';
import { documentsIn } from '../adapters/talos/yaml.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import type { FileCni } from '../cluster-file/schema.js';
import { MIB, readText } from '../cluster-file/text.js';
import { cnisOf, IF_MIGRATING, TWO_CNIS } from '../domain/config/cnis.js';
import { factsOf } from '../domain/config/facts.js';
import { settingsOf as configSettingsOf } from '../domain/config/config-settings.js';
import { manifestFactsOf } from '../domain/config/manifest.js';
import { isMap, listAt, textAt } from '../domain/config/tree.js';
import { decryptedValues, MASK, maskOf } from '../domain/diff/decrypted.js';
import { listOf, type Problem, ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import { NEW_CNI_KEYS, regenerated } from './chart-keys.js';
import type { Context } from './context.js';
import { decryptedFields } from './decrypted.js';
import type { Input } from './inputs.js';
import { cniDaemonSets, daemonSetName, installable } from './manifest.js';
import { keyName, type PendingWrite, readKey, textIn } from './keys.js';
import type { PatchReader } from './patch-reader.js';
import { configPinnedBy, type Past, specsOf } from './past.js';

const TALOS_DEFAULT = 'kube-system/kube-flannel';
const USUAL_NAME = /^(kube-(system|flannel(-ds)?|router)|cilium|calico-(node|system)|canal|antrea-agent)$/;
const MAX_MANIFEST_BYTES = 16 * MIB;
const MOST_EARLIER_INPUTS = 1000;

export interface CniInputs {
  manifest: string | undefined;
  values: Input[];
  /** The values that sops decrypted, of either. */
  decrypted: string[];
  /** The full path of a chart that is a folder or an archive. */
  localChart: string | undefined;
}

export interface CniPlan {
  cni: Spec['cni'];
  manifest?: string | undefined;
  write?: PendingWrite;
}

function settingsOf({ file }: Pick<Context, 'file'>): FileCni {
  return typeof file.content.cni === 'string' ? {} : file.content.cni;
}

function refusal(
  { file }: Context,
  field: string,
  message: string,
  type: Problem['type'] = 'InvalidConfig',
): ProblemError {
  return new ProblemError(file.problemAt({ path: ['cni', field], message }, type));
}

export async function readCniInputs(context: Pick<Context, 'file'>, patches: PatchReader): Promise<CniInputs> {
  const { reader } = patches;
  const { manifest, chart, repo, values, version } = settingsOf(context);
  const path = chart === undefined || repo !== undefined || chart.includes('://') ? undefined : reader.pathOf(chart);
  const localChart = path !== undefined && existsSync(path) ? path : undefined;
  if (path !== undefined && !localChart && version === undefined) {
    reader.refuse(['cni', 'chart'], 'is no folder or archive here. For a chart in a repository, add repo and version');
  }
  const read = await reader.text(['cni', 'manifest'], manifest, MAX_MANIFEST_BYTES);
  const all = await patches.chartValues(Array.isArray(values));
  const objects = read?.encrypted ? kubernetesDocuments(read.text) : [];
  const decrypted = [
    ...all.flatMap((it) => decryptedValues(it.documents, it.decrypted ?? [])),
    ...(read?.encrypted && typeof objects !== 'string'
      ? decryptedValues(objects, decryptedFields(objects, read.encrypted))
      : []),
  ];
  return { manifest: read?.text, values: all, decrypted, localChart };
}

/** Hidden files, a lock file and line ends do not count, so that each checkout of a chart has the same digest. */
export async function contentDigest(path: string): Promise<string> {
  const kind = await stat(path);
  if (kind.isFile()) return sha256((await readFile(path, 'latin1')).replaceAll('\r\n', '\n'));
  if (!kind.isDirectory()) throw new Error('A pipe or a device has no end.');
  const names = (await readdir(path)).filter((name) => !/^\.(?!helmignore$)|\.lock\.json$/.test(name)).toSorted();
  const digests: string[] = [];
  for (const name of names) digests.push(name, await contentDigest(join(path, name)));
  return sha256(JSON.stringify(digests));
}

async function chartName(chart: string, localChart: string | undefined): Promise<string> {
  const file = localChart ? await readText(join(localChart, 'Chart.yaml'), MIB) : undefined;
  const yaml = parseSecretYaml(file?.read ? file.text : '');
  const name = textAt(yaml.parsed ? yaml.documents[0] : undefined, 'name');
  return name ?? basename(chart).replace(/(-v?\d+\.\d+\.\d+.*)?\.tgz$|[:@].*/, '');
}

/** Of each spec that came before. */
function kubernetesVersionsOf(context: Context, past: Past): Promise<(string | undefined)[]> {
  const controlPlanes = specsOf(past).flatMap(({ nodes }) => nodes.find(({ role }) => role === 'controlplane') ?? []);
  return Promise.all(
    controlPlanes.map(async (node) => {
      return factsOf(documentsIn(await configPinnedBy(context, node))).kubernetesVersions['kube-apiserver'];
    }),
  );
}

async function holdNewKeys(context: Context, secrets: readonly string[], decrypted: readonly string[]): Promise<void> {
  const { file, store } = context;
  if (secrets.length === 0 || settingsOf(context).install === 'once') return;
  if (!(await cniRecord(store, file.access).read()).value) return;
  const names = listOf(secrets.map((name) => (quotes(name, decrypted) ? MASK : name)));
  if (file.content.acknowledge?.includes(NEW_CNI_KEYS)) {
    context.warnings.add(`The CNI chart has generated new keys for ${names}.`);
    return;
  }
  const message = `would replace the keys that it generated for the cluster, in ${names}. Nothing was changed`;
  const next = `Give those keys in cni.values, or to have new ones write "acknowledge: [${NEW_CNI_KEYS}]". Then start again.`;
  throw new ProblemError({ ...file.problemAt({ path: ['cni', 'chart'], message }, 'InvalidConfig'), next });
}

/** Charts generate keys, so one is rendered again only when something that goes into it has changed. */
async function chartFields(
  context: Context,
  inputs: CniInputs,
  kubernetesVersion: string | undefined,
  known: { manifests: readonly string[]; inputs: readonly string[]; past: Past },
): Promise<{ manifest: string; inputs: string; draftKey?: string }> {
  const { chart = '', repo, version, release, apiVersions, namespace = 'kube-system' } = settingsOf(context);
  const { localChart, values } = inputs;
  const request: ChartRequest = {
    chart: localChart ?? chart,
    repo,
    version,
    release: release ?? (await chartName(chart, localChart)),
    namespace,
    kubernetesVersion,
    apiVersions,
    values: values.map(({ text }) => text),
  };
  const content = await (localChart ? contentDigest(localChart) : Promise.resolve(chart)).catch(() => {
    throw refusal(context, 'chart', 'holds a file that cannot be read, a pipe or a device');
  });
  const digestAt = (kubernetes: string | undefined): string =>
    digestOfValue({
      ...request,
      kubernetesVersion: kubernetes,
      chart: content,
      values: values.map(({ text }) => kubernetesDocuments(text)),
    });
  const digest = digestAt(kubernetesVersion);
  const kept = known.manifests.find((manifest) => known.inputs.includes(pinOf(digest, manifest)));
  if (kept !== undefined) return { manifest: kept, inputs: pinOf(digest, kept) };
  const draftKey = `${DRAFT_FOLDER}/chart-${digest}`;
  const draft = await readKey(context, draftKey);
  const drafted = textIn(draft, 'manifest');
  if (drafted !== undefined && textIn(draft, 'inputs') === pinOf(digest, drafted))
    return { manifest: drafted, inputs: pinOf(digest, drafted) };
  const render = async (): Promise<string> => {
    const result = await renderChart(request, context.signal);
    if (result.rendered) return installable(result.manifest, namespace);
    throw refusal(context, 'chart', `cannot be rendered by helm: ${maskOf(inputs.decrypted)(result.reason)}`);
  };
  let manifest = await render();
  const [earlier] = known.manifests;
  if (earlier !== undefined) {
    const { secrets, withEarlierKeys } = regenerated(manifest, await render(), earlier);
    // Other values or another chart may ask for other keys, such as a certificate for another name.
    const versions = await kubernetesVersionsOf(context, known.past);
    const onlyKubernetes = versions.some((it) => known.inputs.includes(pinOf(digestAt(it), earlier)));
    if (onlyKubernetes && withEarlierKeys !== undefined) manifest = withEarlierKeys;
    else await holdNewKeys(context, secrets, inputs.decrypted);
  }
  return { manifest, inputs: pinOf(digest, manifest), draftKey };
}

/** Ties the inputs to their output, so that a manifest edited in the store is not pinned as the chart's. */
function pinOf(inputs: string, manifest: string): string {
  return sha256(`${inputs} ${digestOf(manifest)}`);
}

/** A chart builds names from its values, so one may be any part of a name. */
function quotes(name: string, decrypted: readonly string[]): boolean {
  return decrypted.some((value) => value.length > 2 && name.includes(value));
}

function keysIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(keysIn);
  return Object.entries(isMap(value) ? value : {}).flatMap(([key, inner]) => [key, ...keysIn(inner)]);
}

/** Whether a secret is in the name of an object, or in a key that an error of Kubernetes may name. */
export function hasSecretNames({ manifest }: CniPlan, { decrypted }: CniInputs): boolean {
  const objects = manifest === undefined || decrypted.length === 0 ? [] : parseManifest(manifest);
  if (typeof objects === 'string') return false;
  const keys = new Set(objects.flatMap(({ kind, body }) => (kind === 'CustomResourceDefinition' ? [] : keysIn(body))));
  return [...objects.map(({ name, namespace }) => `${namespace}/${name}`), ...keys].some((it) => quotes(it, decrypted));
}

function daemonSetOf(
  context: Context,
  field: string,
  manifest: string,
  decrypted: readonly string[],
): string | undefined {
  // The first boot reads it with the same parser, but only after the disks have been erased.
  const objects = parseManifest(manifest);
  if (typeof objects === 'string') throw refusal(context, field, `gives a manifest that ${maskOf(decrypted)(objects)}`);
  const { daemonSet } = settingsOf(context);
  const found = cniDaemonSets(objects);
  const names = listOf(found.map((name) => (quotes(name, decrypted) ? MASK : name)));
  if (
    daemonSet &&
    found.length > 0 &&
    !objects.some((it) => it.kind === 'DaemonSet' && daemonSetName(it) === daemonSet)
  )
    context.warnings.add(`The first boot waits for ${daemonSet}, but the CNI manifest has ${names}.`);
  if (daemonSet !== undefined) return daemonSet;
  if (found.length > 1) throw refusal(context, 'daemonSet', `is required, to pick one of: ${names}`, 'InvalidSpec');
  const secret = found[0]?.split('/').some((part) => !USUAL_NAME.test(part) && quotes(part, decrypted));
  if (secret)
    throw refusal(
      context,
      'daemonSet',
      "is required, since a secret is part of the DaemonSet's name, and the lock file shows that",
    );
  if (found.length === 0)
    context.warnings.add('The CNI manifest has no DaemonSet. If an operator makes one, name it in cni.daemonSet.');
  return found[0];
}

/** The rules only warn of a config that is unchanged, so a new manifest beside such a config is held here. */
async function holdSecondCni(
  { file, store }: Context,
  field: string,
  { manifest, stored }: { manifest: string; stored: string | undefined },
  controlPlane: readonly unknown[],
): Promise<void> {
  const [before, after] = [manifestFactsOf(stored ?? '').cni, manifestFactsOf(manifest).cni];
  if (file.content.acknowledge?.includes(TWO_CNIS) || (stored !== undefined && before === after)) return;
  const wasApplied = before && after && (await cniRecord(store, file.access).read()).value;
  const others = [...cnisOf(configSettingsOf(controlPlane)), ...(wasApplied ? [before] : [])];
  if (others.every((it) => it === after)) return;
  const message = `would be installed beside ${listOf(others)}, as a second CNI`;
  const problem = file.problemAt({ path: ['cni', field], message }, 'InvalidConfig');
  throw new ProblemError({ ...problem, next: `Keep one CNI. ${IF_MIGRATING}` });
}

/** `controlPlane` is the finished config of one control plane, which says whether Talos brings a CNI. */
export async function planCni(
  context: Context,
  inputs: CniInputs,
  controlPlane: readonly unknown[],
  past: Past,
): Promise<CniPlan> {
  const { chart, daemonSet, install, manifestDigest, manifestKey: key = 'cni' } = settingsOf(context);
  const flannel = configSettingsOf(controlPlane).flannel.value;
  if (inputs.manifest === undefined && !chart && !manifestDigest)
    return { cni: { daemonSet: daemonSet ?? (flannel ? TALOS_DEFAULT : undefined) } };

  const over = await readKey(context, key);
  const stored = { manifest: textIn(over, 'manifest'), inputs: textIn(over, 'inputs') };
  const pinned = (field: string, manifest: string): Spec['cni'] => ({
    daemonSet: daemonSetOf(context, field, manifest, inputs.decrypted),
    manifestKey: key,
    manifestDigest: digestOf(manifest),
    install,
  });
  const withDigest = async (digest: string | undefined): Promise<string | undefined> =>
    digest && findPinned(context.store, context.file.access, { key, version: undefined, digest });
  if (manifestDigest) {
    const manifest = await withDigest(manifestDigest);
    if (manifest !== undefined) return { cni: pinned('manifestDigest', manifest), manifest };
    throw refusal(
      context,
      'manifestDigest',
      `is not the digest of a manifest at ${keyName(context, key)}`,
      'ConfigDigestMismatch',
    );
  }
  // A branch may have stored its own rendering since, so the key remembers the inputs of those before it.
  const earlier = await Promise.all(specsOf(past).map((spec) => withDigest(spec.cni.manifestDigest)));
  const known = {
    manifests: [...earlier, stored.manifest].filter((it) => it !== undefined),
    inputs: [stored.inputs ?? [], over.state === 'present' ? listAt(over.value, 'earlierInputs') : []]
      .flat()
      .map(String),
    past,
  };
  const kubernetesVersion = factsOf(controlPlane).kubernetesVersions['kube-apiserver'];
  const { draftKey, ...fields }: { manifest: string; inputs?: string; draftKey?: string } =
    inputs.manifest !== undefined
      ? { manifest: inputs.manifest }
      : await chartFields(context, inputs, kubernetesVersion, known);
  const cni = pinned(chart ? 'chart' : 'manifest', fields.manifest);
  await holdSecondCni(context, chart ? 'chart' : 'manifest', { ...fields, stored: known.manifests[0] }, controlPlane);
  const unchanged = digestOf(stored.manifest ?? '') === cni.manifestDigest && fields.inputs === stored.inputs;
  const earlierInputs = known.inputs.filter((it) => it !== fields.inputs).slice(0, MOST_EARLIER_INPUTS);
  const reserve = draftKey === undefined ? undefined : { key: draftKey, fields };
  const write: PendingWrite = {
    what: 'cni',
    key,
    fields: { ...fields, ...(earlierInputs.length > 0 && { earlierInputs }) },
    over: over.version,
    reserve,
  };
  return { cni, manifest: fields.manifest, ...(!unchanged && { write }) };
}
