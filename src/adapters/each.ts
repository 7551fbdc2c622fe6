import PQueue from 'p-queue';

/** How many nodes one activity reads at a time. */
export const NODES_AT_ONCE = 32;

/** Maps with a bound on the work in flight, keeping the order. After a failure no more is started. */
export async function mapBounded<Item, Result>(
  items: readonly Item[],
  concurrency: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const queue = new PQueue({ concurrency });
  try {
    return await Promise.all(items.map((item) => queue.add(() => work(item), { throwOnTimeout: true })));
  } finally {
    queue.clear();
  }
}
