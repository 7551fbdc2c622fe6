import { readdir } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative } from 'node:path';
import { at, listAt, textAt } from '../domain/config/tree.js';
import { installerName } from '../domain/platform.js';
import { listOf, type Problem, throwIfAny } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { Role } from '../domain/spec/fields.js';
import { oneLine } from '../init/new-file.js';
import { type InventoryFile, isFile, refusal, unknownKeys } from './files.js';
import type { ImageFacts, Inventory, InventoryNode, SourceOptions } from './inventory.js';

const IMAGE_KEYS = ['talosVersion', 'schematicId', 'factory', 'platform', 'secureboot', 'data'];
const NODE_KEYS = [...IMAGE_KEYS, 'host', 'ip', 'role'];
const CLUSTER_KEYS = IMAGE_KEYS.concat(
  ['clusterName', 'clusterEndpoint', 'kubernetesVersion', 'nodes'],
  ['patchesDir', 'secretsPath', 'secretsProvider', 'nodesProvider'],
);
const ROLES = new Map<string, Role>([
  ['controlplane', 'controlplane'],
  ['worker', 'worker'],
]);

/** topf has vals resolve such a value, which firstboot does not run. */
const isReference = (text: string | undefined): boolean => /\b(secret)?ref\+\w+:/.test(text ?? '');

function renderCommand(path: string, rendered: string | undefined): string {
  const folder = dirname(path);
  return [
    ...(relative('.', folder) === '' ? [] : ['cd', shellWord(folder), '&&']),
    'topf',
    ...(basename(path) === 'topf.yaml' ? [] : ['--topfconfig', shellWord(basename(path))]),
    'render',
    ...(rendered ? ['--output', shellWord(relative(folder, rendered) || '.')] : []),
  ].join(' ');
}

/** A schematic that is a file has an id only once topf has rendered. */
function imageOf(content: unknown, node: unknown): ImageFacts {
  const [platform, factory = 'factory.talos.dev', id = ''] = ['platform', 'factory', 'schematicId'].map(
    (key) => textAt(node, key) ?? textAt(content, key),
  );
  const secureBoot = [node, content].some((it) => String(at(it, 'secureboot')) === 'true');
  const known = /^[0-9a-f]{64}$/.test(id) && !isReference(factory) && !isReference(platform);
  return {
    platform,
    secureBoot,
    installImage: known ? `${factory}/${installerName(platform ?? 'metal', secureBoot)}/${id}` : undefined,
  };
}

function secretsOf({ path, content }: InventoryFile): string | undefined {
  const written = textAt(content, 'secretsPath');
  if (content['secretsProvider'] !== undefined) return undefined;
  const names = written === undefined ? ['secrets.yaml', 'secrets.sops.yaml'] : [written];
  return names.map((name) => (isAbsolute(name) ? name : join(dirname(path), name))).find(isFile);
}

async function providedNodes(rendered: string, nodes: readonly InventoryNode[]): Promise<string> {
  const listed = new Set(nodes.map(({ config }) => basename(config)));
  const others = (await readdir(rendered).catch(() => [])).filter(
    (name) => name.endsWith('.yaml') && !listed.has(name),
  );
  const hint =
    others.length > 0 ? ` Their configs may be ${listOf(others.map((name) => oneLine(name)))} in ${rendered}.` : '';
  return `nodesProvider is a program, and import runs none. Add its nodes to the file.${hint}`;
}

export async function readTopf(file: InventoryFile, options: SourceOptions): Promise<Inventory> {
  const { path, content, hidden } = file;
  const problems: Problem[] = [];
  const notes: string[] = [];
  const needed = (text: string | undefined, field: string, rule = 'is required, as text'): string => {
    const fault = isReference(text) ? 'is a vals reference, which import does not resolve' : text ? undefined : rule;
    if (fault) problems.push(refusal(`${path}: ${field} ${fault}.`, 'Write its value there, and import again.'));
    return text ?? '';
  };
  const optional = (field: string): string | undefined => {
    if (!isReference(textAt(content, field))) return textAt(content, field);
    notes.push(`${field} was left out: it is a vals reference.`);
    return undefined;
  };

  const rendered = options.rendered ?? join(dirname(path), 'output');
  const cluster = needed(textAt(content, 'clusterName'), 'clusterName');
  const nodes = listAt(content, 'nodes').map((node, index): InventoryNode => {
    const name = needed(textAt(node, 'host'), `nodes[${index}].host`);
    const role = ROLES.get(textAt(node, 'role')?.toLowerCase().replace(/[-_ ]/g, '') ?? '');
    needed(role, `nodes[${index}].role`, 'must be control-plane or worker');
    return {
      name,
      role: role ?? 'worker',
      address: textAt(node, 'ip') ?? name,
      config: join(rendered, `${name}.yaml`),
      links: [],
      image: imageOf(content, node),
    };
  });
  const provided = content['nodesProvider'] === undefined ? [] : [await providedNodes(rendered, nodes)];
  if (provided.length > 0 && nodes.length === 0) {
    problems.push(
      refusal(
        `${path} has its nodes from nodesProvider, and import runs no program.`,
        `Run topf render, then: firstboot import ${shellWord(rendered)}`,
      ),
    );
  }
  throwIfAny(problems);

  const secrets = options.secrets ?? secretsOf(file);
  const why =
    content['secretsProvider'] === undefined
      ? 'No secrets file was found'
      : 'secretsProvider is a program, and import runs none';
  if (!secrets) notes.push(`${why}. The secrets are recovered from a control plane's config.`);
  return {
    kind: 'topf',
    source: path,
    cluster,
    endpoint: optional('clusterEndpoint'),
    talosVersion: optional('talosVersion'),
    kubernetesVersion: optional('kubernetesVersion'),
    nodes,
    secrets,
    talosconfig: undefined,
    renderCommand: renderCommand(path, options.rendered),
    hidden,
    notes: [
      ...notes,
      ...unknownKeys('topf', [
        ['at the top', content, CLUSTER_KEYS],
        ...listAt(content, 'nodes').map((node, index): [string, unknown, string[]] => [
          `in nodes[${index}]`,
          node,
          NODE_KEYS,
        ]),
      ]),
    ],
    toDo: provided,
  };
}
