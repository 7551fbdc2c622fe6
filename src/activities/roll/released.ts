// The two activities that only a run begun by release 0.1.0 schedules.
import type { NodePlan } from '../../domain/plan.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import { type ChangeJob, type ChangeOutcome, sendsOnly } from '../../domain/roll/job.js';
import { forecastQuorum } from '../../domain/roll/quorum.js';
import type { NodeChange } from '../../domain/roll/types.js';
import type { Spec } from '../../domain/spec/schema.js';
import { controlPlanesOf } from '../../domain/spec/views.js';
import { nodeKubernetesProblem, skewProblem } from '../../domain/upgrade/kubernetes-guards.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readTalosconfig } from '../store/secrets.js';
import { applyChange } from './apply-change.js';
import { awaitNode } from './await-node.js';
import { drainNode, uncordonNode } from './kubernetes.js';
import { planChanges } from './plan-changes.js';

/** `spec` has the configured nodes only. */
export function foreseeRoll(
  step: Step,
  { spec, etcdRunning }: { spec: Spec; etcdRunning: boolean },
): Promise<{ changes: [string, NodeChange][]; problems: Problem[] }> {
  return despiteOutages(step, spec.timeouts.reach, async () => {
    const { credentials } = await readTalosconfig(step, spec);
    const configured = spec.nodes.map((node): NodePlan => ({
      ...node,
      identity: undefined,
      state: 'configured',
      action: 'none',
    }));
    const { nodes, problems, software } = await planChanges(step, spec, credentials, configured, false);
    // Such a run has no stages and upgrades no Talos.
    const unsafe = [skewProblem(software), ...software.map((it) => nodeKubernetesProblem(it, it.running.version))];
    const evidence = await gatherEvidence(step, spec, credentials, controlPlanesOf(spec));
    return {
      changes: nodes.flatMap(({ name, change }): [string, NodeChange][] => (change ? [[name, change]] : [])),
      problems: [
        ...problems,
        ...unsafe.filter((it) => it !== undefined),
        ...forecastQuorum(spec, { nodes, etcdRunning }, evidence),
      ],
    };
  });
}

type Shared = Pick<ChangeJob, 'access' | 'settings' | 'controlPlanes' | 'gates' | 'onMesh'>;
type ReleasedNode = ChangeJob['node'] & Pick<ChangeJob, 'kubernetesName' | 'mayBeRenamed'>;

async function rollNode(step: Step, job: ChangeJob): Promise<ChangeOutcome> {
  const { name } = job.node;
  const afresh = (): Step => ({ ...step, startedAt: step.now() });
  try {
    if (job.drain) await drainNode(afresh(), job);
    const action = await applyChange(afresh(), job);
    if (action === 'needs-drain') return await rollNode(step, { ...job, drain: true });
    if (!sendsOnly(job) && (await awaitNode(afresh(), job)).cordoned) await uncordonNode(afresh(), job);
    return { name, action };
  } catch (error) {
    if (error instanceof ProblemError) return { name, problems: [...error.problems] };
    throw error;
  }
}

/** Rolls batch after batch, and stops after the first in which a node fails. */
export async function rollNodes(
  step: Step,
  { batches, sendOnly, ...shared }: Shared & { sendOnly: boolean; batches: ReleasedNode[][] },
): Promise<ChangeOutcome[]> {
  const outcomes: ChangeOutcome[] = [];
  for (const batch of batches) {
    const ending = batch.map(({ kubernetesName, mayBeRenamed, ...node }) =>
      rollNode(step, {
        ...shared,
        node,
        kubernetesName,
        mayBeRenamed,
        drain: false,
        call: { kind: 'config', sendOnly },
      }),
    );
    outcomes.push(...(await Promise.all(ending)));
    if (outcomes.some((outcome) => 'problems' in outcome)) break;
  }
  return outcomes;
}
