// The Temporal schedules of a cluster: verify/<name>, renew/<name> and, where the spec has them, ingress/<name> and backup/<name>.
// A schedule belongs to the cluster that its input names. Where another cluster of that name has those ids, each ends in
// @<mount>/<prefix>.
import {
  type Client,
  ScheduleAlreadyRunning,
  type ScheduleDescription,
  type ScheduleHandle,
  type ScheduleOptionsStartWorkflowAction,
  ScheduleOverlapPolicy,
  type Workflow,
} from '@temporalio/client';
import type { ClusterRef } from '../../domain/applied.js';
import { at } from '../../domain/config/tree.js';
import { toMs } from '../../domain/duration.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { INTERVAL_MEMO } from '../../domain/verify/lifetimes.js';
import { digestOfValue } from '../digest.js';
import { type Job, JOBS, orAbsent, type Slot, slotsOf } from './schedule-slots.js';

const DEFAULT_EVERY_MS = toMs('15m');

export interface ScheduleChange {
  id: string;
  action: 'created' | 'updated' | 'paused' | 'resumed' | 'deleted';
  /** Missing for a schedule that goes by a calendar. */
  everyMs: number | undefined;
  paused: boolean;
}

/** The cluster that is scheduled. `applied` says that the store has its applied spec, so that its name is enough. */
export interface Scheduled {
  spec: Spec;
  applied: boolean;
}

function inputOf({ spec, applied }: Scheduled): ClusterRef | Spec {
  const { cluster, store } = spec;
  if (applied)
    return store.mount === 'secret' && store.prefix === `talos/${cluster}` ? { cluster } : { cluster, store };
  // An approval to erase a disk is for one run, and must not lie about in a schedule.
  return { ...spec, nodes: spec.nodes.map(({ approved: _, ...node }) => node) };
}

function isWanted(job: Job, spec: Spec): boolean {
  return job === 'ingress' || job === 'backup' ? Boolean(spec[job]) : true;
}

/** Verify judges backups by the spec's interval, so their schedule has no other. */
function ownInterval(job: Job, { backup }: Spec): number | undefined {
  return job === 'backup' && backup ? Math.floor(toMs(backup.every) / 1000) * 1000 : undefined;
}

function verifyIn(slots: Slot[]): ScheduleDescription | undefined {
  return slots.find(({ job }) => job === 'verify')?.found;
}

function intervalOf({ spec }: ScheduleDescription): number | undefined {
  return spec.intervals?.[0]?.every;
}

function actionOf(
  { job, id }: Slot,
  target: Scheduled,
  taskQueue: string,
  everyMs: number | undefined,
): ScheduleOptionsStartWorkflowAction<Workflow> {
  return {
    type: 'startWorkflow',
    workflowType: JOBS[job].workflowType,
    workflowId: id,
    taskQueue,
    args: [inputOf(target)],
    ...(job === 'renew' && everyMs !== undefined && { memo: { [INTERVAL_MEMO]: everyMs } }),
  };
}

/** A renew run goes by the spec and the interval that it began with, so a change to its schedule takes a new one. */
async function renewAfresh(handle: ScheduleHandle): Promise<void> {
  // Of two requests that reach a schedule together, Temporal may keep only the later. A read waits for the earlier.
  await handle.describe();
  await handle.trigger(ScheduleOverlapPolicy.TERMINATE_OTHER);
}

/** Without `everyMs` it keeps its timing. It stays paused if it is. */
async function update(
  client: Client,
  slot: Slot,
  target: Scheduled,
  taskQueue: string,
  everyMs?: number,
): Promise<ScheduleChange | undefined> {
  const { job, id, found } = slot;
  if (!found) return undefined;
  let change: ScheduleChange | undefined;
  const handle = client.schedule.getHandle(id);
  const updating = handle.update((before) => {
    const interval = everyMs ?? intervalOf(before);
    const timing = everyMs === undefined ? before.spec : { intervals: [{ every: everyMs }] };
    // A renew run can work out the next start only of a plain interval.
    const plain = everyMs !== undefined || (!before.spec.intervals?.[0]?.offset && !before.spec.jitter);
    change = { id, action: 'updated', everyMs: interval, paused: before.state.paused };
    const { [INTERVAL_MEMO]: _, ...memo } = before.action.memo ?? {};
    return {
      spec: timing,
      action: { ...before.action, memo, ...actionOf(slot, target, taskQueue, plain ? interval : undefined) },
      policies: { ...before.policies, overlap: ScheduleOverlapPolicy.SKIP },
      state: before.state,
    };
  });
  const updated = await orAbsent(updating.then(() => change));
  if (job === 'renew' && updated?.paused === false) await renewAfresh(handle);
  return updated;
}

async function create(
  client: Client,
  slot: Slot,
  target: Scheduled,
  taskQueue: string,
  wantedMs: number,
  paused = false,
): Promise<ScheduleChange | undefined> {
  const { job, id } = slot;
  const everyMs = Math.min(wantedMs, JOBS[job].longestMs);
  try {
    const handle = await client.schedule.create({
      scheduleId: id,
      spec: { intervals: [{ every: everyMs }] },
      action: actionOf(slot, target, taskQueue, everyMs),
      policies: { overlap: ScheduleOverlapPolicy.SKIP },
      state: { paused },
    });
    // The option triggerImmediately allows overlaps, and the schedule then loses sight of that run.
    if (!paused) await handle.trigger(ScheduleOverlapPolicy.SKIP);
    return { id, action: 'created', everyMs, paused };
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    const now = (await slotsOf(client, target.spec)).find((it) => it.job === job);
    if (now?.found) return update(client, now, target, taskQueue, everyMs);
    if (now && now.id !== id) return create(client, now, target, taskQueue, wantedMs, paused);
    throw error;
  }
}

/** Acts on a schedule if it exists. */
async function change(
  client: Client,
  { job, found: before }: Slot,
  action: 'paused' | 'resumed' | 'deleted',
): Promise<ScheduleChange | undefined> {
  if (!before) return undefined;
  const handle = client.schedule.getHandle(before.scheduleId);
  if (action === 'resumed') {
    await handle.unpause('Resumed by firstboot schedule');
    if (job === 'renew') await renewAfresh(handle);
  } else {
    await handle.pause('Paused by firstboot schedule');
    // A renew run may be staying on for a short-lived credential. Only a paused schedule's list of runs is final.
    const running = job === 'renew' ? (await handle.describe()).info.runningActions : [];
    await Promise.allSettled(running.map(({ workflow }) => client.workflow.getHandle(workflow.workflowId).cancel()));
    if (action === 'deleted') await orAbsent(handle.delete());
  }
  return { id: before.scheduleId, action, everyMs: intervalOf(before), paused: action === 'paused' };
}

async function eachSlot(
  slots: Slot[],
  work: (slot: Slot) => Promise<ScheduleChange | undefined>,
): Promise<ScheduleChange[]> {
  return (await Promise.all(slots.map(work))).filter((result) => result !== undefined);
}

export function checkInterval(everyMs: number): number {
  if (everyMs >= 1000 && everyMs <= toMs('30d') && everyMs % 1000 === 0) return everyMs;
  const message = 'The interval must be whole seconds with a unit, from 1s to 30d.';
  throw new ProblemError({
    type: 'InvalidSpec',
    message,
    next: 'No schedule was changed. For example: firstboot schedule --every 15m',
  });
}

/** Creates or updates the schedules. Without `everyMs`, those that exist keep their interval; a new verify gets 15m. */
export async function scheduleCluster(
  client: Client,
  target: Scheduled,
  taskQueue: string,
  everyMs?: number,
): Promise<ScheduleChange[]> {
  if (everyMs !== undefined) checkInterval(everyMs);
  const slots = await slotsOf(client, target.spec);
  const verify = verifyIn(slots);
  const wantedMs = everyMs ?? (verify && intervalOf(verify)) ?? DEFAULT_EVERY_MS;
  return eachSlot(slots, async (slot) => {
    const { job } = slot;
    if (!isWanted(job, target.spec)) return change(client, slot, 'deleted');
    const own = ownInterval(job, target.spec);
    // The applied spec may not have the backup block yet, and a run then takes it from the schedule's.
    const scheduled = own ? { ...target, applied: false } : target;
    const updated = await update(
      client,
      slot,
      scheduled,
      taskQueue,
      own ?? (everyMs && Math.min(everyMs, JOBS[job].longestMs)),
    );
    return updated ?? create(client, slot, scheduled, taskQueue, own ?? wantedMs, verify?.state.paused);
  });
}

/**
 * For a spec that has just been applied. The schedules that exist then name the cluster, and keep their timing and
 * whether they are paused. A cluster that is scheduled gains or loses its ingress and backup schedules with the spec;
 * one that is not gets none.
 */
export async function updateSchedules(client: Client, spec: Spec, taskQueue: string): Promise<ScheduleChange[]> {
  const target = { spec, applied: true };
  const slots = await slotsOf(client, spec);
  const verify = verifyIn(slots);
  return eachSlot(slots, async (slot) => {
    const { job } = slot;
    if (!isWanted(job, spec)) return change(client, slot, 'deleted');
    const own = ownInterval(job, spec);
    const updated = await update(client, slot, target, taskQueue, own);
    if (updated || !verify || job === 'verify' || job === 'renew') return updated;
    return create(client, slot, target, taskQueue, own ?? intervalOf(verify) ?? DEFAULT_EVERY_MS, verify.state.paused);
  });
}

/**
 * What `updateSchedules` would do for a spec, with nothing changed. It leaves out a schedule that would go on starting
 * the same run at the same times.
 */
export async function scheduleChanges(client: Client, spec: Spec, taskQueue: string): Promise<ScheduleChange[]> {
  const slots = await slotsOf(client, spec);
  const verify = verifyIn(slots);
  const wanted = digestOfValue(inputOf({ spec, applied: false }));
  return slots.flatMap(({ job, id, found }): ScheduleChange[] => {
    const own = ownInterval(job, spec);
    if (!found) {
      if (!verify || job === 'renew' || !isWanted(job, spec)) return [];
      const everyMs = Math.min(own ?? intervalOf(verify) ?? DEFAULT_EVERY_MS, JOBS[job].longestMs);
      return [{ id, action: 'created', everyMs, paused: verify.state.paused }];
    }
    const everyMs = own ?? intervalOf(found);
    if (!isWanted(job, spec)) return [{ id, action: 'deleted', everyMs, paused: false }];
    const input = found.action.args?.[0];
    const otherSpec = at(input, 'nodes') !== undefined && digestOfValue(input) !== wanted;
    const differs = otherSpec || found.action.taskQueue !== taskQueue || everyMs !== intervalOf(found);
    return differs ? [{ id, action: 'updated', everyMs, paused: found.state.paused }] : [];
  });
}

export async function pauseSchedules(client: Client, cluster: ClusterRef): Promise<ScheduleChange[]> {
  return eachSlot(await slotsOf(client, cluster), (slot) => change(client, slot, 'paused'));
}

export async function resumeSchedules(client: Client, cluster: ClusterRef): Promise<ScheduleChange[]> {
  return eachSlot(await slotsOf(client, cluster), (slot) => change(client, slot, 'resumed'));
}

export async function deleteSchedules(client: Client, cluster: ClusterRef): Promise<ScheduleChange[]> {
  return eachSlot(await slotsOf(client, cluster), (slot) => change(client, slot, 'deleted'));
}
