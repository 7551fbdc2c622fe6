// The commands of a run that release 0.1.0 began, where they differ from today's. Its history holds them in this order.
import type { ClusterPlan } from '../domain/apply/steps.js';
import { toMs } from '../domain/duration.js';
import type { NodePlan, Plan } from '../domain/plan.js';
import type { ChangeJob, ChangeOutcome } from '../domain/roll/job.js';
import { chunks, updateSteps } from '../domain/roll/order.js';
import type { Spec } from '../domain/spec/schema.js';
import type { Run } from './run/run.js';

const MOST_ACTIVITIES = 40;

export function preflight(run: Run, spec: Spec): Promise<Plan> {
  run.phase('preflight');
  const plan = { summary: 'Check every pin, config and machine', waitingFor: 'preflight', budget: spec.timeouts.reach };
  return run.step('preflight', spec, plan);
}

export async function planRoll(run: Run, spec: Spec): Promise<ClusterPlan> {
  const found = await preflight(run, spec);
  const configured = spec.nodes.filter((_, index) => found.nodes[index]?.state === 'configured');
  if (configured.length === 0) return { ...found, steps: [], digest: '' };
  const forecast = await run.step(
    'foreseeRoll',
    { spec: { ...spec, nodes: configured }, etcdRunning: found.etcdRunning },
    { summary: 'Compare the nodes with their pins', waitingFor: 'each live config', budget: spec.timeouts.reach },
  );
  const changes = new Map(forecast.changes);
  const nodes = found.nodes.map((node): NodePlan => {
    const change = changes.get(node.name);
    const refused = node.action === 'refuse' || forecast.problems.some((it) => it.node === node.name);
    return node.state === 'configured'
      ? { ...node, change, action: refused ? 'refuse' : change ? 'update' : 'none' }
      : node;
  });
  const plan = { ...found, nodes, problems: [...found.problems, ...forecast.problems] };
  return { ...plan, steps: updateSteps(spec, plan), digest: '' };
}

/** The batches that each activity takes. */
export function partsOf(batches: ChangeJob[][]): ChangeJob[][][] {
  return chunks(batches, Math.max(1, Math.ceil(batches.length / MOST_ACTIVITIES)));
}

export function rollNodes(run: Run, batches: ChangeJob[][]): Promise<ChangeOutcome[]> {
  const [first, second] = batches.flat();
  if (!first) return Promise.resolve([]);
  const { access, settings, controlPlanes, gates, onMesh, call } = first;
  const nodes = batches.map((batch) =>
    batch.map(({ node, kubernetesName, mayBeRenamed }) => ({ ...node, kubernetesName, mayBeRenamed })),
  );
  const each = toMs(access.timeouts.reach) + toMs(settings.drainTimeout) + toMs(access.timeouts.converge);
  return run.step(
    'rollNodes',
    {
      access,
      settings,
      controlPlanes,
      gates,
      onMesh,
      sendOnly: call.kind === 'config' && call.sendOnly,
      batches: nodes,
    },
    {
      summary: 'Bring nodes to their pinned configs',
      waitingFor: 'the pinned config to be taken',
      node: second ? undefined : first.node.name,
      budget: `${batches.length * each}ms`,
    },
  );
}
