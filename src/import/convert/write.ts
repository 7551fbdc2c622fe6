// The text of the converted cluster.yaml, and of the files that it names.
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { Document, isMap as isYamlMap, isScalar, stringify } from 'yaml';
import { same } from '../../domain/config/diff.js';
import { isMap } from '../../domain/config/tree.js';
import { comment } from '../../init/new-file.js';
import { YAML_STYLE } from './blanks.js';
import { conflict, fileNameOf, groupOf, keyOf, layOut, type PlacedNode } from './layout.js';
import type { Fields, Patch } from './setup.js';

export interface DraftNode extends PlacedNode {
  /** Those that are its alone. */
  fields: Fields;
  /** Those that nodes may share. */
  image: Fields;
}

export interface Draft {
  path: string;
  folder: string;
  remarks: string[];
  top: Fields;
  /** The comment above a field, such as one for Renovate. */
  comments: ReadonlyMap<string, string>;
  nodes: DraftNode[];
  workerPatches: Patch[];
}

export interface Written {
  text: string;
  files: Map<string, string>;
  /** The patches behind each entry, by the JSON of its path in cluster.yaml. */
  places: Map<string, Patch[]>;
}

const MOST_LINES_INLINE = 25;

export function pathFrom(clusterFile: string, file: string): string {
  const way = relative(dirname(resolve(clusterFile)), resolve(file)) || '.';
  return /^[~\s@[{]/.test(way) && !isAbsolute(way) ? `./${way}` : way;
}

function merged(a: unknown, b: unknown): unknown {
  if (!isMap(a) || !isMap(b)) return b ?? a;
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, merged(a[key], b[key])]));
}

/** Neighbouring settings of the v1alpha1 document read better as one patch. */
function runsOf(patches: readonly Patch[]): Patch[][] {
  const isSetting = ({ file, text, documents }: Patch): boolean =>
    !file && !text && !/"kind"|"\$patch"/.test(JSON.stringify(documents));
  const runs: Patch[][] = [];
  for (const patch of patches) {
    const run = runs.at(-1);
    const joins = (it: Patch): boolean => isSetting(it) && !conflict(it, patch) && keyOf(it) !== keyOf(patch);
    if (isSetting(patch) && run?.every(joins)) run.push(patch);
    else runs.push([patch]);
  }
  return runs;
}

function pruned(fields: Fields, needed?: string): Fields | undefined {
  const kept = Object.entries(fields).filter(
    ([key, it]) => key === needed || (it !== undefined && !same(it, []) && !same(it, {})),
  );
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

class Writer {
  readonly files = new Map<string, string>();
  readonly places = new Map<string, Patch[]>();

  constructor(private readonly draft: Draft) {}

  entries(place: (string | number)[], patches: readonly Patch[] = []): unknown[] {
    return runsOf(patches).map((run, index) => {
      this.places.set(JSON.stringify([...place, index]), run);
      const [first] = run;
      if (first?.file) return pathFrom(this.draft.path, first.file);
      const document = run.flatMap(({ documents }) => documents).reduce(merged);
      const text = first?.text ?? stringify(document, YAML_STYLE);
      if (!first || (!first.text && text.split('\n').length <= MOST_LINES_INLINE)) return document;
      const stem = join(
        this.draft.folder,
        fileNameOf(first, String(this.draft.nodes[Number(place[1])]?.name ?? place[1])),
      );
      let path = `${stem}.yaml`;
      const isTaken = (): boolean => /\/(values|secrets)\.yaml$/.test(path) || (this.files.get(path) ?? text) !== text;
      for (let count = 2; isTaken(); count++) path = `${stem}-${count}.yaml`;
      this.files.set(path, text);
      return pathFrom(this.draft.path, path);
    });
  }

  content(): Fields {
    const { nodes, top, workerPatches } = this.draft;
    const { shared, groups, own } = layOut(nodes);
    const images = new Map<string, DraftNode[]>();
    for (const node of nodes)
      images.set(JSON.stringify(node.image), [...(images.get(JSON.stringify(node.image)) ?? []), node]);
    const [roles, alone]: [Fields, Set<DraftNode>] = [{}, new Set()];
    for (const sharing of images.size > 1 ? images.values() : []) {
      const [first] = sharing;
      if (!first || !pruned(first.image)) continue;
      if (sharing.length === 1) alone.add(first);
      else if (
        same(
          sharing,
          nodes.filter(({ role }) => role === first.role),
        )
      )
        roles[first.role] = first.image;
      else groupOf(groups, sharing, nodes, 'image').fields = first.image;
    }
    const { vars, varsFiles, ...fields } = top;
    const content = {
      ...fields,
      ...(images.size === 1 && nodes[0]?.image),
      varsFiles,
      vars,
      patches: pruned({
        all: this.entries(['patches', 'all'], shared.all),
        controlplane: this.entries(['patches', 'controlplane'], shared.controlplane),
        worker: this.entries(['patches', 'worker'], [...shared.worker, ...workerPatches]),
      }),
      roles,
      groups: Object.fromEntries(
        groups.map(({ name, fields: set, patches }) => [
          name,
          pruned({ ...set, patches: this.entries(['groups', name, 'patches'], patches) }),
        ]),
      ),
      nodes: nodes.map((node, index) =>
        pruned({
          name: node.name,
          role: node.role,
          ...node.fields,
          groups: groups.filter((group) => group.nodes.includes(node.name)).map(({ name }) => name),
          ...(alone.has(node) && node.image),
          patches: this.entries(['nodes', index, 'patches'], own.get(node.name)),
        }),
      ),
    };
    // In a file with none of these, firstboot fills in no text that is for another program.
    return pruned(content, pruned({ varsFiles, groups }) ? undefined : 'vars') ?? {};
  }
}

export function write(draft: Draft): Written {
  const writer = new Writer(draft);
  const document = new Document(writer.content(), YAML_STYLE);
  for (const { key } of isYamlMap(document.contents) ? document.contents.items : []) {
    if (!isScalar(key)) continue;
    key.commentBefore = draft.comments.get(String(key.value)) ?? null;
    key.spaceBefore = ['vars', 'patches', 'roles', 'groups', 'nodes'].includes(String(key.value));
  }
  const remarks = draft.remarks.map((remark) => comment(remark).join('\n')).join('\n#\n');
  return { text: `${remarks}\n${document.toString(YAML_STYLE)}`, files: writer.files, places: writer.places };
}
