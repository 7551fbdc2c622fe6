// An Image Factory schematic, and its id: the SHA-256 of the YAML that the factory writes for it.
import { z } from 'zod';
import { sha256 } from '../adapters/digest.js';
import { isMap } from '../domain/config/tree.js';
import { lineSchema } from '../domain/spec/fields.js';
import { goYaml } from './go-yaml.js';

const extensionSchema = z
  .string()
  .trim()
  .regex(
    /^([a-z0-9][\w.-]{0,60}\/)?[a-z0-9][\w.-]{0,100}$/,
    'must be the name of an extension, such as siderolabs/iscsi-tools',
  );

const argumentSchema = z
  .string()
  .trim()
  .regex(/^[^\p{Cc}]{1,2048}$/u, 'must be one line, such as net.ifnames=0');

const overlaySchema = z.strictObject({
  image: lineSchema,
  name: lineSchema,
  options: z.record(z.string(), z.unknown()).optional(),
});

/** Its keys are in the factory's order, which parsing keeps. */
export const definitionSchema = z.strictObject({
  owner: lineSchema.optional(),
  overlay: overlaySchema.optional(),
  customization: z
    .strictObject({
      embeddedMachineConfiguration: z.string(),
      extraKernelArgs: z.array(argumentSchema),
      meta: z.array(z.strictObject({ key: z.int().min(0).max(255), value: z.string() })),
      systemExtensions: z.strictObject({ officialExtensions: z.array(extensionSchema).optional() }),
      bootloader: z.enum(['none', 'dual-boot', 'sd-boot', 'grub']),
      secureboot: z.strictObject({ enrollKeys: lineSchema, includeWellKnownCertificates: z.boolean() }).partial(),
      diskImage: z.strictObject({ sectorSize: z.int().min(0).optional() }),
    })
    .partial()
    .optional(),
});

export type Definition = z.output<typeof definitionSchema>;

export function isSchematicId(text: string): boolean {
  return /^[0-9a-f]{64}$/i.test(text);
}

export function isSchematicPath(text: string): boolean {
  return /^[^\p{Cc}]{1,1024}$/u.test(text) && /[./\\]/.test(text) && !text.includes('://');
}

const SCHEMATIC_RULE = 'must be the id of an Image Factory schematic (64 hex digits), its file, or a map';

export const imageFields = {
  schematic: z
    .union(
      [
        z
          .string()
          .trim()
          .refine((it) => isSchematicId(it) || isSchematicPath(it), SCHEMATIC_RULE),
        definitionSchema,
      ],
      { error: SCHEMATIC_RULE },
    )
    .optional()
    .describe('An Image Factory schematic, in place of installImage: its id, its file, or a map.'),
  extensions: z.array(extensionSchema).max(100).optional().describe('Official extensions. Those of all levels add up.'),
  kernelArgs: z.array(argumentSchema).max(100).optional().describe('Kernel arguments of the image. They add up too.'),
  overlay: overlaySchema.optional().describe('The overlay of a single-board computer.'),
};

export interface Schematic {
  id: string;
  text: string;
  definition: Definition;
}

/** Go leaves out each field that has its zero value, but for those of a `meta` item and an overlay's options. */
function withoutEmpty(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value : undefined;
  if (!isMap(value)) return value || undefined;
  const entries = Object.entries(value).map(([key, it]) => [key, key === 'options' ? sorted(it) : withoutEmpty(it)]);
  const kept = entries.filter(([, it]) => it !== undefined && !(it instanceof Map && it.size === 0));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (!isMap(value)) return value;
  const rank = (key: string): string => key.replace(/\d+/g, (digits) => digits.padStart(20, '0'));
  const byKey = Object.entries(value).toSorted(([a], [b]) => (rank(a) < rank(b) ? -1 : 1));
  return new Map(byKey.map(([key, it]) => [key, sorted(it)]));
}

export function schematicOf(definition: Definition): Schematic {
  const { owner, overlay, customization } = definitionSchema.parse(definition);
  const text = goYaml({ owner, overlay: withoutEmpty(overlay), customization: withoutEmpty(customization) ?? {} });
  return { id: sha256(text), text, definition };
}
