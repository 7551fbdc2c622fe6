// Writes a cluster.yaml that points at another tool's rendered configs and secrets. It calls no machine.
import { basename, dirname } from 'node:path';
import { errorsInClusterFile } from '../cluster-file/read.js';
import { factsOf } from '../domain/config/facts.js';
import { listAt } from '../domain/config/tree.js';
import { listOf, ProblemError, throwIfAny } from '../domain/problems.js';
import { clusterNameSchema } from '../domain/spec/fields.js';
import { createFile, oneLine, refuseExisting } from '../init/new-file.js';
import { documentsAt, inventoriesIn, isFile, isFolder, readInventory, refusal } from './files.js';
import type { Inventory, SourceKind, SourceOptions } from './inventory.js';
import { type ImportedNode, type Resolved, resolveInventory } from './resolve.js';
import { readTalhelper } from './talhelper.js';
import { readTalosctl } from './talosctl.js';
import { clusterText, type Draft } from './template.js';
import { readTopf } from './topf.js';

export interface ImportRequest extends SourceOptions {
  /** A talconfig.yaml, a topf.yaml, or a folder. */
  source: string;
  /** The cluster.yaml to write. */
  path: string;
  cluster?: string | undefined;
  /** `NAME=IP`, for a node that is listed under a DNS name. */
  addresses?: readonly string[] | undefined;
}

export interface Imported {
  path: string;
  from: SourceKind;
  source: string;
  cluster: string;
  nodes: Pick<ImportedNode, 'name' | 'role' | 'address' | 'config'>[];
  secrets: string | undefined;
  /** What was not carried over, or deserves a look. */
  notes: string[];
  /** What must be done before the file can be used. */
  toDo: string[];
}

const WHAT_TO_NAME = 'Name a talconfig.yaml, a topf.yaml, or the folder of talosctl gen config.';

function refuseOptions(kind: SourceKind, options: SourceOptions): void {
  const misplaced: [flag: string, given: unknown, kinds: SourceKind[]][] = [
    ['--controlplane', options.controlPlanes?.length, ['talosctl']],
    ['--worker', options.workers?.length, ['talosctl']],
    ['--env-file', options.envFiles?.length, ['talhelper']],
    ['--rendered', options.rendered, ['talhelper', 'topf']],
  ];
  const absent = options.secrets !== undefined && !isFile(options.secrets);
  throwIfAny([
    ...misplaced
      .filter(([, given, kinds]) => given && !kinds.includes(kind))
      .map(([flag, , kinds]) =>
        refusal(`${flag} is for the files of ${kinds.join(' or ')}, and these are ${kind}'s.`, 'Leave it out.'),
      ),
    ...(absent ? [refusal('--secrets names no file.', 'Check the path.')] : []),
  ]);
}

async function readSource(source: string, options: SourceOptions): Promise<Inventory> {
  if (isFolder(source)) {
    const [only, second] = inventoriesIn(source);
    if (second) throw new ProblemError(refusal(`Both ${only} and ${second} exist.`, 'Name the one that is in use.'));
    if (only) return readSource(only, options);
    refuseOptions('talosctl', options);
    return readTalosctl(source, options);
  }
  const documents = /^(talconfig|topf)\./.test(basename(source)) ? '' : await documentsAt(source);
  if (typeof documents !== 'string' && factsOf(documents).machineCa) {
    refuseOptions('talosctl', options);
    return readTalosctl(dirname(source), options);
  }
  const file = await readInventory(source);
  const has = (key: string): boolean =>
    [file.content, ...listAt(file.content, 'nodes')].some((it) => Object.hasOwn(Object(it), key));
  const kind =
    has('clusterEndpoint') || has('host')
      ? 'topf'
      : has('ipAddress') || has('hostname') || has('clusterName')
        ? 'talhelper'
        : undefined;
  if (!kind) throw new ProblemError(refusal(`${source} is not a file of talhelper or topf.`, WHAT_TO_NAME));
  refuseOptions(kind, options);
  return kind === 'topf' ? readTopf(file, options) : readTalhelper(file, options);
}

/** Talos takes any text as a cluster's name, where firstboot's goes into ids and store paths. */
function nameOf(inventory: Inventory, given: string | undefined): string {
  const plain = inventory.cluster
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .replace(/[^\w.-]+/g, '-')
    .replace(/^[._-]+|-+$/g, '');
  const name = clusterNameSchema.safeParse(given ?? plain.slice(0, 63));
  if (name.success) return name.data;
  throw new ProblemError(
    refusal(`The cluster's name ${name.error.issues[0]?.message}.`, 'Give one with: --cluster NAME'),
  );
}

/** Each message names its field, without the place in a file that the user has not seen. */
function objectionsTo(draft: Draft): string[] {
  return errorsInClusterFile(clusterText(draft), draft.path).map((message) =>
    message.slice(draft.path.length).replace(/^:\d+:\d+: /, ''),
  );
}

/** Adds each optional field that cluster.yaml takes and that is no secret, and notes the others. */
function withExtras(bare: Draft, { vip, shared }: Resolved, notes: string[]): Draft {
  const { endpoint, talosVersion, kubernetesVersion, hidden } = bare.inventory;
  let draft = bare;
  for (const [field, value] of Object.entries({ endpoint, vip, talosVersion, kubernetesVersion, ...shared })) {
    if (value === undefined) continue;
    const tried: Draft = { ...draft, extras: [...draft.extras, [field, value]] };
    const [objection] = hidden.some((secret) => String(value).includes(secret))
      ? ['it is kept encrypted.']
      : objectionsTo(tried);
    if (objection === undefined) draft = tried;
    else notes.push(`${field} was left out, which changes no config: ${objection}`);
  }
  return draft;
}

function revealed({ inventory: { hidden }, cluster, nodes }: Draft): string[] {
  const shown = {
    'cluster name': [cluster],
    'node names': nodes.map((it) => it.name),
    addresses: nodes.map((it) => it.address),
  };
  const fields = Object.entries(shown).filter(([, values]) =>
    values.some((value) => hidden.some((secret) => value.includes(secret))),
  );
  if (fields.length === 0) return [];
  return [
    `cluster.yaml needs these in clear, and you keep them encrypted: ${fields.map(([name]) => name).join(', ')}. ` +
      'Mind that before you commit it.',
  ];
}

export async function importCluster(request: ImportRequest): Promise<Imported> {
  const { path } = request;
  await refuseExisting(path);
  const read = await readSource(request.source, request);
  const inventory = { ...read, hidden: read.hidden.filter((value) => value !== '') };
  const cluster = nameOf(inventory, request.cluster);
  const resolved = await resolveInventory(inventory, request.addresses ?? []);
  const isHidden = (mac: string): boolean =>
    inventory.hidden.some((secret) => secret.toLowerCase().replaceAll('-', ':').includes(mac));
  const nodes = resolved.nodes.map((node) => (node.mac && isHidden(node.mac) ? { ...node, mac: undefined } : node));

  const bare: Draft = { path, inventory, cluster, extras: [], secrets: resolved.secrets, nodes, remarks: [] };
  throwIfAny(
    objectionsTo(bare).map((it) =>
      refusal(`${inventory.source} gives no valid cluster: ${it}`, 'Correct it there, and import again.'),
    ),
  );
  const notes = [...inventory.notes, ...resolved.notes, ...revealed(bare)];
  if (request.cluster === undefined && cluster !== inventory.cluster)
    notes.push(`firstboot calls the cluster ${cluster}. Its name in Talos stays as it is.`);
  if (nodes.some((node, index) => node.mac !== resolved.nodes[index]?.mac))
    notes.push('MAC addresses that are kept encrypted were left out of identity.');
  const draft = withExtras(bare, resolved, notes);
  await createFile(path, clusterText({ ...draft, remarks: notes }));

  const missing = listOf(
    resolved.missing.map((file) => oneLine(file)),
    3,
  );
  const render =
    `Not rendered yet: ${missing}. If they are elsewhere, import with --rendered FOLDER. ` +
    `Otherwise run: ${inventory.renderCommand}`;
  return {
    path,
    from: inventory.kind,
    source: inventory.source,
    cluster,
    nodes: nodes.map(({ name, role, address, config }) => ({ name, role, address, config })),
    secrets: resolved.secrets,
    notes,
    toDo: [...inventory.toDo, ...resolved.toDo, ...(missing ? [render] : [])],
  };
}
