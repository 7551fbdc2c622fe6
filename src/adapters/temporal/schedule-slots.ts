// Which of a server's schedules are a cluster's own.
import { type Client, type ScheduleDescription, ScheduleNotFoundError } from '@temporalio/client';
import type { ClusterRef } from '../../domain/applied.js';
import { at } from '../../domain/config/tree.js';
import { toMs } from '../../domain/duration.js';

/** `longestMs` bounds the interval of a job that must not wait as long as a verify may. */
export const JOBS = {
  verify: { workflowType: 'verifyCluster', longestMs: Infinity },
  renew: { workflowType: 'renewCredentials', longestMs: toMs('1h') },
  ingress: { workflowType: 'publishIngress', longestMs: toMs('1m') },
  backup: { workflowType: 'backupCluster', longestMs: Infinity },
};

export const NAMES = ['verify', 'renew', 'ingress', 'backup'] as const;

export type Job = (typeof NAMES)[number];

export function orAbsent<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => (error instanceof ScheduleNotFoundError ? undefined : Promise.reject(error)));
}

export function describe(client: Client, id: string): Promise<ScheduleDescription | undefined> {
  return orAbsent(client.schedule.getHandle(id).describe());
}

export function placeOf({ cluster, store }: ClusterRef): string {
  return `${store?.mount ?? 'secret'}/${store?.prefix ?? `talos/${cluster}`}`;
}

export function ownerOf({ action }: ScheduleDescription, cluster: string): ClusterRef {
  return { cluster, store: at(action.args?.[0], 'store') as ClusterRef['store'] };
}

/** The id that a cluster's schedule has or would get, and the schedule if it exists. */
export interface Slot {
  job: Job;
  id: string;
  found: ScheduleDescription | undefined;
}

export async function slotsOf(client: Client, ref: ClusterRef): Promise<Slot[]> {
  const place = placeOf(ref);
  const seen = await Promise.all(
    NAMES.map(async (job) => {
      const id = `${job}/${ref.cluster}`;
      const [short, long] = await Promise.all([describe(client, id), describe(client, `${id}@${place}`)]);
      const taken = short !== undefined && placeOf(ownerOf(short, ref.cluster)) !== place;
      return { job, id, found: long ?? (taken ? undefined : short), shared: taken || long !== undefined };
    }),
  );
  const suffix = seen.some(({ shared }) => shared) ? `@${place}` : '';
  return seen.map(({ job, id, found }) => ({ job, id: found?.scheduleId ?? id + suffix, found }));
}

export async function schedulesOf(client: Client, cluster: ClusterRef): Promise<ScheduleDescription[]> {
  return (await slotsOf(client, cluster)).flatMap(({ found }) => found ?? []);
}

/** Of every cluster. */
export async function allSchedules(client: Client): Promise<ScheduleDescription[]> {
  const found: ScheduleDescription[] = [];
  for await (const { scheduleId } of client.schedule.list()) {
    const schedule = NAMES.some((job) => scheduleId.startsWith(`${job}/`)) && (await describe(client, scheduleId));
    if (schedule) found.push(schedule);
  }
  return found;
}

/** The clusters of one name that have schedules. */
export async function scheduledClusters(client: Client, cluster: string): Promise<ClusterRef[]> {
  // The list is a moment behind, so the usual ids are asked for whether or not it has them.
  const usual = NAMES.map((job) => `${job}/${cluster}`);
  const ids = [...usual];
  for await (const { scheduleId } of client.schedule.list())
    if (usual.some((id) => scheduleId.startsWith(`${id}@`))) ids.push(scheduleId);
  const found = await Promise.all(ids.map((id) => describe(client, id)));
  const owners = found.filter((it) => it !== undefined).map((it) => ownerOf(it, cluster));
  return [...new Map(owners.map((it) => [placeOf(it), it])).values()];
}
