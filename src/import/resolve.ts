// From a tool's inventory to the fields of cluster.yaml. The rendered configs are what runs, so they decide.
import { mapBounded } from '../adapters/each.js';
import { addressSchema } from '../domain/address.js';
import { type ConfigFacts, factsOf } from '../domain/config/facts.js';
import { at, listAt, mainDocument, textAt } from '../domain/config/tree.js';
import { validationModeOf } from '../domain/platform.js';
import { listOf, type Problem, throwIfAny } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { Role } from '../domain/spec/fields.js';
import { oneLine } from '../init/new-file.js';
import { documentsAt, isFile, refusal } from './files.js';
import type { ImageFacts, Inventory, InventoryNode } from './inventory.js';
import { nodeFactsOf, sharedFacts } from './shared-facts.js';
import { configLinks, macAt, staticAddresses } from './links.js';

export interface ImportedNode {
  name: string;
  role: Role;
  address: string;
  config: string;
  mac: string | undefined;
  facts: ImageFacts;
  /** Its config gives it the address, so it has another one in maintenance mode. */
  isStatic: boolean;
}

export interface Resolved {
  nodes: ImportedNode[];
  shared: ImageFacts;
  secrets: string | undefined;
  /** The configs that are not rendered yet. */
  missing: string[];
  notes: string[];
  toDo: string[];
}

interface Rendered {
  documents: unknown[];
  facts: ConfigFacts;
}

const FILES_AT_ONCE = 4;

const namesOf = (nodes: readonly { name: string }[]): string => listOf(nodes.map(({ name }) => oneLine(name)));

function givenAddresses(
  texts: readonly string[],
  nodes: readonly InventoryNode[],
  problems: Problem[],
): Map<string, string> {
  const given = new Map<string, string>();
  for (const text of texts) {
    const name = text.slice(0, Math.max(0, text.lastIndexOf('='))).trim();
    const address = addressSchema.safeParse(text.slice(text.lastIndexOf('=') + 1)).data;
    if (address && nodes.some((node) => node.name === name)) given.set(name, address);
    else
      problems.push(refusal(`--address "${oneLine(text, 80)}" must be NAME=IP.`, `The names are ${namesOf(nodes)}.`));
  }
  return given;
}

/** Only a whole bundle is named. Otherwise prepare recovers one from a control plane's config. */
async function checkSecrets(
  path: string | undefined,
  configs: Rendered[],
  into: Pick<Resolved, 'notes' | 'toDo'>,
): Promise<string | undefined> {
  if (path === undefined) return undefined;
  const documents = await documentsAt(path);
  if (typeof documents === 'string') {
    into.toDo.push(documents);
    return path;
  }
  const [bundle] = documents;
  if (!textAt(bundle, 'certs.os.key') || /\$\{?\w|\bref\+\w+:/.test(JSON.stringify(bundle))) {
    into.notes.push(
      `${path} is not a whole secrets bundle, or holds variables. ` +
        "The secrets are recovered from a control plane's config.",
    );
    return undefined;
  }
  if (configs.some(({ facts }) => facts.clusterId !== undefined && facts.clusterId !== textAt(bundle, 'cluster.id'))) {
    into.toDo.push(
      `The rendered configs were made with other secrets than ${path}. ` +
        'Find out which the machines have, and keep those.',
    );
  }
  return path;
}

function hasNoCni({ documents }: Rendered): boolean {
  const main = mainDocument(documents);
  const kinds = documents.map((document) => at(document, 'kind'));
  const none = kinds.includes('KubeNetworkConfig')
    ? !kinds.includes('KubeFlannelCNIConfig')
    : textAt(main, 'cluster.network.cni.name') === 'none';
  const manifests = listAt(main, 'cluster.inlineManifests').length + listAt(main, 'cluster.extraManifests').length;
  return none && manifests === 0 && !kinds.some((kind) => String(kind).endsWith('ManifestConfig'));
}

function findingsOf(
  inventory: Inventory,
  nodes: readonly ImportedNode[],
  rendered: ReadonlyMap<string, Rendered>,
): Pick<Resolved, 'notes' | 'toDo'> {
  const where = (test: (config: Rendered, node: ImportedNode) => unknown, say: (names: string) => string): string[] => {
    const found = nodes.filter((node) => [rendered.get(node.config)].some((config) => config && test(config, node)));
    return found.length > 0 ? [say(namesOf(found))] : [];
  };
  const wanted = inventory.kubernetesVersion?.replace(/^v/i, '');
  const stale = ({ facts }: Rendered): unknown =>
    inventory.renderCommand && wanted && (facts.kubernetesVersions['kubelet']?.replace(/^v/, '') ?? wanted) !== wanted;
  const statics = nodes.filter((node) => node.isStatic);
  return {
    toDo: [
      ...where(
        ({ facts }, node) => facts.type !== node.role,
        (names) => `The config of ${names} is not of the node's role. Correct it, or render it again.`,
      ),
      ...where(
        ({ facts }, node) => facts.install.by === 'nothing' && validationModeOf(node.facts.platform) === 'metal',
        (names) =>
          `The config of ${names} names no install disk, which a new machine needs, unless Talos is on it already.`,
      ),
    ],
    notes: [
      ...where(
        stale,
        (names) => `The config of ${names} has another Kubernetes version than ${inventory.source}, and may be stale.`,
      ),
      ...where(
        (config, node) => node.role === 'controlplane' && hasNoCni(config),
        () => 'The configs install no CNI. A first boot waits for one: set cni, or install it while the run waits.',
      ),
      ...(statics.length > 0
        ? [
            `The address of ${namesOf(statics)} is static. ` +
              'If a machine has another in maintenance mode, set its maintenanceAddress.',
          ]
        : []),
    ],
  };
}

export async function resolveInventory(inventory: Inventory, addresses: readonly string[]): Promise<Resolved> {
  const paths = [...new Set(inventory.nodes.map((node) => node.config))];
  const missing = paths.filter((path) => !isFile(path));
  const rendered = new Map<string, Rendered>();
  const found: Pick<Resolved, 'notes' | 'toDo'> = { notes: [], toDo: [] };
  const read = await mapBounded(
    paths.filter(isFile),
    FILES_AT_ONCE,
    async (path) => [path, await documentsAt(path)] as const,
  );
  for (const [path, documents] of read) {
    if (typeof documents === 'string') found.toDo.push(documents);
    else rendered.set(path, { documents, facts: factsOf(documents) });
  }

  const linksOf = (node: InventoryNode): InventoryNode['links'] => {
    const config = rendered.get(node.config);
    return config ? configLinks(config.documents) : node.links;
  };
  const vipsOf = (node: InventoryNode): string[] =>
    rendered.get(node.config)?.facts.vips ?? node.links.flatMap((link) => link.vips);
  const vips = [...new Set(inventory.nodes.flatMap(vipsOf))];
  const problems: Problem[] = [];
  const given = givenAddresses(addresses, inventory.nodes, problems);
  const drafts = inventory.nodes.map((node): ImportedNode => {
    const links = linksOf(node);
    const written = addressSchema.safeParse(node.address?.replace(/\/\d+$/, '') ?? '').data;
    const statics = staticAddresses(links, vips);
    const address =
      given.get(node.name) ??
      (written && !vips.includes(written) ? written : statics.length === 1 ? statics[0] : undefined);
    if (address === undefined) {
      const why =
        statics.length > 1
          ? `has several addresses: ${listOf(statics)}`
          : written
            ? 'is listed under the VIP'
            : 'has no IP address';
      const message = `${oneLine(node.name)} ${why}. firstboot needs the machine's own, and looks up no name.`;
      const first = missing.includes(node.config) ? 'Render first if its config has a static one, or import' : 'Import';
      problems.push(refusal(message, `${first} again with: --address ${shellWord(`${oneLine(node.name)}=IP`)}`));
    }
    const isStatic = links.some((link) => link.addresses.includes(address ?? ''));
    return {
      name: node.name,
      role: node.role,
      address: address ?? '',
      config: node.config,
      mac: macAt(links, address ?? '') ?? macAt(node.links, address ?? ''),
      facts: nodeFactsOf(node.image, rendered.get(node.config)?.documents),
      isStatic,
    };
  });
  throwIfAny(problems);

  // A MAC in a config or a role that several nodes share is not each one's own.
  const uses = new Map<string | undefined, number>();
  for (const { mac } of drafts) uses.set(mac, (uses.get(mac) ?? 0) + 1);
  const nodes = drafts.map((node) => (uses.get(node.mac) === 1 ? node : { ...node, mac: undefined }));
  const secrets = await checkSecrets(inventory.secrets, [...rendered.values()], found);
  const { notes, toDo } = findingsOf(inventory, nodes, rendered);
  const unidentified = inventory.nodes.filter(
    (node, index) => !nodes[index]?.mac && linksOf(node).some((link) => link.mac ?? link.vague),
  );
  if (unidentified.length > 0) {
    notes.push(
      `The links of ${namesOf(unidentified)} are selected by a pattern, by several MACs or by one that nodes share, so none became identity.mac. Set it, so that only that machine gets the config.`,
    );
  }
  const { shared, notes: differences } = sharedFacts(nodes.map(({ facts }) => facts));
  return {
    nodes,
    shared,
    secrets,
    missing,
    notes: [...found.notes, ...notes, ...differences],
    toDo: [...found.toDo, ...toDo],
  };
}
