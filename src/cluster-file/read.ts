import { dirname, resolve } from 'node:path';
import { rollIssues } from '../domain/gates/own.js';
import { type Problem, ProblemError } from '../domain/problems.js';
import { fieldName } from '../domain/spec/parse.js';
import { MAX_SPEC_BYTES, type Spec, type SpecIssue } from '../domain/spec/schema.js';
import { Coercer } from './coerce.js';
import { missingFields, repeatedValues } from './early-rules.js';
import { fileIssues } from './rules.js';
import { type ClusterContent, clusterFileSchema, clusterJsonSchema, isRendered } from './schema.js';
import { type Fields, flawError, flawOf, flawProblem, schemaIssues } from './source.js';
import { checkDraft, fileMeshIssues, storeKeyIssues } from './spec-rules.js';
import { readText } from './text.js';
import { parseTree, yamlOf } from './tree.js';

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
  /** The value of a field as YAML, with each number spelled as it was written. */
  yamlAt(path: readonly PropertyKey[]): string;
}

const DISK_FIELDS = ['installDisk', 'installDiskSelector'] as const;
/** Two keys for each tool, since one alone may be a slip in a cluster.yaml. */
const KEYS_OF_OTHER_TOOLS = [
  [/^clusterName:/m, /^[ -]+(ipAddress|host):/m],
  [/^version: v1alpha1/m, /^machine:/m],
];

/** Text pasted from a page has no-break spaces where YAML needs plain ones, and may still have its code fence. */
export function asTyped(text: string): string {
  const spaced = text.replace(/^[ \u00a0-]*(?:[\w<./-]+:[ \u00a0]+)?/gm, (start) => start.replaceAll('\u00a0', ' '));
  return spaced.replace(/^```\w* *$/gm, '');
}

/** An empty value counts as none, but for these a wrong default makes new secrets, erases a disk or cuts a node off. */
function emptyFields(content: ClusterContent, fields: Fields): SpecIssue[] {
  const empty = (path: PropertyKey[], value: unknown, advice: string): SpecIssue[] =>
    value === undefined && fields.has(fieldName(path))
      ? [{ path, message: `is empty: ${advice}, or remove the line` }]
      : [];
  const hasDefaultDisk = (content.installDisk ?? content.installDiskSelector) !== undefined;
  return [
    ...empty(['secrets'], content.secrets, "name the cluster's secrets bundle"),
    ...content.nodes.flatMap((node, index) => [
      ...empty(['nodes', index, 'publicAddress'], node.publicAddress, 'write none for a node behind NAT'),
      ...(hasDefaultDisk && isRendered(node) ? DISK_FIELDS : []).flatMap((field) =>
        empty(['nodes', index, field], node.installDisk ?? node.installDiskSelector, 'name the disk to erase'),
      ),
    ]),
  ];
}

/** Checks the text of a cluster.yaml. It opens none of the files that the text names. */
export function parseClusterFile(text: string, path: string): ClusterFile {
  const { tree, flaws } = parseTree(asTyped(text));
  if (!tree) throw flawError(path, flaws);
  const reader = new Coercer();
  const { fields, hints } = reader;
  const data = reader.read({ at: tree.at, value: tree }, [clusterJsonSchema()], []);
  const shape = clusterFileSchema.safeParse(data);
  const refusal = (issues: SpecIssue[]): ProblemError => {
    const hinted = issues.map((issue) => {
      const hint = hints.get(fieldName(issue.path));
      return hint === undefined ? issue : { ...issue, message: `${issue.message}. Did you mean "${hint}"?` };
    });
    return flawError(path, [...flaws, ...reader.flaws, ...hinted.map((issue) => flawOf(fields, issue))]);
  };
  if (!shape.success)
    throw refusal([...schemaIssues(shape.error, fields), ...missingFields(data), ...repeatedValues(data)]);

  const content = shape.data;
  const draft = checkDraft(content);
  const issues = [
    ...missingFields(data),
    ...fileIssues(content),
    ...fileMeshIssues(content),
    ...emptyFields(content, fields),
    ...(draft.valid ? [...storeKeyIssues(content, draft.spec), ...rollIssues(draft.spec.roll)] : draft.issues),
  ];
  if (!draft.valid || flaws.length + reader.flaws.length + issues.length > 0) throw refusal(issues);
  const { cluster, store, talosconfigKey, timeouts, nodes } = draft.spec;
  return {
    path,
    folder: dirname(resolve(path)),
    content,
    access: { cluster, store, talosconfigKey, timeouts },
    configKeys: new Map(nodes.map((node) => [node.name, node.configKey])),
    problemAt: (issue, type) => flawProblem(path, flawOf(fields, issue), type),
    yamlAt(field) {
      const entry = fields.get(fieldName(field));
      if (!entry) throw new Error(`The file has no ${fieldName(field)}.`);
      return yamlOf(entry.value);
    },
  };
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
  if (file.read) return parseClusterFile(file.text, path);
  const next = file.missing ? 'Check the path, or write a new file with: firstboot init' : 'Name a cluster.yaml.';
  throw new ProblemError({ type: 'InvalidSpec', message: `${path} ${file.why}.`, next });
}
