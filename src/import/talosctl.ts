// A folder from `talosctl gen config`. It lists no machines, so they come from the user or from the configs.
import { readdir } from 'node:fs/promises';
import { basename, join, parse } from 'node:path';
import { addressSchema, addressWithin } from '../domain/address.js';
import { type ConfigFacts, factsOf } from '../domain/config/facts.js';
import { settingsOf } from '../domain/config/config-settings.js';
import { at, isMap, listAt, textAt } from '../domain/config/tree.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { Role } from '../domain/spec/fields.js';
import { oneLine } from '../init/new-file.js';
import { documentsAt, inventoriesBelow, isFile, refusal } from './files.js';
import type { Inventory, InventoryNode, SourceOptions } from './inventory.js';
import { configLinks, staticAddresses } from './links.js';

interface Config {
  path: string;
  role: Role;
  facts: ConfigFacts;
  image: string | undefined;
  addresses: string[];
}

interface Folder {
  configs: Config[];
  bundles: { path: string; clusterId: string | undefined }[];
  patches: string[];
  unread: string[];
}

const FLAGS: Record<Role, string> = { controlplane: '--controlplane', worker: '--worker' };
const NAME_THEM = 'Name the machines, as in: firstboot import --controlplane 192.0.2.11 --worker 192.0.2.21';

async function scan(folder: string): Promise<Folder> {
  const found: Folder = { configs: [], bundles: [], patches: [], unread: [] };
  const names = (await readdir(folder).catch(() => [])).filter((name) => /^[^.].*\.(ya?ml|patch)$/i.test(name));
  for (const path of names
    .sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))
    .map((name) => join(folder, name))
    .filter(isFile)) {
    const documents = await documentsAt(path);
    if (typeof documents === 'string') {
      found.unread.push(documents);
      continue;
    }
    const facts = factsOf(documents);
    const [first] = documents;
    if (facts.type && facts.machineCa) {
      const role = ['controlplane', 'init'].includes(facts.type) ? 'controlplane' : 'worker';
      const image = settingsOf(documents).installImage[0]?.value;
      found.configs.push({ path, role, facts, image, addresses: staticAddresses(configLinks(documents), facts.vips) });
    } else if (isMap(at(first, 'certs.os'))) found.bundles.push({ path, clusterId: textAt(first, 'cluster.id') });
    else if (
      isMap(at(first, 'machine') ?? at(first, 'cluster')) ||
      at(first, 'apiVersion') === 'v1alpha1' ||
      Array.isArray(first)
    ) {
      found.patches.push(basename(path));
    }
  }
  return found;
}

function parseMachine(text: string, role: Role): { name: string | undefined; address: string } {
  const [, name, written = ''] = /^(?:([^=]+)=)?(.*)$/s.exec(text.trim()) ?? [];
  const address = addressSchema.safeParse(written);
  if (address.success) return { name: name?.trim(), address: address.data };
  throw new ProblemError(
    refusal(`${FLAGS[role]} "${oneLine(text, 60)}" ${address.error.issues[0]?.message}.`, NAME_THEM),
  );
}

/** The machine's own config, by its static address or its name; else the one that its role shares. */
function configFor(configs: readonly Config[], role: Role, { name, address }: ReturnType<typeof parseMachine>): Config {
  const ofRole = configs.filter((config) => config.role === role);
  const shared = ofRole.filter((config) => config.addresses.length === 0);
  const config =
    ofRole.find((it) => it.addresses.includes(address)) ??
    ofRole.find((it) => name !== undefined && [it.facts.hostname, parse(it.path).name].includes(name)) ??
    (shared.length === 1
      ? shared[0]
      : shared.every((it) => !it.facts.hostname)
        ? shared.find((it) => parse(it.path).name === role)
        : undefined);
  if (config) return config;
  const files = listOf(ofRole.map((it) => oneLine(basename(it.path))));
  const next = `Give it the name of its file or its hostname: ${FLAGS[role]} NAME=${address}`;
  throw new ProblemError(
    files
      ? refusal(`It is not clear which of ${files} is for ${address}.`, next)
      : refusal(`There is no ${role} config for ${address}.`, 'Check the folder.'),
  );
}

async function talosconfigAddresses(path: string | undefined, field: 'endpoints' | 'nodes'): Promise<string[]> {
  const documents = path === undefined ? '' : await documentsAt(path);
  const content: unknown = typeof documents === 'string' ? undefined : documents[0];
  const contexts = at(content, 'contexts');
  const current = isMap(contexts) ? contexts[textAt(content, 'context') ?? ''] : undefined;
  return listAt(current, field).flatMap((entry) => (typeof entry === 'string' ? (addressWithin(entry) ?? []) : []));
}

function nodesOf(configs: readonly Config[], given: Record<Role, readonly string[]>): InventoryNode[] {
  return (['controlplane', 'worker'] as const).flatMap((role) => {
    const named = given[role]
      .map((text) => parseMachine(text, role))
      .map((it) => ({ ...it, config: configFor(configs, role, it) }));
    const own = configs
      .filter(
        (config) => config.role === role && config.addresses.length > 0 && !named.some((it) => it.config === config),
      )
      .map((config) => ({ name: undefined, address: undefined, config }));
    const all = [...named, ...own];
    return all.map(({ name, address, config }, index) => {
      const alone = all.filter((other) => other.config === config).length === 1;
      const stem = parse(config.path).name.replace(/\.sops$/, '');
      const ownName = alone ? (config.facts.hostname ?? (stem === role ? undefined : stem)) : undefined;
      return {
        name: name ?? ownName ?? `${role === 'worker' ? 'w' : 'cp'}${index + 1}`,
        role,
        address,
        config: config.path,
        links: [],
      };
    });
  });
}

export async function readTalosctl(folder: string, options: SourceOptions): Promise<Inventory> {
  const { configs, bundles, patches, unread } = await scan(folder);
  const first = configs.find((config) => config.role === 'controlplane');
  if (!first) {
    const message = `${folder} has no talconfig.yaml, no topf.yaml and no control plane's machine config.`;
    const commands = (await inventoriesBelow(folder)).map((path) => `firstboot import ${shellWord(oneLine(path))}`);
    const next =
      commands.length > 0
        ? `Run${commands.length > 1 ? ' one of' : ''}: ${listOf(commands, 5)}`
        : 'Name the file or folder to import. To start anew, run: firstboot init';
    throw new ProblemError(refusal([message, ...unread].join(' '), next));
  }
  const talosconfig = [join(folder, 'talosconfig')].find(isFile);
  const list = (texts: readonly string[] = []): string[] =>
    texts.flatMap((text) => text.split(',')).filter((text) => text.trim());
  const given = { controlplane: list(options.controlPlanes), worker: list(options.workers) };
  const toDo = [...unread];
  if (
    given.controlplane.length === 0 &&
    !configs.some((config) => config.role === 'controlplane' && config.addresses.length > 0)
  ) {
    const own = (addresses: string[]): string[] =>
      [...new Set(addresses)].filter((address) => !first.facts.vips.includes(address));
    const endpoints = own(await talosconfigAddresses(talosconfig, 'endpoints'));
    given.controlplane =
      endpoints.length > 0 ? endpoints : own([addressWithin(first.facts.endpoint ?? '') ?? []].flat());
    if (given.controlplane.length === 0)
      throw new ProblemError(refusal(`The configs in ${folder} hold no machine's address.`, NAME_THEM));
    const whence = endpoints.length > 0 ? "the talosconfig's endpoints" : 'the Kubernetes endpoint';
    toDo.push(
      `The control planes are a guess, from ${whence}. ` +
        'Check that they are all there, and that none is a load balancer.',
    );
  }
  const nodes = nodesOf(configs, given);

  const taken = new Set([
    ...nodes.map((node) => node.address),
    ...configs.flatMap((config) => [...config.addresses, ...config.facts.vips]),
  ]);
  const strangers = (await talosconfigAddresses(talosconfig, 'nodes')).filter((address) => !taken.has(address));
  if (strangers.length > 0)
    toDo.push(
      `The talosconfig lists ${listOf(strangers)}, with no role. Add each as a node, or import with --worker IP.`,
    );
  const unused = configs.filter((config) => !nodes.some((node) => node.config === config.path));
  const leftOut = (some: readonly Config[]): string[] =>
    some.length > 0
      ? [
          `No node uses ${listOf(some.map(({ path }) => oneLine(basename(path))))}. ` +
            'Name its machines with --controlplane or --worker, or add them to the file.',
        ]
      : [];
  // A config with a hostname is one machine's. Any other may be the one that talosctl writes for a role with no machine.
  toDo.push(...leftOut(unused.filter(({ facts }) => facts.hostname)));
  return {
    kind: 'talosctl',
    source: folder,
    cluster: first.facts.clusterName ?? basename(folder),
    endpoint: first.facts.endpoint,
    talosVersion: /:(v\d+\.\d+\.\d+[\w.-]*)(@.*)?$/.exec(first.image ?? '')?.[1],
    kubernetesVersion: first.facts.kubernetesVersions['kubelet'],
    nodes,
    secrets: options.secrets ?? bundles.find((bundle) => bundle.clusterId === first.facts.clusterId)?.path,
    talosconfig,
    hidden: [],
    notes: leftOut(unused.filter(({ facts }) => !facts.hostname)),
    unapplied:
      patches.length > 0
        ? [
            `Configs are used as they are, so ${listOf(patches.map((name) => oneLine(name)))} is not applied. ` +
              'To apply a patch: talosctl machineconfig patch',
          ]
        : [],
    toDo,
  };
}
