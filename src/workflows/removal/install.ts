import { hardwareIn } from '../../domain/apply/members.js';
import type { ClusterPlan, PlanStep } from '../../domain/apply/steps.js';
import { sameHardware } from '../../domain/identity.js';
import { hasLabels } from '../../domain/labels.js';
import type { NodePlan } from '../../domain/plan.js';
import { diskIdentityOf } from '../../domain/preflight/install-disk.js';
import { nodeProblem, ProblemError, throwIfAny } from '../../domain/problems.js';
import { problemsFor } from '../../domain/removal/successor.js';
import type { RemovalPlan } from '../../domain/removal/types.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import { controlPlanesOf } from '../../domain/spec/views.js';
import { recordApplied } from '../apply/record.js';
import { setLabels } from '../first-boot/labels.js';
import { Provisioning } from '../first-boot/provisioning.js';
import { awaitCni, awaitEtcd, bootstrapOnce, checkHealth } from '../first-boot/steps.js';
import type { Change } from '../run/lock.js';
import { planAllNodes } from './plan.js';

/** Whether an install touches only the machine and the disk that were shown. A machine that was reset has no disk erased. */
function isAsShown({ successor, departures: [old] }: RemovalPlan, found: NodePlan): boolean {
  const [shown, hardware] = [successor?.hardware ?? old?.member.hardware, hardwareIn(found)];
  const sameDisk = JSON.stringify(diskIdentityOf(found.disk)) === JSON.stringify(diskIdentityOf(successor?.disk));
  return (!shown || !hardware || sameHardware(shown, hardware)) && (!found.disk || sameDisk);
}

/** Gives the node's new machine its config, unless it has that, and waits until it runs it. Returns what was found before. */
export async function install(change: Change, plan: RemovalPlan, node: SpecNode): Promise<ClusterPlan> {
  const { run, spec } = change;
  const found = await planAllNodes(run, spec);
  throwIfAny(problemsFor(node, found));
  if (found.nodes.some((it) => it.name === node.name && it.state === 'maintenance' && !isAsShown(plan, it))) {
    const evidence = 'has another machine or install disk than was shown, and was sent nothing';
    throw new ProblemError(nodeProblem('PlanStale', node, evidence, 'Run the same command again.'));
  }
  // With etcd running this makes no call. It puts the control plane on record before it can hold data.
  if (node.role === 'controlplane') await bootstrapOnce(run, spec, plan.identity);
  run.show(spec.cluster, [node]);
  run.phase('nodes', `${node.name} to converge`);
  await new Provisioning(change, found).all([node]);
  await recordApplied(change, plan.identity, {
    members: found.nodes.filter(({ name }) => name === node.name),
    reached: false,
  });
  return found;
}

/** Waits for the new node's vote, and for the cluster's health. False where another node is down, which that would only wait for. */
export async function passGates(change: Change, before: ClusterPlan, node: SpecNode): Promise<boolean> {
  const { run, spec } = change;
  const up = new Set(
    before.nodes.flatMap(({ name, state }) => (name === node.name || state === 'configured' ? name : [])),
  );
  if (node.role === 'controlplane') {
    run.phase('etcd');
    await awaitEtcd(
      run,
      spec,
      controlPlanesOf(spec).filter(({ name }) => up.has(name)),
    );
  }
  const steps: PlanStep[] = hasLabels(node) ? [{ kind: 'labels', nodes: [node.name], changed: true }] : [];
  await setLabels({ ...change, spec: { ...spec, nodes: [node] } }, { ...before, steps });
  if (up.size < spec.nodes.length) return false;
  await checkHealth(run, spec, await awaitCni(run, spec));
  run.node(node.name, 'healthy');
  return true;
}
