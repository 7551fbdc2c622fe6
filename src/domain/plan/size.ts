// A plan is one payload of Temporal's, which takes 2 MB. The partitions of a thousand used disks would fill it.
import type { PlannedDisk } from '../preflight/install-disk.js';
import type { ClusterPlan } from './plan.js';

const MOST_CHARACTERS = 1_400_000;

type WithDisks = { disk?: PlannedDisk | undefined; systemDisk?: PlannedDisk | undefined };

function withPartitions<Entry extends WithDisks>(entry: Entry, most: number): Entry {
  const shortened = (['disk', 'systemDisk'] as const).flatMap((field) => {
    const { holds, volumes = [], more = 0 } = entry[field]?.contents ?? {};
    const contents = { holds, volumes: volumes.slice(0, most), more: more + volumes.length - most };
    return volumes.length > most ? [[field, { ...entry[field], contents }] as const] : [];
  });
  return { ...entry, ...Object.fromEntries(shortened) };
}

/** Lists fewer partitions until the plan fits: first in the nodes, which repeat their steps. What a disk holds stays. */
export function withinPayload<Plan extends Pick<ClusterPlan, 'nodes' | 'steps'>>(plan: Plan): Plan {
  return [Infinity, 2, 0].reduce((shortest, most) => {
    if (JSON.stringify(shortest).length <= MOST_CHARACTERS) return shortest;
    const steps = plan.steps.map((it) => ('disk' in it ? withPartitions(it, most) : it));
    return { ...plan, nodes: plan.nodes.map((it) => withPartitions(it, 0)), steps };
  }, plan);
}
