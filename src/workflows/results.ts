// The result of each changing workflow, from what its walk has done.
import { ApplicationFailure } from '@temporalio/workflow';
import type { RetireResult } from '../domain/bootstrap/retirement.js';
import type { AnyPlan, Gates } from '../domain/plan/plan.js';
import { stepsOf } from '../domain/plan/steps.js';
import { listOf } from '../domain/problems.js';
import { departedNode, leftoverWarnings } from '../domain/removal/action.js';
import type { Departure, DestroyResult, RemoveResult, ReplaceResult } from '../domain/removal/types.js';
import type { RestoreResult } from '../domain/restore/types.js';
import type { ApplyResult, FirstBootResult, PowerResult } from '../domain/results.js';
import type { RollResult } from '../domain/roll/types.js';
import type { RotationResult } from '../domain/rotation/record.js';
import { Walk } from './walk.js';

function warned(warnings: readonly string[]): { warnings?: string[] } {
  return warnings.length > 0 ? { warnings: [...new Set(warnings)] } : {};
}

/** For what a step of every such plan has set. */
function sure<T>(value: T | undefined): T {
  if (value === undefined)
    throw ApplicationFailure.nonRetryable('The plan lacked a step that its result needs.', 'WorkerFault');
  return value;
}

function gateWarnings({ etcd, ready, apiDown }: Gates): string[] {
  if (!etcd) return ['etcd has not been seen running, so no node was drained, or awaited in etcd or Kubernetes.'];
  if (apiDown) return ['The Kubernetes API did not answer before the roll, so no control plane waited for it.'];
  return ready ? [] : ['No Kubernetes node was Ready before the roll, so none was awaited as Ready.'];
}

function hasRoll({ steps }: AnyPlan): boolean {
  return stepsOf(steps, 'update', 'kubernetes', 'manifests').length > 0;
}

function rolled({ first, changed, done }: Walk): RollResult {
  const nodes = first.nodes.map(({ name, address, state }) => ({
    name,
    address,
    action: changed.get(name) ?? (state === 'configured' || state === 'held' ? 'unchanged' : 'skipped'),
  }));
  const staged = nodes.filter(({ action }) => action === 'staged').map(({ name }) => name);
  const reboot = `Staged, and not converged before a reboot: ${listOf(staged)}. To reboot them in order, set their mode to reboot and run: firstboot up`;
  return {
    cluster: first.cluster,
    nodes,
    converged: staged.length === 0,
    ...warned([
      ...(hasRoll(first) ? gateWarnings(first.gates) : []),
      ...(done.manifestWarnings ?? []),
      ...(staged.length > 0 ? [reboot] : []),
    ]),
  };
}

export function rollResult(walk: Walk): RollResult {
  const result = rolled(walk);
  const skipped = result.nodes.filter(({ action }) => action === 'skipped').map(({ name }) => name);
  const left = `Skipped, since they are in maintenance mode or wait for bootstrap: ${listOf(skipped)}. A first boot takes them on: firstboot up`;
  const warnings = [result.warnings, walk.warnings, walk.first.notUpgraded, skipped.length > 0 && [left]];
  return { ...result, ...warned(warnings.flatMap((it) => it || [])) };
}

export function rebootResult(walk: Walk): RollResult {
  const { nodes, cluster, warnings = [] } = rolled(walk);
  const behind = walk.first.notUpgraded ?? [];
  return { cluster, nodes, converged: behind.length === 0, ...warned([...warnings, ...walk.warnings, ...behind]) };
}

export function powerResult({ first, powered, done, warnings }: Walk): PowerResult {
  const nodes = first.nodes.flatMap(({ name, address }) => {
    const action = powered.get(name);
    return action ? { name, address, action } : [];
  });
  return { cluster: first.cluster, nodes, snapshot: done.snapshot, ...warned([...first.warnings, ...warnings]) };
}

export function rotationResult({ first, changed, done, warnings }: Walk): RotationResult {
  return {
    cluster: first.cluster,
    replaced: sure(stepsOf(first.steps, 'rotated')[0]).replaces,
    snapshot: done.snapshot,
    rebooted: [...changed].flatMap(([name, action]) => (action === 'rebooted' ? name : [])),
    ...warned([...(first.notUpgraded ?? []), ...warnings]),
  };
}

export function bootResult({ first, installed, done, warnings }: Walk): FirstBootResult {
  return {
    cluster: first.cluster,
    nodes: first.nodes.map(({ name, address }) => ({
      name,
      address,
      action: installed.has(name) ? 'applied' : 'unchanged',
    })),
    bootstrap: sure(done.bootstrap),
    kubeconfig: sure(done.kubeconfig),
    healthy: true,
    ...warned(warnings),
  };
}

export function applyResult(walk: Walk): ApplyResult {
  const { first, done, installed } = walk;
  const roll = rolled(walk);
  if (!done.healthy) {
    const notInstalled = first.nodes.flatMap(({ name, state }) =>
      state === 'maintenance' && !installed.has(name) ? name : [],
    );
    return { state: 'staged', cluster: first.cluster, roll, notInstalled, warnings: roll.warnings ?? [] };
  }
  return {
    ...bootResult(walk),
    state: 'healthy',
    ...(hasRoll(first) && { roll }),
    schedules: done.schedules ?? [],
    ...(done.ingress && { ingress: done.ingress }),
    ...warned([...(first.notUpgraded ?? []), ...(roll.warnings ?? []), ...walk.warnings]),
  };
}

function departuresOf({ first }: Walk): Departure[] {
  return 'departures' in first ? first.departures : [];
}

export function removeResult(walk: Walk): RemoveResult {
  const { plan, done, changed, warnings } = walk;
  const departures = departuresOf(walk);
  return {
    cluster: plan.cluster,
    node: departures.map(departedNode)[0],
    snapshot: done.snapshot,
    meshUpdated: [...changed.keys()],
    ...(done.ingress && { ingress: done.ingress }),
    ...warned([
      ...warnings,
      ...departures.flatMap(leftoverWarnings),
      ...((plan.command === 'destroy' ? plan.warnings : plan.notUpgraded) ?? []),
    ]),
  };
}

export function replaceResult(walk: Walk): ReplaceResult {
  const { plan, done } = walk;
  const replaced = stepsOf(plan.steps, 'record').find((it) => it.replaced)?.replaced;
  const { name, address } = sure(plan.nodes.find((it) => it.name === replaced));
  return { ...removeResult(walk), installed: { name, address }, healthy: done.healthy ?? false };
}

export function destroyResult(walk: Walk): DestroyResult {
  const { cluster, snapshot, warnings = [] } = removeResult(walk);
  const { schedules = [], generation } = walk.done;
  return {
    cluster,
    nodes: departuresOf(walk).map(departedNode),
    snapshot,
    schedules,
    generation: sure(generation),
    ...warned(warnings),
  };
}

export function retireResult({ plan, done }: Walk): RetireResult {
  return { cluster: plan.cluster, state: 'retired', generation: sure(done.generation) };
}

export function restoreResult({ plan, done, installed, saved, warnings }: Walk): RestoreResult {
  const { snapshot, wipes } = sure('wipes' in plan ? plan : undefined);
  return {
    cluster: plan.cluster,
    snapshot,
    recoveredOn: sure(done.recoveredOn),
    wiped: wipes.map(({ name }) => name),
    installed: plan.nodes.flatMap(({ name }) => (installed.has(name) ? name : [])),
    saved: [...saved],
    kubeSystemUid: sure(done.kubeSystemUid),
    kubeletsRestarted: done.kubeletsRestarted ?? [],
    healthy: true,
    ...warned([...plan.warnings, ...warnings]),
  };
}
