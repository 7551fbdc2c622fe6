import { z } from 'zod';

const KEY = /^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?\/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;
const VALUE = '([A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?)?';
const MOST_ENTRIES = 100;

function entries(value: z.ZodString): z.ZodRecord<z.ZodString, z.ZodString> {
  const key = z
    .string()
    .regex(KEY)
    .refine((it) => !it.startsWith('talos-firstboot/'));
  return z
    .record(key, value, {
      error: ({ code }) =>
        code === 'invalid_key'
          ? 'is not a key that Kubernetes takes, such as rack or example.com/rack'
          : 'must be a map of keys to values',
    })
    .refine((map) => Object.keys(map).length <= MOST_ENTRIES, `must have at most ${MOST_ENTRIES} entries`);
}

/** What a Node is to carry. Taints are written as Talos has them. */
export const nodeLabelsSchema = z.strictObject({
  labels: entries(
    z.string().regex(new RegExp(`^${VALUE}$`), 'must be at most 63 letters, digits, "-", "_" or "."'),
  ).optional(),
  annotations: entries(z.string().max(2048, 'must be at most 2048 characters')).optional(),
  taints: entries(
    z
      .string()
      .regex(
        new RegExp(`^(${VALUE}:)?(NoSchedule|PreferNoSchedule|NoExecute)$`),
        'must be value:effect or an effect alone: NoSchedule, PreferNoSchedule or NoExecute',
      ),
  ).optional(),
});

export type NodeLabels = z.output<typeof nodeLabelsSchema>;

export const LABEL_FIELDS = ['labels', 'annotations', 'taints'] as const;
