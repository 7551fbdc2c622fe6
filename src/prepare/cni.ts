import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { digestOf, digestOfValue, sha256 } from '../adapters/digest.js';
import { type ChartRequest, renderChart } from '../adapters/helm.js';
import { kubernetesDocuments, parseManifest } from '../adapters/kubernetes/manifest.js';
import { cniRecord, DRAFT_FOLDER } from '../adapters/store/catalog.js';
import { parseSecretYaml } from '../adapters/yaml.js';
import type { FileCni } from '../cluster-file/schema.js';
import { MIB, readText } from '../cluster-file/text.js';
import { cnisOf, IF_MIGRATING, TWO_CNIS } from '../domain/config/cnis.js';
import { factsOf } from '../domain/config/facts.js';
import { settingsOf as configSettingsOf } from '../domain/config/config-settings.js';
import { manifestFactsOf } from '../domain/config/manifest.js';
import { textAt } from '../domain/config/tree.js';
import { listOf, type Problem, ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import type { Context } from './context.js';
import type { Input, InputReader } from './inputs.js';
import { cniDaemonSets, daemonSetName, installable } from './manifest.js';
import { keyName, type PendingWrite, readKey, textIn } from './keys.js';

const TALOS_DEFAULT = 'kube-system/kube-flannel';
const MAX_MANIFEST_BYTES = 16 * MIB;

export interface CniInputs {
  manifest: string | undefined;
  values: Input[];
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

export async function readCniInputs(context: Context, reader: InputReader): Promise<CniInputs> {
  const { manifest, chart, repo, values, version } = settingsOf(context);
  const path = chart === undefined || repo !== undefined || chart.includes('://') ? undefined : reader.pathOf(chart);
  const localChart = path !== undefined && existsSync(path) ? path : undefined;
  if (path !== undefined && !localChart && version === undefined) {
    reader.refuse(['cni', 'chart'], 'is no folder or archive here. For a chart in a repository, add repo and version');
  }
  const single =
    values === undefined || Array.isArray(values) ? undefined : await reader.entry(['cni', 'values'], values);
  return {
    manifest: await reader.text(['cni', 'manifest'], manifest, MAX_MANIFEST_BYTES),
    values: Array.isArray(values) ? await reader.list(['cni', 'values'], values) : single ? [single] : [],
    localChart,
  };
}

/** Hidden files, a lock file and line ends do not count, so that each checkout of a chart has the same digest. */
async function contentDigest(path: string): Promise<string> {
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

/** Charts generate keys, so one is rendered again only when something that goes into it has changed. */
async function chartFields(
  context: Context,
  inputs: CniInputs,
  kubernetesVersion: string | undefined,
  stored: { manifest: string | undefined; inputs: string | undefined },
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
  const digest = digestOfValue({
    ...request,
    chart: content,
    values: values.map(({ text }) => kubernetesDocuments(text)),
  });
  if (stored.manifest !== undefined && stored.inputs === pinOf(digest, stored.manifest)) {
    return { manifest: stored.manifest, inputs: stored.inputs };
  }
  const draftKey = `${DRAFT_FOLDER}/chart-${digest}`;
  const draft = await readKey(context, draftKey);
  const drafted = textIn(draft, 'manifest');
  if (drafted !== undefined && textIn(draft, 'inputs') === pinOf(digest, drafted))
    return { manifest: drafted, inputs: pinOf(digest, drafted) };
  const result = await renderChart(request, context.signal);
  if (!result.rendered) throw refusal(context, 'chart', `cannot be rendered by helm: ${result.reason}`);
  if (stored.manifest !== undefined)
    context.warnings.add('The CNI chart was rendered again, so any keys that it generates are new.');
  const manifest = installable(result.manifest, namespace);
  return { manifest, inputs: pinOf(digest, manifest), draftKey };
}

/** Ties the inputs to their output, so that a manifest edited in the store is not pinned as the chart's. */
function pinOf(inputs: string, manifest: string): string {
  return sha256(`${inputs} ${digestOf(manifest)}`);
}

function daemonSetOf(context: Context, field: string, manifest: string): string | undefined {
  // The first boot reads it with the same parser, but only after the disks have been erased.
  const objects = parseManifest(manifest);
  if (typeof objects === 'string') throw refusal(context, field, `gives a manifest that ${objects}`);
  const { daemonSet } = settingsOf(context);
  const found = cniDaemonSets(objects);
  if (
    daemonSet &&
    found.length > 0 &&
    !objects.some((it) => it.kind === 'DaemonSet' && daemonSetName(it) === daemonSet)
  )
    context.warnings.add(`The first boot waits for ${daemonSet}, but the CNI manifest has ${listOf(found)}.`);
  if (daemonSet !== undefined) return daemonSet;
  if (found.length > 1)
    throw refusal(context, 'daemonSet', `is required, to pick one of: ${listOf(found)}`, 'InvalidSpec');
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
export async function planCni(context: Context, inputs: CniInputs, controlPlane: readonly unknown[]): Promise<CniPlan> {
  const { chart, daemonSet, install, manifestDigest, manifestKey: key = 'cni' } = settingsOf(context);
  const flannel = configSettingsOf(controlPlane).flannel.value;
  if (inputs.manifest === undefined && !chart && !manifestDigest)
    return { cni: { daemonSet: daemonSet ?? (flannel ? TALOS_DEFAULT : undefined) } };

  const over = await readKey(context, key);
  const stored = { manifest: textIn(over, 'manifest'), inputs: textIn(over, 'inputs') };
  const pinned = (field: string, manifest: string): Spec['cni'] => ({
    daemonSet: daemonSetOf(context, field, manifest),
    manifestKey: key,
    manifestDigest: digestOf(manifest),
    install,
  });
  const isStored = (digest: string): boolean => stored.manifest !== undefined && digestOf(stored.manifest) === digest;
  if (manifestDigest) {
    if (isStored(manifestDigest))
      return { cni: pinned('manifestDigest', stored.manifest ?? ''), manifest: stored.manifest };
    throw refusal(
      context,
      'manifestDigest',
      `is not the digest of a manifest at ${keyName(context, key)}`,
      'ConfigDigestMismatch',
    );
  }
  const kubernetesVersion = factsOf(controlPlane).kubernetesVersions['kube-apiserver'];
  const { draftKey, ...fields }: { manifest: string; inputs?: string; draftKey?: string } =
    inputs.manifest !== undefined
      ? { manifest: inputs.manifest }
      : await chartFields(context, inputs, kubernetesVersion, stored);
  const cni = pinned(chart ? 'chart' : 'manifest', fields.manifest);
  await holdSecondCni(context, chart ? 'chart' : 'manifest', { ...fields, stored: stored.manifest }, controlPlane);
  const unchanged = isStored(digestOf(fields.manifest)) && fields.inputs === stored.inputs;
  const reserve = draftKey === undefined ? undefined : { key: draftKey, fields };
  const write: PendingWrite = { what: 'cni', key, fields, over: over.version, reserve };
  return { cni, manifest: fields.manifest, ...(!unchanged && { write }) };
}
