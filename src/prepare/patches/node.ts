// What the patches of one node are made from.
import type { ClusterContent, FileNode } from '../../cluster-file/schema.js';
import { at, documentsOfKind, isMap } from '../../domain/config/tree.js';

/** How a node's config is rendered. A node keeps what it began with, so that a newer firstboot changes no node. */
export interface Rendering {
  /** 1 is that of firstboot 0.1.0. */
  edition: 1 | 2;
  /** Talos 1.14's layout, which has documents in place of most of v1alpha1. */
  newLayout: boolean;
  /** These two are the whole cluster's, so a new node follows the nodes that it joins. */
  ipv6Ranges: boolean;
  flannelOnMesh: boolean;
  /** Whether Flannel was off in the node's earlier config, or for a new node in its cluster's. */
  wasWithoutFlannel: boolean;
  /** Whether its earlier config found its link by a selector, which it then keeps. */
  hadUplink: boolean;
  /** The installer of the node's earlier config, where that names no install disk. Null for any installer. */
  disklessWith?: string | null | undefined;
}

export interface PatchedNode {
  content: ClusterContent;
  node: FileNode;
  rendering: Rendering;
  meshAddress: string | undefined;
  /** Whether another tool has rendered its config. */
  given: boolean;
  /** The documents of that config, or else of the user's patches, in their order. */
  written: readonly unknown[];
}

export function document(kind: string, fields: object): object {
  return { apiVersion: 'v1alpha1', kind, ...fields };
}

/** What each of these documents has at a path of v1alpha1, or at its place in 1.14's layout. The last one wins. */
export function settingsIn(
  documents: readonly unknown[],
  path: string,
  moved?: [kind: string, path: string],
): unknown[] {
  return documents
    .map((it) =>
      at(it, 'kind') === undefined ? at(it, path) : moved && at(it, 'kind') === moved[0] ? at(it, moved[1]) : undefined,
    )
    .filter((value) => value !== undefined && value !== null);
}

export function hasKind(documents: readonly unknown[], ...kinds: string[]): boolean {
  return kinds.some((kind) => documentsOfKind(documents, kind).length > 0);
}

export function isDeletion(value: unknown): boolean {
  return isMap(value) && value['$patch'] === 'delete';
}
