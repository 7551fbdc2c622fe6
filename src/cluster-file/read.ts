import { dirname, resolve } from 'node:path';
import { rollIssues } from '../domain/gates/own.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { fieldName } from '../domain/spec/parse.js';
import { MAX_SPEC_BYTES, type Spec, type SpecIssue } from '../domain/spec/schema.js';
import { missingFields, repeatedValues } from './early-rules.js';
import { FieldReader, guideOf } from './field-reader.js';
import { FieldFiller } from './fill-fields.js';
import { Grouping } from './groups.js';
import { type NamedFiles, readNamedFiles } from './named-files.js';
import { parseTree } from './parse-tree.js';
import { fileIssues } from './rules.js';
import {
  type ClusterContent,
  clusterFileSchema,
  clusterJsonSchema,
  type FileNode,
  type Group,
  groupSchema,
  isRendered,
  type WrittenContent,
} from './schema.js';
import { type Definition, definitionSchema } from './schematic.js';
import { type Fields, flawError, flawOf, flawProblem } from './source.js';
import { checkDraft, fileMeshIssues, storeKeyIssues } from './spec-rules.js';
import { asTyped, readText } from './text.js';
import { childOf, type Flaw, itemsOf, type Tree } from './tree.js';
import { Scopes, sharedLevels } from './values.js';

export interface ClusterFile {
  /** As the user gave it, for messages. */
  path: string;
  /** What the paths in the file are relative to. */
  folder: string;
  content: ClusterContent;
  /** Where its secrets are kept, with the spec's defaults filled in. */
  access: Pick<Spec, 'cluster' | 'store' | 'talosconfigKey' | 'timeouts'>;
  /** The store key of each node's config, by node name. */
  configKeys: ReadonlyMap<string, string>;
  /** A problem that starts with the file, line, column and name of a field. */
  problemAt(issue: SpecIssue, type?: Problem['type']): Problem;
  /** A field as it was written. */
  treeAt(path: readonly PropertyKey[]): Tree | undefined;
  schematics: Grouping['schematics'];
  /** They hold stand-ins for the secrets. */
  scopes: Scopes;
  named: NamedFiles;
  /** Whether it has `vars`, `varsFiles` or `groups` anywhere. */
  hasVariables: boolean;
}

const DISK_FIELDS = ['installDisk', 'installDiskSelector'] as const;
/** Two keys for each tool, since one alone may be a slip in a cluster.yaml. */
const KEYS_OF_OTHER_TOOLS = [
  [/^clusterName:/m, /^[ -]+(ipAddress|host):/m],
  [/^version: v1alpha1/m, /^machine:/m],
];

/** An empty value counts as none, but for these a wrong default makes new secrets, erases a disk or cuts a node off. */
function emptyFields(content: WrittenContent, merged: ClusterContent, fields: Fields): SpecIssue[] {
  const empty = (path: PropertyKey[], value: unknown, advice: string): SpecIssue[] =>
    value === undefined && fields.has(fieldName(path))
      ? [{ path, message: `is empty: ${advice}, or remove the line` }]
      : [];
  const mayGetDisk = (node: FileNode | undefined): unknown =>
    [merged, node].some((it) => it?.installDisk ?? it?.installDiskSelector ?? it?.patches);
  return [
    ...empty(['secrets'], content.secrets, "name the cluster's secrets bundle"),
    ...content.nodes.flatMap((node, index) => [
      ...empty(['nodes', index, 'publicAddress'], node.publicAddress, 'write none for a node behind NAT'),
      ...(mayGetDisk(merged.nodes[index]) && isRendered(node) ? DISK_FIELDS : []).flatMap((field) =>
        empty(['nodes', index, field], node.installDisk ?? node.installDiskSelector, 'name the disk to erase'),
      ),
    ]),
  ];
}

function check(tree: Tree, path: string, named: NamedFiles): ClusterFile {
  const flaws = [...named.flaws];
  const scopes = new Scopes(tree, named.trees);
  const filler = new FieldFiller(scopes);
  const filled = filler.file(tree);
  const reader = new FieldReader();
  const { fields } = reader.coercer;
  const { data, value: written } = reader.read(filled, clusterFileSchema, clusterJsonSchema(), []);
  const refusal = (issues: SpecIssue[]): ProblemError => {
    // A field whose expression failed still holds that expression, of which the schema has nothing to add.
    const rest = reader.flaws(issues).filter(({ at }) => !filler.failed.has(at));
    return flawError(path, [...flaws, ...filler.flaws, ...rest]);
  };
  const missing = missingFields(data, filler.hasDefaults(tree));
  if (!written) throw refusal([...missing, ...repeatedValues(data)]);

  const definitions = new Map<string, Definition | undefined>();
  const grouping = new Grouping((file) => {
    const content = named.trees.get(file);
    if (!content) return undefined;
    if (!definitions.has(file)) {
      const own = new FieldReader();
      definitions.set(file, own.read(content, definitionSchema, guideOf(definitionSchema), []).value);
      flaws.push(...own.flaws());
    }
    return definitions.get(file) ?? {};
  });
  let groupGuide: unknown;
  const content = grouping.content(written, (index) =>
    scopes.levelsOf(index).map(({ path: level, tree: source }) => {
      const fixed = level.reduce<unknown>(
        (it, key) => (it as Record<PropertyKey, unknown> | undefined)?.[key],
        written,
      ) as Group;
      const defaults = level[0] === 'nodes' ? undefined : filler.defaults(source, index);
      const own = defaults && reader.read(defaults, groupSchema, (groupGuide ??= guideOf(groupSchema)), level).value;
      return { path: level, fields: { ...fixed, ...own }, ...(level.length === 0 && { copied: own ?? {} }) };
    }),
  );
  const empty = emptyFields(written, content, fields);
  for (const [field, origin] of grouping.origins) {
    const entry = fields.get(origin);
    if (entry) fields.set(field, entry);
  }
  const emptyDisks = sharedLevels(tree)
    .flatMap((level) => DISK_FIELDS.map((field) => [...level.path, field]))
    .filter((field) => fields.has(fieldName(field)) && itemsOf(fields.get(fieldName(field))?.value).length === 0)
    .map((field) => ({ path: field, message: 'is empty: name the disk to erase, or remove the line' }));
  const draft = checkDraft(content);
  const issues = [
    ...missing,
    ...grouping.issues,
    ...fileIssues(content),
    ...fileMeshIssues(content),
    ...empty,
    ...emptyDisks,
    ...(draft.valid ? [...storeKeyIssues(content, draft.spec), ...rollIssues(draft.spec.roll)] : draft.issues),
  ];
  if (!draft.valid || flaws.length + filler.flaws.length + reader.flaws(issues).length > 0) throw refusal(issues);
  const { cluster, store, talosconfigKey, timeouts, nodes } = draft.spec;
  const levels = [tree, ...itemsOf(childOf(tree, 'nodes')), ...sharedLevels(tree).map((it) => it.tree)];
  return {
    path,
    folder: dirname(resolve(path)),
    content,
    access: { cluster, store, talosconfigKey, timeouts },
    configKeys: new Map(nodes.map((node) => [node.name, node.configKey])),
    schematics: grouping.schematics,
    scopes,
    named,
    hasVariables: levels.some(
      (it) => it.kind === 'map' && ['vars', 'varsFiles', 'groups'].some((key) => it.entries.has(key)),
    ),
    problemAt: (issue, type) => flawProblem(path, flawOf(fields, issue), type),
    treeAt: (field) => fields.get(fieldName(field))?.value,
  };
}

function treeOf(text: string, path: string): { tree: Tree; flaws: Flaw[] } {
  const { tree, flaws } = parseTree(asTyped(text));
  if (!tree) throw flawError(path, flaws);
  return { tree, flaws };
}

/** Checks the text of a cluster.yaml. It opens none of the files that the text names. */
export function parseClusterFile(text: string, path: string): ClusterFile {
  const { tree, flaws } = treeOf(text, path);
  return check(tree, path, { trees: new Map(), encrypted: new Map(), flaws });
}

/** The same, with the values and schematics that the text names. Nothing is decrypted. */
export async function readClusterText(text: string, path: string): Promise<ClusterFile> {
  const { tree, flaws } = treeOf(text, path);
  const named = await readNamedFiles(tree, path);
  // Without a file's values, each expression that reads one would be an error of its own.
  if (named.flaws.length > 0) throw flawError(path, [...flaws, ...named.flaws]);
  return check(tree, path, { ...named, flaws });
}

/** The message of each error in the text of a cluster.yaml. */
export function errorsInClusterFile(text: string, path: string): string[] {
  try {
    parseClusterFile(text, path);
    return [];
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    return error.problems.map(({ message }) => message);
  }
}

/** Throws a ProblemError of type InvalidSpec that holds every error, each with its file, line and column. */
export async function readClusterFile(path: string): Promise<ClusterFile> {
  const file = await readText(path, MAX_SPEC_BYTES);
  if (file.read && KEYS_OF_OTHER_TOOLS.some((keys) => keys.every((key) => key.test(file.text)))) {
    const message = `${path} is a file of talhelper, topf or talosctl, not a cluster.yaml. Nothing was changed.`;
    throw new ProblemError({ type: 'InvalidSpec', message, next: 'Write one from it with: firstboot import <file>' });
  }
  if (file.read) return readClusterText(file.text, path);
  const next = file.missing ? 'Check the path, or write a new file with: firstboot init' : 'Name a cluster.yaml.';
  throw new ProblemError({ type: 'InvalidSpec', message: `${path} ${file.why}.`, next });
}
