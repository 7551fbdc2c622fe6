import { dirname, isAbsolute, relative, resolve } from 'node:path';
import { comment, scalar } from '../init/new-file.js';
import type { Inventory } from './inventory.js';
import type { ImportedNode } from './resolve.js';

export interface Draft {
  path: string;
  inventory: Inventory;
  cluster: string;
  /** They matter only to a node that is added later without a config. */
  extras: [field: string, value: string | boolean][];
  secrets: string | undefined;
  nodes: ImportedNode[];
  remarks: string[];
}

function valueText(value: string | boolean): string {
  return typeof value === 'string' ? scalar(value) : String(value);
}

export function clusterText({ path, inventory, cluster, extras, secrets, nodes, remarks }: Draft): string {
  const fromFile = (file: string): string => {
    const way = relative(dirname(resolve(path)), resolve(file)) || '.';
    return /^[~\s]/.test(way) && !isAbsolute(way) ? `./${way}` : way;
  };
  const field = (name: string, file: string | undefined): string[] =>
    file ? [`${name}: ${scalar(fromFile(file))}`] : [];
  const nodeLines = (node: ImportedNode): string[] => [
    `  - name: ${scalar(node.name)}`,
    `    role: ${node.role}`,
    `    address: ${scalar(node.address)}`,
    ...(node.facts.platform && !extras.some(([name]) => name === 'platform')
      ? [`    platform: ${node.facts.platform}`]
      : []),
    ...(node.isStatic ? ['    # maintenanceAddress: <its DHCP lease, if that differs>'] : []),
    ...(node.mac ? ['    identity:', `      mac: ${scalar(node.mac)}`] : []),
    ...field('    config', node.config),
  ];
  const origin = inventory.renderCommand
    ? `Imported from ${fromFile(inventory.source)}. Patches, disks, images and networks stay there: ` +
      `${inventory.kind} renders the configs, and firstboot pins and applies them as they are. ` +
      'After a change, render again, then run: firstboot up'
    : 'Imported from the files of talosctl gen config. firstboot pins and applies these configs as they are. ' +
      'After a change to one, run: firstboot up';
  return [
    ...comment(origin),
    ...remarks.flatMap((remark) => ['#', ...comment(remark)]),
    `cluster: ${scalar(cluster)}`,
    '',
    ...(extras.length > 0
      ? [
          '# These change no config that is already rendered.',
          ...extras.map(([name, value]) => `${name}: ${valueText(value)}`),
          '',
        ]
      : []),
    secrets
      ? "# The cluster's keys. prepare copies them into the secret store."
      : "# prepare recovers the cluster's keys from a control plane's config.",
    ...field('secrets', secrets),
    ...field('talosconfig', inventory.talosconfig),
    '',
    'nodes:',
    ...nodes.flatMap(nodeLines),
    '',
  ].join('\n');
}
