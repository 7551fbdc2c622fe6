// A talm project. Each file in nodes/ is what its templates gave for a machine, and its first line says which.
import { readdir } from 'node:fs/promises';
import { basename, join, parse } from 'node:path';
import { factsOf } from '../domain/config/facts.js';
import { listAt, textAt } from '../domain/config/tree.js';
import { ProblemError } from '../domain/problems.js';
import { documentsAt, isFile, rawText, refusal } from './files.js';
import type { Inventory, InventoryNode, SourceOptions } from './inventory.js';
import { configLinks } from './links.js';

export function isTalmProject(folder: string): boolean {
  return ['Chart.yaml', 'values.yaml'].every((name) => isFile(join(folder, name)));
}

async function documentsOf(path: string): Promise<unknown[]> {
  const documents = await documentsAt(path);
  if (typeof documents === 'string') throw new ProblemError(refusal(documents, 'Correct it, and import again.'));
  return documents;
}

export async function readTalm(folder: string, options: SourceOptions): Promise<Inventory> {
  const [chart] = await documentsOf(join(folder, 'Chart.yaml'));
  const names = await readdir(join(folder, 'nodes'), { recursive: true }).catch(() => []);
  const nodes: InventoryNode[] = [];
  let first = factsOf([]);
  for (const name of names
    .filter((it) => /\.ya?ml$/.test(it))
    .toSorted((a, b) => a.localeCompare(b, 'en', { numeric: true }))) {
    const file = join(folder, 'nodes', name);
    const modeline = /^#\s*talm:(.*)$/m.exec(await rawText(file))?.[1];
    const addresses = /\bnodes\s*=\s*\[([^\]]*)\]/.exec(modeline ?? '')?.[1]?.match(/[^\s",]+/g) ?? [];
    if (addresses.length === 0) continue;
    const documents = await documentsOf(file);
    const facts = factsOf(documents);
    const isControlPlane = facts.type ? facts.type !== 'worker' : /controlplane/.test(modeline ?? '');
    if (nodes.length === 0) first = facts;
    for (const [index, address] of addresses.entries()) {
      nodes.push({
        name: addresses.length === 1 ? (facts.hostname ?? parse(name).name) : `${parse(name).name}-${index + 1}`,
        role: isControlPlane ? 'controlplane' : 'worker',
        address,
        config: options.rendered ? join(options.rendered, basename(name)) : file,
        nodeFile: file,
        links: configLinks(documents),
      });
    }
  }
  if (nodes.length === 0) {
    const message = `No file in ${join(folder, 'nodes')} has a "# talm: nodes=[...]" line.`;
    throw new ProblemError(refusal(message, "Write each node's file with: talm template"));
  }
  const bundle = join(folder, textAt(chart, 'templateOptions.withSecrets') ?? 'secrets.yaml');
  const secrets = options.secrets ?? [bundle].find(isFile);
  if (!secrets) throw new ProblemError(refusal(`${bundle} does not exist.`, 'Run: talm init --decrypt'));
  const valueFiles = listAt(chart, 'templateOptions.valueFiles').map(String);
  return {
    kind: 'talm',
    source: folder,
    cluster: first.clusterName ?? textAt(chart, 'name') ?? basename(folder),
    endpoint: first.endpoint,
    talosVersion: textAt(chart, 'templateOptions.talosVersion'),
    kubernetesVersion: textAt(chart, 'templateOptions.kubernetesVersion'),
    nodes,
    secrets,
    talosconfig: undefined,
    hidden: [],
    omitsSecrets: valueFiles.some((name) => name.endsWith('.encrypted.yaml')),
    notes: ["talm's templates ask the machines, so the patches hold what they gave for each node."],
    toDo: [],
  };
}
