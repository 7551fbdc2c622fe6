import type { Fields } from '../data.js';
import { manifestsOf } from '../kubernetes/manifests.js';
import { staticPodStatuses } from '../kubernetes/static-pods.js';
import type { Machine } from '../machine.js';
import type { ResourceType } from './resources.js';

/** The Image Factory adds a last extension of its own, with the schematic's id as its version, and its text. */
function extensions({ slots: { running }, world }: Machine): Record<string, Fields> {
  const layers = [
    ...running.extensions.map((name) => ({ name, version: running.tag })),
    ...(running.schematic
      ? [{ name: 'schematic', version: running.schematic, extraInfo: world.registry.schematicText(running.schematic) }]
      : []),
  ];
  return Object.fromEntries(layers.map((metadata, index) => [String(index), { image: `${index}.sqsh`, metadata }]));
}

export const SOFTWARE_RESOURCES: ResourceType[] = [
  {
    type: 'ExtensionStatuses.runtime.talos.dev',
    namespace: 'runtime',
    aliases: ['extensions'],
    columns: ['metadata.name', 'metadata.version'],
    read: extensions,
  },
  {
    type: 'ImageFactorySchematics.runtime.talos.dev',
    namespace: 'runtime',
    since: '1.14',
    columns: ['schematicId'],
    read: ({ slots: { running } }) => ({
      'image-factory-schematic': running.schematic ? { schematicId: running.schematic } : undefined,
    }),
  },
  { type: 'StaticPodStatuses.kubernetes.talos.dev', namespace: 'k8s', aliases: ['podstatus'], read: staticPodStatuses },
  {
    type: 'Manifests.kubernetes.talos.dev',
    namespace: 'controlplane',
    read: ({ config, version }) => (config?.controlPlane ? manifestsOf(config, version) : {}),
  },
];
