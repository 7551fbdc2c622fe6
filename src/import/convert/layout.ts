// Gives each patch the widest place in cluster.yaml at which it still has the effect that it had in the old order.
import { basename } from 'node:path';
import { same } from '../../domain/config/diff.js';
import { at, isMap, textAt } from '../../domain/config/tree.js';
import type { Role } from '../../domain/spec/fields.js';
import type { Fields, Patch } from './setup.js';

export interface PlacedNode {
  name: string;
  role: Role;
  patches: readonly Patch[];
}

export interface Group {
  name: string;
  nodes: string[];
  fields: Fields;
  patches: Patch[];
}

export interface Layout {
  shared: Record<'all' | Role, Patch[]>;
  groups: Group[];
  own: Map<string, Patch[]>;
}

/** In the order in which firstboot applies them. */
const [ALL, ROLE, GROUP, NODE] = [0, 1, 2, 3];

interface Entry {
  patch: Patch;
  nodes: PlacedNode[];
  level: number;
}

export const keyOf = ({ file, documents }: Patch): string => JSON.stringify(file ?? documents);

/** Whether the order of two values at one place matters. */
function clash(a: unknown, b: unknown): boolean {
  if (a === undefined || b === undefined || same(a, b)) return false;
  if (!isMap(a) || !isMap(b) || '$patch' in a || '$patch' in b) return true;
  return Object.keys(a).some((key) => Object.hasOwn(b, key) && clash(a[key], b[key]));
}

export function conflict(a: Patch, b: Patch): boolean {
  const isSameDocument = (x: unknown, y: unknown): boolean =>
    ['kind', 'name'].every((key) => at(x, key) === at(y, key));
  return a.documents.some((x) => b.documents.some((y) => isSameDocument(x, y) && clash(x, y)));
}

function widestLevel({ patch, nodes }: Entry, all: readonly PlacedNode[]): number {
  const roles = new Set(nodes.map(({ role }) => role));
  const isWhole = nodes.length === all.filter(({ role }) => roles.has(role)).length;
  if (patch.isLate || (nodes.length === 1 && (!isWhole || !patch.scope))) return NODE;
  if (!isWhole) return GROUP;
  return nodes.length === all.length && (patch.scope === 'all' || roles.size > 1) ? ALL : ROLE;
}

const isFromFile = ({ origin }: Patch): boolean => /^\S+\.\w+$/.test(origin);

function stemOf(patch: Patch): string {
  const [document] = patch.documents;
  const [top] = Object.values(isMap(document) ? document : {});
  const setting = textAt(document, 'kind')?.replace(/Config$/, '') ?? Object.keys(isMap(top) ? top : {})[0];
  return isFromFile(patch) ? basename(patch.origin).replace(/\..*/, '') : (setting ?? 'patch');
}

export function slugOf(text: string): string {
  const words = text.replace(/([a-z])([A-Z])/g, '$1-$2').toLowerCase();
  return (
    words
      .replace(/[^a-z\d]+/g, '-')
      .replace(/^[\d-]+|-$/g, '')
      .slice(0, 40) || 'patch'
  );
}

/** A patch that was no file is named for its place in cluster.yaml. */
export function fileNameOf(patch: Patch, place: string): string {
  const kind = textAt(patch.documents[0], 'kind') && stemOf(patch);
  return slugOf(isFromFile(patch) ? stemOf(patch) : [place, kind].filter(Boolean).join('-'));
}

/** The group of exactly these nodes. A new one is named for their role, or else for what they share. */
export function groupOf(
  groups: Group[],
  nodes: readonly PlacedNode[],
  all: readonly PlacedNode[],
  stem: string,
): Group {
  const names = nodes.map(({ name }) => name);
  const found = groups.find((group) => same(group.nodes, names));
  if (found) return found;
  const role = nodes[0]?.role;
  const isRole = same(
    all.filter((node) => node.role === role).map(({ name }) => name),
    names,
  );
  const plain = isRole
    ? role === 'worker'
      ? 'workers'
      : 'control-planes'
    : nodes.length === all.length
      ? 'every-node'
      : slugOf(stem);
  let name = plain;
  for (let count = 2; groups.some((group) => group.name === name); count++) name = `${plain}-${count}`;
  const group: Group = { name, nodes: names, fields: {}, patches: [] };
  groups.push(group);
  return group;
}

export function layOut(nodes: readonly PlacedNode[]): Layout {
  const entries = new Map<string, Entry>();
  const lists = nodes.map((node) => {
    const repeats = new Map<string, number>();
    return node.patches.map((patch) => {
      const count = (repeats.get(keyOf(patch)) ?? 0) + 1;
      repeats.set(keyOf(patch), count);
      const entry = entries.get(count + keyOf(patch)) ?? { patch, nodes: [], level: ALL };
      entries.set(count + keyOf(patch), entry);
      entry.nodes.push(node);
      if (patch.isLate) entry.patch = patch;
      return entry;
    });
  });
  for (const entry of entries.values()) entry.level = widestLevel(entry, nodes);
  const pairs = lists.flatMap((list) =>
    list.flatMap((late, index) =>
      list.slice(0, index).flatMap((early) => (conflict(early.patch, late.patch) ? [{ early, late }] : [])),
    ),
  );
  for (let moved = true; moved;) {
    moved = false;
    for (const { early, late } of pairs) {
      // Two groups have no order between them that holds for every node.
      const apart =
        early.level === GROUP &&
        !same(
          early.nodes.map(({ name }) => name),
          late.nodes.map(({ name }) => name),
        );
      const least = apart || (early.level === GROUP && late.nodes.length === 1) ? NODE : early.level;
      moved ||= late.level < least;
      late.level = Math.max(late.level, least);
    }
  }

  const entriesAt = (list: Entry[] | undefined, level: number): Entry[] =>
    list?.filter((it) => it.level === level) ?? [];
  const patchesAt = (list: Entry[] | undefined, level: number): Patch[] =>
    entriesAt(list, level).map(({ patch }) => patch);
  const ofRole = (role: Role): Patch[] => patchesAt(lists[nodes.findIndex((node) => node.role === role)], ROLE);
  const groups: Group[] = [];
  for (const entry of new Set(lists.flatMap((list) => entriesAt(list, GROUP))))
    groupOf(groups, entry.nodes, nodes, stemOf(entry.patch)).patches.push(entry.patch);
  return {
    shared: { all: patchesAt(lists[0], ALL), controlplane: ofRole('controlplane'), worker: ofRole('worker') },
    groups,
    own: new Map(nodes.map(({ name }, index) => [name, patchesAt(lists[index], NODE)])),
  };
}
