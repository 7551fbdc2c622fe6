// What a node's resources say of the Talos and the Kubernetes that it runs. Each reader gives undefined for resources
// that are missing or unexpected.
import { z } from 'zod';
import { at } from '../../domain/config/tree.js';
import { STATIC_PODS } from '../../domain/upgrade/components.js';
import type { RunningImage } from '../../domain/upgrade/installer.js';
import type { StaticPod } from '../../domain/upgrade/static-pods.js';
import type { Reading, Resource } from './port.js';

const word = z.string().regex(/^[\w.+~@:/ -]{1,300}$/);

/** The resources that `runningImageOf` needs. */
export const RUNNING_IMAGE = ['version', 'extensions', 'platform', 'securityState'] as const;

const extensionsSchema = z.array(z.object({ metadata: z.object({ name: word, version: word.catch('') }) }));

/** It shows what has booted, and nothing of an install that awaits its reboot. */
export function runningImageOf(
  resources: Reading<(typeof RUNNING_IMAGE)[number]>['resources'],
): RunningImage | undefined {
  const field = <T>(name: keyof typeof resources, path: string, schema: z.ZodType<T>): T | undefined =>
    schema.safeParse(at(resources[name][0]?.spec, path)).data;
  const version = field('version', 'version', z.string().regex(/^v\d+\.\d+\.\d+[\w.-]{0,40}$/));
  const layers = extensionsSchema.safeParse(resources.extensions.map(({ spec }) => spec)).data;
  if (!version || !layers) return undefined;
  const all = layers.map(({ metadata }) => metadata);
  return {
    version,
    schematic: all.find(({ name }) => name === 'schematic')?.version,
    // The Image Factory adds these two by itself.
    extensions: all.filter(({ name }) => name !== 'schematic' && name !== 'modules.dep'),
    platform: field('platform', 'platform', z.string().regex(/^[\w-]{1,40}$/)),
    secureBoot: field('securityState', 'secureBoot', z.boolean()),
    bootedWithUki: field('securityState', 'bootedWithUKI', z.boolean()),
  };
}

const optionalWord = word.optional().catch(undefined);
const podStatusSchema = z.object({
  conditions: z.array(z.object({ type: z.string(), status: z.string() })).default([]),
  containerStatuses: z
    .array(
      z.object({
        name: z.string(),
        image: optionalWord,
        containerID: optionalWord,
        restartCount: z.number().default(0),
        state: z.unknown().optional(),
      }),
    )
    .default([]),
});

/** From `staticPods`. A component whose pod the kubelet does not list is left out. */
export function staticPodsOf(staticPods: readonly Resource[]): StaticPod[] | undefined {
  const pods = STATIC_PODS.flatMap((component) =>
    staticPods
      .filter(({ id }) => id.startsWith(`kube-system/${component}-`))
      .map(({ spec }): StaticPod | undefined => {
        const status = podStatusSchema.safeParse(spec).data;
        if (!status) return undefined;
        const container = status.containerStatuses.find(({ name }) => name === component);
        return {
          component,
          image: container?.image,
          containerId: container?.containerID,
          ready: status.conditions.some((it) => it.type === 'Ready' && it.status === 'True'),
          restarts: container?.restartCount ?? 0,
          waiting: z
            .string()
            .regex(/^[A-Za-z]{1,60}$/)
            .safeParse(at(container?.state, 'waiting.reason')).data,
        };
      }),
  );
  return pods.every((pod) => pod !== undefined) ? pods : undefined;
}

const manifestsSchema = z.array(
  z.object({ id: z.string(), spec: z.array(z.record(z.string(), z.unknown())).nullable() }),
);

/**
 * From `manifests`, in the order in which Talos creates them: `05-flannel`, `10-kube-proxy`, `11-core-dns` and so on,
 * then the config's own as `99-<name>`. The objects are secret: the kubelets' bootstrap token is among them.
 */
export function manifestsOf(
  manifests: readonly Resource[],
): { id: string; objects: Record<string, unknown>[] }[] | undefined {
  return manifestsSchema
    .safeParse(manifests)
    .data?.map(({ id, spec }) => ({ id, objects: spec ?? [] }))
    .sort((a, b) => (a.id < b.id ? -1 : 1));
}

/** The text of a machine config resource, which is a secret. */
export function configOf(config: Resource[]): string | undefined {
  const text = config[0]?.spec;
  return typeof text === 'string' ? text : undefined;
}
