// A rotation as the store has it. None of this is a secret.
import { z } from 'zod';
import type { Problem } from '../problems.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import { controlPlanesOf, type NodeRef } from '../spec/views.js';
import { PARTS, SECRET_NAMES, type SecretName } from './stages.js';

/** An operator writes this, with the configs that it names. */
export const rotationSchema = z.object({
  formatVersion: z.literal(1),
  /** It begins with the day on which it was drafted. */
  id: z.string(),
  /**
   * A `draft` has changed nothing. `storing` lasts until the bundle, the pins and the prepared spec are the new ones.
   * One that is `adopted` was made with talosctl, and has no stages.
   */
  state: z.enum(['draft', 'storing', 'stored', 'adopted']),
  only: z.enum(PARTS).optional(),
  replaces: z.array(z.enum(SECRET_NAMES)),
  /** For each pin, its digest before the rotation and after each stage. The first is a control plane's. */
  chains: z.array(z.array(z.string())),
  /** Of this rotation and all before it: the SHA-256 of each secret that one has made or replaced, which may be pruned. */
  spent: z.array(z.string()),
  /** Likewise, the ids of the bootstrap tokens. A snapshot from before brings their Secrets back. */
  tokenIds: z.array(z.string()),
});

/** A run writes this before it sends a stage to any node. */
export const progressSchema = z.object({
  formatVersion: z.literal(1),
  id: z.string(),
  /** How many stages have begun, and when the last of them did. */
  begun: z.int(),
  since: z.number(),
  done: z.boolean(),
});

export type RotationRecord = z.output<typeof rotationSchema>;
export type Progress = z.output<typeof progressSchema>;

export type Rotation = RotationRecord & Progress;

export function isOpen(rotation: Rotation | undefined): rotation is Rotation & { done: false } {
  return (rotation?.state === 'storing' || rotation?.state === 'stored') && !rotation.done;
}

/** By each digest in it. */
export function chainsOf({ chains }: Pick<RotationRecord, 'chains'>): Map<string, string[]> {
  return new Map(chains.flatMap((chain) => chain.map((digest) => [digest, chain])));
}

/** The spec with each node's pin as it is after that many stages. */
export function afterStages(spec: Spec, rotation: RotationRecord, count: number | ((node: SpecNode) => number)): Spec {
  const chains = chainsOf(rotation);
  const nodes = spec.nodes.map((node) => {
    const digest = chains.get(node.configDigest)?.at(typeof count === 'number' ? count : count(node));
    return digest === undefined ? node : { ...node, configDigest: digest };
  });
  return { ...spec, nodes };
}

/**
 * The pins of a cluster whose rotation is half done, given the digest that each node runs. A new machine joins as the
 * control planes are: a token that none of them has yet would keep it out.
 */
export function asRunning(spec: Spec, rotation: Rotation, live: ReadonlyMap<string, string | undefined>): Spec {
  const [chains, { begun }] = [chainsOf(rotation), rotation];
  const countOf = ({ name }: NodeRef): number | undefined => {
    const digest = live.get(name) ?? '';
    const count = chains.get(digest)?.lastIndexOf(digest, begun) ?? -1;
    return count < 0 ? undefined : count;
  };
  const counts = controlPlanesOf(spec).flatMap((node) => countOf(node) ?? []);
  const joining = counts.length > 0 ? Math.max(...counts) : begun;
  return afterStages(spec, rotation, (node) => countOf(node) ?? joining);
}

export function rotateCommand({ only }: Pick<RotationRecord, 'only'>): string {
  return `firstboot rotate${only ? ` --only ${only}` : ''}`;
}

export function halfDoneProblem(cluster: string, rotation: RotationRecord): Problem {
  return {
    type: 'ClusterBusy',
    message: `The rotation of ${cluster}'s keys is half done, and its old keys may still work.`,
    next: `Finish it with: ${rotateCommand(rotation)}. If a node has died, first run: firstboot replace`,
  };
}

export const ADOPT_ADVICE =
  'If its CAs were rotated with talosctl, give the new talosconfig to: firstboot rotate --adopt';

export interface RotationResult {
  cluster: string;
  replaced: SecretName[];
  /** The backup that it began with. */
  snapshot?: string | undefined;
  /** The nodes that it has rebooted. */
  rebooted: string[];
  warnings?: string[];
}
