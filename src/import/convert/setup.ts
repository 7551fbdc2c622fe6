// What another tool's files come to, before they are laid out as a cluster.yaml.
import type { Role } from '../../domain/spec/fields.js';
import type { Inventory } from '../inventory.js';
import type { Values } from './values.js';

export type Fields = Record<string, unknown>;

export interface Patch {
  /** The file or the field that it came from. */
  origin: string;
  /** Where the old tool had it. Without one, it goes wherever its nodes allow. */
  scope?: 'all' | 'role' | undefined;
  /** With firstboot's expressions in place of the old tool's. */
  documents: unknown[];
  /** The user's file, where firstboot can use it as it is. */
  file?: string | undefined;
  /** The translation of the user's file, with its comments. */
  text?: string | undefined;
  /** It overrides the hostname or the install settings, which come after all shared patches. */
  isLate?: boolean | undefined;
}

/** A node's config as the old tool rendered it, or as the node runs it. */
export interface Reference {
  text: string;
  documents: unknown[];
}

export interface OldNode {
  name: string;
  role: Role;
  address: string;
  reference: Reference;
  /** The Talos version that it reports. */
  running?: string | undefined;
}

export interface NodeSetup {
  /** In the order in which the old tool applies them. */
  patches: Patch[];
  vars?: Fields | undefined;
  /** Its Image Factory schematic, and the file that holds it as it is. */
  schematic?: { content: unknown; file?: string | undefined } | undefined;
}

export interface Setup {
  nodes: Map<string, NodeSetup>;
  /** For a worker that is added later, where the cluster has none yet. */
  workerPatches?: Patch[] | undefined;
  /** How the source spells a field of cluster.yaml, where that is an expression. */
  spelled?: Fields | undefined;
}

export interface Translation {
  inventory: Inventory;
  nodes: readonly OldNode[];
  values: Values;
  notes: Set<string>;
}

/** Its message completes "it ...", and quotes no value. */
export class Untranslatable extends Error {}
