// The steps of an upgrade that are for the whole cluster.
import { type ClusterPlan, stepsOf } from '../../domain/apply/steps.js';
import { toMs } from '../../domain/duration.js';
import { chunks } from '../../domain/roll/order.js';
import { accessOf } from '../../domain/spec/views.js';
import { PULLS_AT_ONCE } from '../../domain/upgrade/steps.js';
import type { Change } from '../run/lock.js';

const NODES_IN_A_STEP = 100;
/** A DaemonSet replaces its pods one at a time. */
const ROLLOUT_MS_A_NODE = 30_000;

/** Every image reaches every node before any is drained or changed. */
export async function prepareUpgrade({ run, spec }: Change, plan: ClusterPlan): Promise<void> {
  const access = accessOf(spec);
  const versions = new Map(plan.nodes.map(({ name, talosVersion }) => [name, talosVersion]));
  for (const { nodes: names, talos } of stepsOf(plan.steps, 'pull')) {
    run.phase('pulling');
    const pulling = new Set(names);
    const all = spec.nodes.flatMap((node) =>
      pulling.has(node.name) ? [{ ...node, talosVersion: versions.get(node.name) ?? '' }] : [],
    );
    const images = talos ? `the installer of Talos ${talos.to}` : 'the images of Kubernetes';
    for (const nodes of chunks(all, NODES_IN_A_STEP)) {
      const budget = `${Math.ceil(nodes.length / PULLS_AT_ONCE) * toMs(spec.timeouts.converge)}ms`;
      await run.step(
        'pullImages',
        { access, nodes, what: talos ? 'talos' : 'kubernetes' },
        { summary: `Pull ${images}`, waitingFor: `the nodes to pull ${images}`, budget },
      );
    }
  }
  if (stepsOf(plan.steps, 'manifests').length === 0) return;
  const summary = "Record that Talos's manifests are due";
  await run.step('noteManifestsDue', access, { summary, waitingFor: 'the store', budget: spec.timeouts.reach });
}

/** Returns its warnings. */
export function syncManifests({ run, spec }: Change, plan: ClusterPlan): Promise<string[]> {
  const source = plan.nodes.find(({ role, state }) => role === 'controlplane' && state === 'configured');
  if (!source || stepsOf(plan.steps, 'manifests').length === 0) return Promise.resolve([]);
  run.phase('manifests');
  const { name, address } = source;
  const budget = `${toMs(spec.timeouts.cni) + spec.nodes.length * ROLLOUT_MS_A_NODE}ms`;
  return run.step(
    'syncManifests',
    { access: { ...accessOf(spec), kubeconfig: spec.kubeconfig }, node: { name, address }, budget },
    { summary: "Apply Talos's own manifests", waitingFor: "Talos's own manifests to roll out", budget },
  );
}
