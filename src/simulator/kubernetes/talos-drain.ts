// The drain that Talos makes itself, in a graceful reset and in a legacy upgrade.
import { at, list, text } from '../data.js';
import type { Machine } from '../machine.js';
import type { Stored } from './objects.js';
import { evict } from './routes.js';
import type { KubeNode } from './state.js';

const CORDONED_BY_TALOS = 'talos.dev/cordoned';

function mustLeave({ body }: Stored): boolean {
  const owners = list(body, 'metadata.ownerReferences').map((owner) => text(owner, 'kind'));
  return (
    at(body, 'metadata.ownerReferences') !== undefined && !owners.includes('DaemonSet') && !owners.includes('Node')
  );
}

function setCordon(node: KubeNode, cordoned: boolean): void {
  node.unschedulable = cordoned;
  if (cordoned) node.annotations[CORDONED_BY_TALOS] = 'true';
  else delete node.annotations[CORDONED_BY_TALOS];
  node.resourceVersion += 1;
  node.machine?.record(cordoned ? 'cordoned' : 'uncordoned', 'by Talos');
}

/** Talos lifts no cordon but its own. */
export function uncordonAtBoot(node: KubeNode): void {
  if (node.unschedulable && CORDONED_BY_TALOS in node.annotations) setCordon(node, false);
}

/** A pod that a budget protects is waited for, and then stopped all the same. */
export function drain(machine: Machine, done: (error?: string) => void): void {
  const { node, sequencer, times, realm } = machine;
  if (!node) return done();
  const { cluster } = node;
  if (!realm?.apiServer()?.etcd.healthy || cluster.nodes.get(node.name) !== node)
    return sequencer.after(times.talosDrain, () => done('cordonAndDrainNode: context deadline exceeded'));
  if (!node.unschedulable) setCordon(node, true);
  const evictAll = (): Stored[] =>
    cluster.pods(node.name).filter((pod) => mustLeave(pod) && evict(cluster, pod.namespace, pod.name)[0] === 429);
  if (evictAll().length === 0) return done();
  sequencer.after(times.talosDrain, () => {
    for (const { namespace, name } of evictAll()) {
      cluster.objects.delete('Pod', namespace, name);
      machine.record('budget-overridden', `${namespace}/${name}`);
    }
    done();
  });
}
