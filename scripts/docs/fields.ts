import type { z } from 'zod';
import { clusterJsonSchema } from '../../src/cluster-file/schema.js';
import { code, explained, type Part } from './tables.js';

type Schema = z.core.JSONSchema.JSONSchema;

/** Maps whose keys are listed in one row. */
const ONE_ROW = ['installDiskSelector', 'identity', 'patches', 'overlay'];
/** Maps whose keys another table has, or another program. */
const CLOSED = ['roles', 'schematic'];
/** What nearly every file has comes before the rest, which keep the schema's order. */
const FIRST = ['cluster', 'endpoint', 'talosVersion', 'kubernetesVersion', 'nodes', 'installDisk', 'vip', 'patches'];
const TYPES: Record<string, string> = { string: 'text', integer: 'number', array: 'list', object: 'map' };

const variantsOf = (schema: Schema): Schema[] => (schema.anyOf ?? schema.oneOf)?.flatMap(variantsOf) ?? [schema];
const itemOf = (schema: Schema): Schema | undefined => schema.items as Schema | undefined;

function kindOf(schema: Schema, name: string): string[] {
  if (schema.type === 'boolean' && schema.const === undefined) return ['boolean'];
  const values = schema.enum ?? itemOf(schema)?.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  const listed = values?.map((value) => code(String(value))).join(', ');
  if (listed) return [schema.type === 'array' ? `list of ${listed}` : listed];
  const keys = Object.keys(schema.properties ?? {});
  if (ONE_ROW.includes(name) && keys.length > 0) return [`map of ${keys.map(code).join(', ')}`];
  return [TYPES[String(schema.type)] ?? String(schema.type)];
}

function rowsOf(parent: Schema, prefix = ''): string[][] {
  const variants = variantsOf(parent);
  const names = new Set(variants.flatMap(({ properties = {} }) => Object.keys(properties)));
  return [...names].flatMap((name) => {
    const fields = variants.flatMap(({ properties }) => (properties?.[name] as Schema | undefined) ?? []);
    const [field = {}] = fields;
    const kinds = new Set(fields.flatMap(variantsOf).flatMap((variant) => kindOf(variant, name)));
    if (kinds.has('boolean')) kinds.delete(code('false'));
    const required = variants.some((it) => it.required?.includes(name));
    const plain = field.default !== undefined && typeof field.default !== 'object';
    const fallback = plain ? code(JSON.stringify(field.default).replaceAll('"', '')) : required ? 'required' : '';
    const item = itemOf(field);
    const below = [...ONE_ROW, ...CLOSED].includes(name)
      ? []
      : rowsOf(item ?? field, `${prefix}${name}${item ? '[]' : ''}.`);
    const row = [code(prefix + name), [...kinds].join(' or '), fallback];
    // The rows of its keys say all that there is to say of a plain map.
    return row[1] === 'map' && below.length > 0 ? below : [row, ...below];
  });
}

const table = (rows: string[][]): Part => explained(['Field', 'Takes', 'Default', 'Meaning'], rows);

/** A part for each large block of cluster.yaml, and one for the rest. */
export function fieldTables(): Record<string, Part> {
  const blocks = ['nodes', 'cni', 'timeouts', 'roll', 'backup', 'mesh', 'ingress'];
  const rank = ([path = '']: string[]): number => -FIRST.toReversed().indexOf(path.replaceAll('`', ''));
  const rows = rowsOf(clusterJsonSchema()).sort((a, b) => rank(a) - rank(b));
  const blockOf = ([path = '']: string[]): string =>
    blocks.find((it) => it === /^`(\w+)[.[]/.exec(path)?.[1]) ?? 'cluster';
  const top = new Map(rows.map(([path, ...rest]) => [path, rest.join()]));
  // What a node takes just as the whole file does has one row.
  const repeats = ([path = '', ...rest]: string[]): boolean =>
    path.startsWith('`nodes[].') && top.get(path.replace('nodes[].', '')) === rest.join();
  const own = (block: string): string[][] => rows.filter((row) => blockOf(row) === block && !repeats(row));
  const shared = rows.filter(repeats).map(([path = '']) => path.replace('nodes[].', ''));
  return {
    ...Object.fromEntries(['cluster', ...blocks].map((block) => [block, table(own(block))])),
    nodes: (current) => `${table(own('nodes'))(current)}\n\nA node may also have its own ${shared.join(', ')}.`,
  };
}
