import { basename, dirname, join, relative } from 'node:path';
import { at, listAt, textAt } from '../domain/config/tree.js';
import { type Problem, throwIfAny } from '../domain/problems.js';
import { shellWord } from '../domain/shell-word.js';
import type { Role } from '../domain/spec/fields.js';
import { oneLine } from '../init/new-file.js';
import { type InventoryFile, isFile, refusal, unknownKeys } from './files.js';
import type { Inventory, InventoryNode, SourceOptions } from './inventory.js';
import { interfaceLinks } from './links.js';
import { UnsetVariable, Variables } from './variables.js';

const words = (text: string): string[] => text.trim().split(/\s+/);

const CLUSTER_KEYS = words(`clusterName talosVersion kubernetesVersion endpoint domain allowSchedulingOnMasters
  allowSchedulingOnControlPlanes additionalMachineCertSans additionalApiServerCertSans inlineManifests clusterPodNets
  clusterSvcNets cniConfig patches nodes imageFactory controlPlane worker`);
const ROLE_KEYS = words(`nodeLabels nodeAnnotations nodeTaints machineDisks machineFiles disableSearchDomain
  kernelModules nameservers networkInterfaces extraManifests certSANs patches talosImageURL noSchematicValidate
  schematic imageSchematic machineSpec ingressFirewall extensionServices volumes userVolumes filenameTmpl`);
const NODE_KEYS = ROLE_KEYS.concat(
  words(`hostname ipAddress controlPlane installDisk installDiskSelector ignoreHostname overridePatches
  overrideExtraManifests overrideMachineCertSANs`),
);
const ENDINGS = ['.yaml', '.sops.yaml', '.yml', '.sops.yml'];
const FILE_NAME = '{{ .ClusterName }}-{{ .Hostname }}.yaml';

/** Reads fields with their variables filled in, and collects what is wrong with the ones that are needed. */
class Fields {
  readonly problems = new Map<string, Problem>();
  readonly notes: string[] = [];
  readonly toDo: string[] = [];

  constructor(
    readonly path: string,
    readonly variables: Variables,
  ) {}

  refuse(message: string, next = `Correct ${this.path}, and import again.`): undefined {
    this.problems.set(message, refusal(`${this.path}: ${message}.`, next));
    return undefined;
  }

  /** Undefined where a variable has no value. */
  tryFill(text: string, onUnset: (unset: UnsetVariable) => void = () => {}): string | undefined {
    try {
      return this.variables.substitute(text).trim();
    } catch (error) {
      if (!(error instanceof UnsetVariable)) throw error;
      onUnset(error);
      return undefined;
    }
  }

  needed(text: string | undefined, field: string): string | undefined {
    if (text === undefined) return this.refuse(`${field} is required, as text`);
    return this.tryFill(text, ({ variable, locked }) => {
      if (locked) this.problems.set(locked.message, locked);
      else
        this.refuse(
          `${field} uses $${variable}, which is unset or empty`,
          'Export it, or name its file with --env-file PATH.',
        );
    });
  }

  optional(content: unknown, field: string): string | undefined {
    const leftOut = ({ variable, locked }: UnsetVariable): void => {
      this.notes.push(
        `${field} was left out: it uses $${variable}, which ${locked ? 'sops cannot decrypt' : 'is unset or empty'}.`,
      );
    };
    return this.tryFill(textAt(content, field) ?? '', leftOut) || undefined;
  }
}

function roleOf(fields: Fields, node: unknown, where: string): Role | undefined {
  const text = fields.needed(
    at(node, 'controlPlane') === undefined ? 'false' : textAt(node, 'controlPlane'),
    `${where}.controlPlane`,
  );
  if (text === undefined) return undefined;
  if (/^(true|yes|y|on)$/i.test(text)) return 'controlplane';
  return /^(false|no|n|off)$/i.test(text) ? 'worker' : fields.refuse(`${where}.controlPlane must be true or false`);
}

/** Fills in a Go template that holds nothing but fields. */
function fileName(template: string, values: Record<string, string>): string | undefined {
  const parts = template.split(/\s*\{\{-\s+\.(\w+)\s*\}\}|\{\{\s*\.(\w+)\s*\}\}/);
  const filled = parts.map((part, index) => {
    if (index % 3 === 0) return part?.includes('{{') ? undefined : part;
    return part === undefined ? '' : textAt(values, part);
  });
  return filled.includes(undefined) ? undefined : filled.join('');
}

function nodesOf(fields: Fields, content: unknown, cluster: string, rendered: string): InventoryNode[] {
  return listAt(content, 'nodes').flatMap((node, index) => {
    const where = `nodes[${index}]`;
    const hostname = fields.needed(textAt(node, 'hostname'), `${where}.hostname`);
    const ipAddress = fields.needed(textAt(node, 'ipAddress'), `${where}.ipAddress`);
    const role = roleOf(fields, node, where);
    if (hostname === undefined || ipAddress === undefined || role === undefined) return [];
    // A node's value replaces the whole of its role's.
    const defaults = at(content, role === 'controlplane' ? 'controlPlane' : 'worker');
    const template = fields.needed(
      textAt(node, 'filenameTmpl') ?? textAt(defaults, 'filenameTmpl') ?? FILE_NAME,
      'filenameTmpl',
    );
    const name = fileName(template ?? '', {
      ClusterName: cluster,
      Hostname: hostname,
      IPAddress: ipAddress,
      Role: role,
    });
    if (name === undefined && cluster !== '') {
      fields.refuse(
        `the filenameTmpl of ${where} has more than .ClusterName, .Hostname, .IPAddress and .Role`,
        'Simplify it.',
      );
    }
    const interfaces = listAt(at(node, 'networkInterfaces') === undefined ? defaults : node, 'networkInterfaces');
    const links = interfaceLinks(interfaces, (text) => fields.tryFill(text));
    const own = (key: string): unknown => (at(node, key) === undefined ? defaults : node);
    const image = {
      platform: fields.optional(own('machineSpec'), 'machineSpec.mode'),
      secureBoot: String(at(own('machineSpec'), 'machineSpec.secureboot')) === 'true',
      installImage: fields.optional(own('talosImageURL'), 'talosImageURL'),
    };
    const addresses = ipAddress
      .split(',')
      .map((address) => address.trim())
      .filter(Boolean);
    if (addresses.length <= 1)
      return [{ name: hostname, index, role, address: addresses[0], config: join(rendered, name ?? ''), links, image }];
    if (!/^(true|yes|y|on)$/i.test(textAt(node, 'ignoreHostname') ?? '')) {
      fields.toDo.push(
        `${oneLine(hostname)} lists ${addresses.length} addresses, so they are ${addresses.length} nodes ` +
          'with one hostname. Set ignoreHostname and render again; or, if they are one machine, keep only one.',
      );
    }
    return addresses.map((address, count) => ({
      name: `${hostname}-${count + 1}`,
      index,
      role,
      address,
      config: join(rendered, name ?? ''),
      links,
      image,
    }));
  });
}

function renderCommand(path: string, { rendered, secrets, envFiles = [] }: SourceOptions): string {
  const folder = dirname(path);
  const flag = (name: string, value: string | undefined): string[] =>
    value ? [name, shellWord(relative(folder, value) || '.')] : [];
  return [
    ...(relative('.', folder) === '' ? [] : ['cd', shellWord(folder), '&&']),
    'talhelper genconfig',
    ...flag('--config-file', basename(path) === 'talconfig.yaml' ? undefined : path),
    ...flag('--out-dir', rendered),
    ...flag('--secret-file', secrets),
    ...envFiles.flatMap((file) => flag('--env-file', file)),
  ].join(' ');
}

export async function readTalhelper(
  { path, content, hidden }: InventoryFile,
  options: SourceOptions,
): Promise<Inventory> {
  const folder = dirname(path);
  const beside = (stem: string): string[] => ENDINGS.map((ending) => join(folder, stem + ending)).filter(isFile);
  const variables = new Variables(options.env);
  for (const file of options.envFiles?.length ? options.envFiles : beside('talenv')) await variables.load(file);

  const fields = new Fields(path, variables);
  const rendered = options.rendered ?? join(folder, 'clusterconfig');
  const cluster = fields.needed(textAt(content, 'clusterName'), 'clusterName') ?? '';
  const nodes = nodesOf(fields, content, cluster, rendered);
  throwIfAny([...fields.problems.values()]);
  const [endpoint, talosVersion, kubernetesVersion] = ['endpoint', 'talosVersion', 'kubernetesVersion'].map((it) =>
    fields.optional(content, it),
  );
  // Of several, talhelper takes the last.
  const secrets = options.secrets ?? beside('talsecret').at(-1);
  const lacking =
    'There is no talsecret.sops.yaml, and without one talhelper makes new secrets at every render. ' +
    'Name yours with --secrets PATH. To make one: talhelper gensecret, ' +
    'with --from-configfile for a cluster that exists.';
  return {
    kind: 'talhelper',
    source: path,
    cluster,
    endpoint,
    talosVersion,
    kubernetesVersion,
    nodes,
    secrets,
    talosconfig: [join(rendered, 'talosconfig')].find(isFile),
    renderCommand: renderCommand(path, options),
    hidden: [...hidden, ...variables.revealed],
    variables,
    notes: [
      ...fields.notes,
      ...unknownKeys('talhelper', [
        ['at the top', content, CLUSTER_KEYS],
        ['in controlPlane', content['controlPlane'], ROLE_KEYS],
        ['in worker', content['worker'], ROLE_KEYS],
        ...listAt(content, 'nodes').map((node, index): [string, unknown, string[]] => [
          `in nodes[${index}]`,
          node,
          NODE_KEYS,
        ]),
      ]),
    ],
    toDo: fields.toDo,
    lacksSecrets: secrets ? undefined : lacking,
  };
}
