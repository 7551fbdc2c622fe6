// Writes a cluster.yaml that points at another tool's rendered configs and secrets. It calls no machine.
import { errorsInClusterFile } from '../cluster-file/read.js';
import { listOf, ProblemError, throwIfAny } from '../domain/problems.js';
import { createFile, oneLine, refuseExisting } from '../init/new-file.js';
import { refusal } from './files.js';
import type { SourceKind, SourceOptions } from './inventory.js';
import { type ImportedNode, type Resolved, resolveInventory } from './resolve.js';
import { nameOf, readSource } from './source.js';
import { clusterText, type Draft } from './template.js';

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

/** Each message names its field, without the place in a file that the user has not seen. */
function objectionsTo(draft: Draft): string[] {
  return errorsInClusterFile(clusterText(draft), draft.path).map((message) =>
    message.slice(draft.path.length).replace(/^:\d+:\d+: /, ''),
  );
}

/**
 * Adds each optional field that cluster.yaml takes and that is no secret, and notes the others. `vip` and `nameservers`
 * are not among them: they would add to the user's own patches once firstboot renders a node.
 */
function withExtras(bare: Draft, { shared }: Resolved, notes: string[]): Draft {
  const { endpoint, talosVersion, kubernetesVersion, hidden } = bare.inventory;
  let draft = bare;
  for (const [field, value] of Object.entries({ endpoint, talosVersion, kubernetesVersion, ...shared })) {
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

export function revealed(
  isHidden: (text: string) => boolean,
  {
    cluster,
    nodes,
    endpoint,
  }: { cluster: string; nodes: readonly { name: string; address: string }[]; endpoint?: string | undefined },
): string[] {
  const shown = {
    'cluster name': [cluster],
    'node names': nodes.map((it) => it.name),
    addresses: nodes.map((it) => it.address),
    endpoint: endpoint ? [endpoint] : [],
  };
  const fields = Object.entries(shown).filter(([, values]) => values.some(isHidden));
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
  if (read.kind === 'talm' && !request.rendered)
    throw new ProblemError(refusal("talm's node files are no whole configs.", 'Import again with: --convert'));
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
  const notes = [
    ...inventory.notes,
    ...(inventory.unapplied ?? []),
    ...resolved.notes,
    ...revealed((text) => inventory.hidden.some((secret) => text.includes(secret)), bare),
  ];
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
    toDo: [
      ...inventory.toDo,
      ...(inventory.lacksSecrets ? [inventory.lacksSecrets] : []),
      ...resolved.toDo,
      ...(missing ? [render] : []),
    ],
  };
}
