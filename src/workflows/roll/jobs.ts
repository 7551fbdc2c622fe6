import type { ClusterIdentity, Plan } from '../../domain/plan.js';
import type { ChangeJob, Gates } from '../../domain/roll/job.js';
import { hasRun } from '../../domain/roll/order.js';
import type { NodeChange } from '../../domain/roll/types.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { accessOf, memberOf } from '../../domain/spec/views.js';
import { storeKubeconfig } from '../first-boot/steps.js';
import type { Change } from '../run/lock.js';

/** Makes the job of each node that a run changes. The warnings say what those jobs will not wait for. */
export interface Jobs {
  jobFor(node: SpecNode, details: Pick<ChangeJob, 'call' | 'drain' | 'pause'>): ChangeJob;
  warnings: string[];
}

function warningsOf({ etcd, ready, apiDown }: Gates): string[] {
  if (!etcd) return ['etcd has not been seen running, so no node was drained, or awaited in etcd or Kubernetes.'];
  if (apiDown) return ['The Kubernetes API did not answer before the roll, so no control plane waited for it.'];
  return ready ? [] : ['No Kubernetes node was Ready before the roll, so none was awaited as Ready.'];
}

/** A cluster may need the very change that is rolled, so its nodes are held only to what it has now. */
export async function prepareJobs(
  { run, spec, released }: Change,
  plan: Plan,
  identity: ClusterIdentity,
  repaired: readonly SpecNode[] = [],
): Promise<Jobs> {
  const planned = new Map(plan.nodes.map((node) => [node.name, node]));
  const nodes = spec.nodes.filter(
    (node) => planned.get(node.name)?.state === 'configured' || repaired.some(({ name }) => name === node.name),
  );
  const members = nodes.map((node) => memberOf(spec, node));
  const access = { ...accessOf(spec), kubeconfig: spec.kubeconfig };
  let gates: Gates = { etcd: false, ready: false };
  let kubernetesNames = new Map<string, string>();
  if (hasRun(plan)) {
    await storeKubeconfig(run, { ...spec, nodes }, identity);
    const { names, noneReady, apiDown } = await run.step(
      'findKubernetesNames',
      { access, members },
      {
        summary: 'Find the Node of each machine',
        waitingFor: "the list of Kubernetes's nodes",
        budget: spec.timeouts.reach,
      },
    );
    // With a single node, an earlier roll may itself be why none is Ready.
    gates = {
      etcd: true,
      ready: !noneReady || (plan.nodes.length === 1 && plan.nodes[0]?.change?.resumed === true),
      apiDown,
    };
    kubernetesNames = new Map(names);
  }
  const mayBeRenamed = ({ resumed, renames }: Partial<NodeChange> = {}): boolean =>
    Boolean(released || resumed || renames);
  const controlPlanes = members.filter(({ role }) => role === 'controlplane');
  const shared = { access, settings: spec.roll, controlPlanes, gates, onMesh: spec.mesh?.clusterTraffic ?? false };
  return {
    warnings: warningsOf(gates),
    jobFor: (node, details) => ({
      ...shared,
      ...details,
      node: { ...node, ...memberOf(spec, node) },
      hardware: planned.get(node.name)?.hardware,
      kubernetesName: kubernetesNames.get(node.name),
      mayBeRenamed: mayBeRenamed(planned.get(node.name)?.change),
    }),
  };
}
