// Each node with what its role and its groups give it, and the image that all its levels add up to.
import { fieldName } from '../domain/spec/parse.js';
import type { SpecIssue } from '../domain/spec/schema.js';
import { type ClusterContent, type FileNode, type Group, isRendered, type WrittenContent } from './schema.js';
import { type Definition, isSchematicId, type Schematic, schematicOf } from './schematic.js';
import { nearest } from './spelling.js';
import { shownKey } from './tree.js';

export interface Fields {
  path: PropertyKey[];
  fields: Group;
  /** Of the top of the file, nodes get a copy only of what is worked out for each. The rest applies before the patches. */
  copied?: Group;
}

const ADDITIONS = ['extensions', 'kernelArgs', 'overlay'] as const;
const IMAGE = ['installImage', 'schematic', ...ADDITIONS] as const;
/** They answer one question, so a level that gives one replaces all. */
const DISK = ['installDisk', 'installDiskSelector', 'preinstalled'] as const;
/** What a config of another tool's takes from the top of the file and from its role. */
const OF_ANY_NODE = new Set([
  'labels',
  'annotations',
  'taints',
  'mode',
  'allowDisk',
  'platform',
  'dhcp',
  'preinstalled',
  'rendering',
]);

export class Grouping {
  readonly issues: SpecIssue[] = [];
  /** Those that the file defines, by id, with the field that adds to each last, and the field of each extension. */
  readonly schematics = new Map<string, Schematic & { path: PropertyKey[]; places: Map<string, PropertyKey[]> }>();
  /** For a field that a node has from another level, the field's name there. */
  readonly origins = new Map<string, string>();
  readonly #ids = new Map<string, Schematic>();

  constructor(private readonly definitionIn: (file: string) => Definition | undefined) {}

  /** `levelsOf` gives a node's levels in their order, from the top of the file to the node itself. */
  content(written: WrittenContent, levelsOf: (index: number) => Fields[]): ClusterContent {
    const names = Object.keys(written.groups ?? {});
    const nodes = written.nodes.map((node, index) => {
      for (const [place, name] of (node.groups ?? []).entries()) {
        if (names.includes(name)) continue;
        const meant = nearest(name, names);
        const advice = meant ? `Did you mean "${meant}"?` : `Define ${shownKey(name)} under groups`;
        this.issues.push({
          path: ['nodes', index, 'groups', place],
          message: `is not a group of this file. ${advice}`,
        });
      }
      return this.#node(node, index, levelsOf(index));
    });
    const { installImage, schematic } = this.#image([{ path: [], fields: { ...written, patches: undefined } }]);
    return defined({ ...withoutImage(written), installImage, schematic, nodes });
  }

  #node(node: WrittenContent['nodes'][number], index: number, all: Fields[]): FileNode {
    const levels = all.map(({ path, fields: whole, copied: fields = whole }): Fields => {
      const general = !isRendered(node) && path[0] !== 'groups' && path[0] !== 'nodes';
      return {
        path,
        fields: general ? Object.fromEntries(Object.entries(fields).filter(([key]) => OF_ANY_NODE.has(key))) : fields,
      };
    });
    let merged: Fields['fields'] = {};
    for (const { path, fields } of levels) {
      const { vars: _vars, varsFiles: _files, patches: _patches, ...given }: Group = fields;
      const namesDisk = given.installDisk ?? given.installDiskSelector ?? given.preinstalled;
      const maps = (['labels', 'annotations', 'taints'] as const).map((key) => [
        key,
        given[key] ? { ...merged[key], ...given[key] } : merged[key],
      ]);
      merged = {
        ...merged,
        ...(namesDisk && Object.fromEntries(DISK.map((key) => [key, undefined]))),
        ...given,
        ...Object.fromEntries(maps),
      };
      for (const key of Object.keys(given))
        this.origins.set(fieldName(['nodes', index, key]), fieldName([...path, key]));
    }
    const hasImage = levels.some(({ fields }) => IMAGE.some((key) => fields[key] !== undefined));
    if (!isRendered(node)) this.#refuseBeside(node, levels);
    const image = hasImage && isRendered(node) ? this.#image(all) : {};
    return defined({ ...withoutImage({ ...node, ...merged }), installImage: undefined, ...image });
  }

  #refuseBeside(
    node: Pick<FileNode, 'name' | 'config'>,
    levels: readonly { path: PropertyKey[]; fields: Group }[],
  ): void {
    const source = node.config === undefined ? 'configDigest' : 'config';
    for (const { path, fields } of levels) {
      const whose = path[0] === 'nodes' ? '' : `the ${source} of ${node.name}`;
      for (const key of [...IMAGE, 'patches' as const].filter((it) => fields[it] !== undefined))
        this.issues.push({
          path: [...path, key],
          message: `has no effect beside ${whose || source}, which is used as it is`,
        });
    }
  }

  /** An image or an id replaces all that came before it, and nothing can be added to one. */
  #image(levels: readonly Fields[]): Pick<FileNode, 'installImage' | 'schematic'> {
    let closed: { by: string; installImage?: string; schematic?: string } | undefined;
    let base: Definition = {};
    let added: Fields[] = [];
    for (const level of levels) {
      const { path, fields } = level;
      const { installImage, schematic } = fields;
      const refuse = (key: string, message: string): unknown => this.issues.push({ path: [...path, key], message });
      if (installImage && schematic) refuse('schematic', 'cannot stand beside installImage: keep one');
      const id = typeof schematic === 'string' && isSchematicId(schematic) ? schematic.toLowerCase() : undefined;
      if (installImage ?? id) {
        closed = { by: fieldName([...path, installImage ? 'installImage' : 'schematic']), installImage, schematic: id };
        [base, added] = [{}, []];
      } else if (schematic) {
        closed = undefined;
        const definition = typeof schematic === 'string' ? this.definitionIn(schematic) : schematic;
        if (!definition) refuse('schematic', 'names a file that was not read: write its path out, with no expression');
        base = definition ?? {};
      }
      const addition = ADDITIONS.find((key) => Object.keys(fields[key] ?? {}).length > 0);
      if (closed && addition)
        refuse(
          addition,
          `cannot be added to ${closed.by}, whose content is not known: give that as extensions, or as a schematic's file`,
        );
      if (!closed && (addition ?? schematic)) added.push(level);
    }
    if (closed || added.length === 0) return { installImage: closed?.installImage, schematic: closed?.schematic };
    return { schematic: this.#define(base, added) };
  }

  #define(base: Definition, levels: readonly Fields[]): string {
    const { extraKernelArgs = [], systemExtensions } = base.customization ?? {};
    const places = new Map(
      levels.flatMap(({ path, fields }) =>
        (fields.extensions ?? []).map((it, index): [string, PropertyKey[]] => [
          it.includes('/') ? it : `siderolabs/${it}`,
          [...path, 'extensions', index],
        ]),
      ),
    );
    const listed = systemExtensions?.officialExtensions ?? [];
    const definition = {
      ...base,
      overlay: levels
        .map(({ fields }) => fields.overlay ?? (fields.schematic && base.overlay))
        .findLast((it) => typeof it === 'object'),
      customization: {
        ...base.customization,
        extraKernelArgs: [...extraKernelArgs, ...levels.flatMap(({ fields }) => fields.kernelArgs ?? [])],
        systemExtensions: {
          officialExtensions: [...listed, ...[...places.keys()].filter((it) => !listed.includes(it))],
        },
      },
    };
    const key = JSON.stringify(definition);
    const schematic = this.#ids.get(key) ?? schematicOf(definition);
    this.#ids.set(key, schematic);
    const last = levels.at(-1);
    const field = IMAGE.find((it) => last?.fields[it] !== undefined) ?? 'schematic';
    if (!this.schematics.has(schematic.id))
      this.schematics.set(schematic.id, { ...schematic, places, path: [...(last?.path ?? []), field] });
    return schematic.id;
  }
}

function withoutImage<T extends Omit<Group, 'patches'>>(fields: T): Omit<T, 'schematic' | (typeof ADDITIONS)[number]> {
  const { schematic: _schematic, extensions: _extensions, kernelArgs: _arguments, overlay: _overlay, ...rest } = fields;
  return rest;
}

function defined<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as T;
}
