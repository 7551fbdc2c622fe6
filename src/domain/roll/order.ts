import type { RollNodePlan } from './types.js';

/** Each is one activity, so this bounds a roll's history whatever the number of workers. */
const MOST_LEGS = 40;

/**
 * The nodes that a roll works on. A node that an earlier roll stopped at comes first, so that no other is touched while
 * it is not back. A control plane whose mesh key changes comes before that, while the others still reach each other.
 * One whose etcd is down comes next: it has no vote to lose, and the others have to wait for it.
 */
export function inRollOrder(nodes: readonly RollNodePlan[], role: RollNodePlan['role']): RollNodePlan[] {
  const rank = ({ change }: RollNodePlan): number =>
    change?.rekey === 'own' ? 0 : change?.resumed ? 1 : change?.ailing ? 2 : 3;
  return nodes
    .filter((node) => node.role === role && node.action === 'update' && node.change)
    .toSorted((a, b) => rank(a) - rank(b));
}

function chunks<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** Splits workers into batches, and those into legs. Workers that an earlier roll stopped at get their own batches. */
export function legsOf(workers: readonly RollNodePlan[], batchSize: number): RollNodePlan[][][] {
  const batches = [true, false].flatMap((resumed) =>
    chunks(
      workers.filter(({ change }) => change?.resumed === resumed),
      batchSize,
    ),
  );
  return chunks(batches, Math.max(1, Math.ceil(batches.length / MOST_LEGS)));
}
