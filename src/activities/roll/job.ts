// One change of one node, as its step in the plan gives it.
import type { Gates } from '../../domain/plan/plan.js';
import { type StageStep, stepsOf, type UpdateStep } from '../../domain/plan/steps.js';
import { declaredNode } from '../../domain/removal/candidates.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { type Member, memberOf, type NodeRef } from '../../domain/spec/views.js';
import type { StepRef } from '../authority.js';
import { type Cluster, type PlannedCluster } from '../cluster.js';

/** What is done to a node between its drain and its return. */
export type NodeCall =
  | { kind: 'config'; rebootOnly?: boolean | undefined }
  | { kind: 'kubernetes' }
  /** With `lastTry`, a node that returns as it was has failed, also where no reply showed that it got the call. */
  | { kind: 'talos'; from: string; to: string; lastTry?: boolean | undefined; back?: string; early?: true };

/** One change of one configured node. */
export interface ChangeJob extends Pick<
  UpdateStep,
  'hardware' | 'from' | 'to' | 'reboot' | 'drain' | 'held' | 'movesFrom' | 'goesBack'
> {
  cluster: Cluster;
  spec: Spec;
  node: SpecNode & Member;
  call: NodeCall;
  /** The control planes whose votes the guard counts. */
  controlPlanes: NodeRef[];
  gates: Gates;
  kubernetesName?: string | undefined;
  mayBeRenamed: boolean;
  /** The size of its batch in a roll. Each node of a larger one is polled less often. */
  batchSize: number;
  /** The config is a stage of a rotation. */
  rotates?: boolean;
}

export type TalosJob = ChangeJob & { call: Extract<NodeCall, { kind: 'talos' }> };

export function changeJob(
  cluster: PlannedCluster,
  step: UpdateStep | StageStep,
  input: StepRef & { lastTry?: boolean | undefined },
): ChangeJob {
  const { spec, plan } = cluster;
  const named = ({ name }: { name: string }): boolean => name === input.node;
  const turn = step.kind === 'update' ? { ...step, name: step.node.name } : step.batches.flat().find(named);
  const batch =
    step.kind === 'update'
      ? stepsOf(plan.steps, 'update').filter((it) => it.batch === step.batch)
      : step.batches.find((it) => it.some(named));
  const declared = declaredNode({ spec, node: turn?.name ?? '' });
  const { hardware, kubernetesName, change } = plan.nodes.find(({ name }) => name === declared.name) ?? {};
  const {
    talos,
    reboot = false,
    drain = false,
    movesFrom,
    goesBack,
  } = step.kind === 'update' ? step : ({} as Partial<UpdateStep>);
  const earlier = plan.steps.slice(0, input.step);
  const installed = new Set(stepsOf(earlier, 'install', 'repair').map(({ node }) => node.name));
  const moved = new Set(stepsOf(earlier, 'update').map(({ node }) => node.name));
  const controlPlanes = plan.nodes.flatMap(({ name, address, role, state, answersAt }) => {
    if (role !== 'controlplane' || (state !== 'configured' && !installed.has(name))) return [];
    return { name, address: state === 'configured' && !moved.has(name) ? (answersAt ?? address) : address };
  });
  const mode = step.kind === 'kubernetes' ? 'no-reboot' : movesFrom ? 'reboot' : declared.mode;
  return {
    cluster,
    spec,
    node: { ...declared, ...memberOf(spec, declared), mode },
    call: talos
      ? { kind: 'talos', ...talos, lastTry: input.lastTry }
      : step.kind === 'update'
        ? { kind: 'config', rebootOnly: step.rebootOnly }
        : { kind: 'kubernetes' },
    from: turn?.from ?? '',
    to: turn?.to ?? '',
    ...(turn?.held && { held: turn.held }),
    ...(movesFrom && { movesFrom }),
    ...(goesBack && { goesBack }),
    hardware,
    reboot,
    drain,
    controlPlanes,
    kubernetesName,
    gates: goesBack ? { etcd: false, ready: false } : plan.gates,
    mayBeRenamed: Boolean(change?.resumed || change?.renames),
    batchSize: Math.max(1, batch?.length ?? 0),
  };
}
