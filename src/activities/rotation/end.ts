// The end of a rotation: the proof that the old CAs are refused, and the records.
import { mapBounded, NODES_AT_ONCE } from '../../adapters/each.js';
import { lastPrepared } from '../../adapters/store/catalog.js';
import { specIn } from '../../adapters/store/prepared.js';
import { progressRecord } from '../../adapters/store/rotation.js';
import { appliedSpec } from '../../domain/plan/finish.js';
import type { StepNode, StepOf } from '../../domain/plan/steps.js';
import { label } from '../../domain/problems.js';
import { withReached } from '../../domain/removal/record.js';
import { afterStages, type Rotation } from '../../domain/rotation/record.js';
import { controlPlanesOf } from '../../domain/spec/views.js';
import { type PlannedCluster, withNewBudget } from '../cluster.js';
import { amendApplied } from '../records.js';
import { despiteOutages, poll } from '../runtime/poll.js';
import { kubernetesVerdict, talosVerdict, unlessItDoes } from './credentials.js';
import { authoritiesOf, plannedRotation, waitInRotation } from './state.js';

async function awaitRefusals(cluster: PlannedCluster, rotation: Rotation, of: 'Talos' | 'Kubernetes'): Promise<void> {
  const { spec } = cluster;
  const { old, next } = await authoritiesOf(cluster, rotation, of);
  const [verdict, what] =
    of === 'Talos' ? [talosVerdict, 'the old talosconfig'] : [kubernetesVerdict, 'the old kubeconfig'];
  let left: StepNode[] = of === 'Talos' ? spec.nodes : controlPlanesOf(spec);
  await poll(cluster, { budget: spec.timeouts.converge }, async () => {
    const reasons = await mapBounded(left, NODES_AT_ONCE, async (node) =>
      unlessItDoes('refuses', await verdict(cluster, node, old, next.crt), label(node), what),
    );
    left = left.filter((_, index) => reasons[index] !== undefined);
    const reason = reasons.find((it) => it !== undefined);
    return reason === undefined ? { done: undefined } : waitInRotation(reason);
  });
}

export async function endRotation(cluster: PlannedCluster, { replaces }: StepOf<'rotated'>): Promise<void> {
  const { store, spec, runId } = cluster;
  const rotation = await plannedRotation(cluster);
  if (replaces.includes('talosCa')) await awaitRefusals(cluster, rotation, 'Talos');
  if (replaces.includes('kubernetesCa')) await awaitRefusals(cluster, rotation, 'Kubernetes');
  await despiteOutages(withNewBudget(cluster), spec.timeouts.reach, async () => {
    const finals = afterStages(spec, rotation, -1);
    // Only the prepared spec knows which version of its key holds each config.
    const prepared = specIn((await lastPrepared(store, spec).read()).value?.spec);
    const pins = new Map(prepared?.nodes.map((it) => [`${it.name} ${it.configDigest}`, it.configVersion]));
    await amendApplied(cluster, (record) => {
      // The rest of this run's spec may be ahead of the cluster.
      const applied = appliedSpec(record) ?? spec;
      const nodes = finals.nodes.map((final) => {
        const { name, configKey, configDigest } = final;
        const configVersion = pins.get(`${name} ${configDigest}`) ?? final.configVersion;
        return { ...(applied.nodes.find((it) => it.name === name) ?? final), configKey, configDigest, configVersion };
      });
      return withReached(record, { ...applied, nodes }, { at: new Date(cluster.now()).toISOString(), runId });
    });
    await progressRecord(store, spec).update((progress) => progress && { ...progress, done: true });
  });
}
