// The labels, annotations and taints that firstboot sets through the Kubernetes API.
import { z } from 'zod';
import { type KubernetesNode, matchNodes } from './readiness.js';
import { LABEL_FIELDS, type NodeLabels } from './spec/labels.js';
import type { Spec, SpecNode } from './spec/schema.js';
import { membersOf } from './spec/views.js';

/** Lists the keys that firstboot has set on a Node, so that it removes those and no others. */
export const OWNED_ANNOTATION = 'talos-firstboot/owned';

const keys = z.array(z.string()).default([]);
const ownedSchema = z.object({ formatVersion: z.literal(1), labels: keys, annotations: keys, taints: keys });

export interface Taint {
  key: string;
  value?: string | undefined;
  effect: string;
}

export interface LabeledNode {
  labels: Record<string, string>;
  annotations: Record<string, string>;
  taints: Taint[];
}

/** Without the empty maps. */
export function labelsOf(source: NodeLabels): NodeLabels {
  return Object.fromEntries(
    LABEL_FIELDS.flatMap((field) => (Object.keys(source[field] ?? {}).length > 0 ? [[field, source[field]]] : [])),
  );
}

export function hasLabels(source: NodeLabels): boolean {
  return Object.keys(labelsOf(source)).length > 0;
}

export function taintsOf({ taints = {} }: NodeLabels): Taint[] {
  return Object.entries(taints).map(([key, text]) => {
    const [effect = '', value] = text.split(':').toReversed();
    return { key, ...(value && { value }), effect };
  });
}

/** The nodes that have any now or had any at the last run, and whether that differs. Undefined if there is none. */
export function labelChanges(
  nodes: readonly SpecNode[],
  before: readonly SpecNode[],
): { nodes: string[]; changed: boolean } | undefined {
  const earlier = new Map(before.map((node) => [node.name, node]));
  const text = (it: NodeLabels = {}): string =>
    JSON.stringify(
      LABEL_FIELDS.map((field) => Object.entries(it[field] ?? {}).toSorted(([a], [b]) => (a < b ? -1 : 1))),
    );
  const concerned = nodes.filter((node) => hasLabels(node) || hasLabels(earlier.get(node.name) ?? {}));
  const changed = concerned.filter((node) => text(node) !== text(earlier.get(node.name)));
  if (concerned.length === 0) return undefined;
  return { nodes: (changed.length > 0 ? changed : concerned).map(({ name }) => name), changed: changed.length > 0 };
}

function ownedKeys({ annotations }: LabeledNode): z.output<typeof ownedSchema> {
  const none = ownedSchema.parse({ formatVersion: 1 });
  try {
    return ownedSchema.parse(JSON.parse(annotations[OWNED_ANNOTATION] ?? ''));
  } catch {
    return none;
  }
}

function mapPatch(
  now: Record<string, string>,
  wanted: Record<string, string>,
  owned: readonly string[],
): Record<string, string | null> {
  return Object.fromEntries<string | null>([
    ...owned.filter((key) => Object.hasOwn(now, key) && !Object.hasOwn(wanted, key)).map((key) => [key, null] as const),
    ...Object.entries(wanted).filter(([key, value]) => now[key] !== value),
  ]);
}

export interface NodePatch {
  labels: Record<string, string | null>;
  annotations: Record<string, string | null>;
  /** The whole list, since a merge patch replaces it. Undefined where it stays. */
  taints: Taint[] | undefined;
}

/** Undefined for a Node that is as declared. */
export function patchFor(node: LabeledNode, declared: NodeLabels): NodePatch | undefined {
  const owned = ownedKeys(node);
  const mark = Object.fromEntries(LABEL_FIELDS.map((field) => [field, Object.keys(declared[field] ?? {}).toSorted()]));
  const annotations = {
    ...declared.annotations,
    ...(hasLabels(declared) && { [OWNED_ANNOTATION]: JSON.stringify({ formatVersion: 1, ...mark }) }),
  };
  const wanted = taintsOf(declared);
  const same = (a: Taint) => (b: Taint) =>
    a.key === b.key && (a.value ?? '') === (b.value ?? '') && a.effect === b.effect;
  const ours = new Set([...owned.taints, ...wanted.map(({ key }) => key)]);
  const kept = node.taints.filter((taint) => !ours.has(taint.key) || wanted.some(same(taint)));
  const added = wanted.filter((taint) => !kept.some(same(taint)));
  const patch = {
    labels: mapPatch(node.labels, declared.labels ?? {}, owned.labels),
    annotations: mapPatch(node.annotations, annotations, [...owned.annotations, OWNED_ANNOTATION]),
    taints: added.length > 0 || kept.length < node.taints.length ? [...kept, ...added] : undefined,
  };
  return patch.taints || Object.keys({ ...patch.labels, ...patch.annotations }).length > 0 ? patch : undefined;
}

/** The declared nodes whose Node lacks something that they declare, or still has something that they no longer do. */
export function mislabelledNodes(
  spec: Spec,
  nodes: readonly KubernetesNode[],
  labelled: readonly (LabeledNode & { name: string })[],
): string[] {
  const byName = new Map(labelled.map((node) => [node.name, node]));
  const { declared } = matchNodes(membersOf(spec), nodes);
  return spec.nodes.flatMap((node, index) => {
    const found = byName.get(declared[index]?.node?.name ?? '');
    return found && patchFor(found, node) ? node.name : [];
  });
}
