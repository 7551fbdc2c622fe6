// Whether a cluster has the schedules that it needs, and whether anything would run them.
import { packageFile } from '../adapters/package-file.js';
import { type Client, isGrpcServiceError, type ScheduleDescription, ServiceError } from '@temporalio/client';
import type { Environment } from '../adapters/home.js';
import { appliedRecord } from '../adapters/store/catalog.js';
import { openStore } from '../adapters/store/open.js';
import { connectClient, TemporalError, temporalSettings } from '../adapters/temporal/connection.js';
import { allSchedules, schedulesOf } from '../adapters/temporal/schedule-slots.js';
import type { Check } from '../doctor/check.js';
import { pollersOf } from '../doctor/pollers.js';
import { locate } from '../doctor/programs.js';
import type { ClusterRef } from '../domain/applied.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { workerIdentity } from '../embedded/settings.js';
import { hasEmbeddedDatabase, type Visit, visitEmbedded } from '../embedded/visit.js';
import { taskQueue } from '../settings.js';

const UNIT = packageFile('deploy/firstboot.service');
const SCHEDULE = "In the cluster's folder, run: firstboot schedule";
const NEEDED_BY = { backup: 'backup', ingress: 'ingress', verify: 'alerts' } as const;

export type Finding = Omit<Check, 'name'>;
/** Undefined where the task queue has a worker that would do. */
type QueueCheck = (queue: string) => Promise<Finding | undefined>;

const idsOf = (schedules: ScheduleDescription[]): string =>
  listOf(
    schedules.map((it) => it.scheduleId),
    6,
  );

/** Scheduling needs no login to the store, so the store's settings may be incomplete. */
function identityIfKnown(env: Environment): string | undefined {
  try {
    return workerIdentity(env);
  } catch (error) {
    if (error instanceof ProblemError) return undefined;
    throw error;
  }
}

export async function checkEmbeddedQueue(
  env: Environment,
  worker: Visit['worker'],
  queue: string,
): Promise<Finding | undefined> {
  const running = await worker(queue);
  const wanted = identityIfKnown({ ...env, FIRSTBOOT_TASK_QUEUE: queue }) ?? running;
  if (running !== undefined && running === wanted) return undefined;
  const serve = `${queue === taskQueue(env) ? '' : `FIRSTBOOT_TASK_QUEUE=${queue} `}firstboot serve`;
  return running === undefined
    ? {
        state: 'fail',
        found: 'Nothing runs the schedules, because firstboot serve is not running.',
        next: `Run: ${serve}. To have systemd keep it running, install this unit as its first lines say: ${UNIT}`,
      }
    : {
        state: 'fail',
        found: `firstboot serve runs the schedules with ${running}. This command has ${wanted}.`,
        next: `Stop it, and start it again with this command's settings: ${serve}`,
      };
}

export async function checkOutsideQueue(client: Client, queue: string): Promise<Finding | undefined> {
  const pollers = await pollersOf(client, queue, 'workflows');
  if (pollers?.length) return undefined;
  return pollers
    ? {
        state: 'fail',
        found: `Nothing runs the schedules, because no worker is polling the task queue ${queue}.`,
        next: `Start one with the same TEMPORAL_* settings: FIRSTBOOT_TASK_QUEUE=${queue} firstboot worker`,
      }
    : {
        state: 'unknown',
        found: `Temporal does not say whether a worker polls the task queue ${queue}, which the schedules need.`,
        next: `Ask with a login that may: temporal task-queue describe --task-queue ${queue}`,
      };
}

function visit<Value>(env: Environment, look: (visit: Visit) => Promise<Value>): Promise<Value> {
  const program = locate('temporal', env)?.path;
  if (program === undefined)
    throw new TemporalError('The Temporal CLI, which opens the embedded database, is not installed.');
  return visitEmbedded(env, program, look);
}

/** For settings that name an outside server: what to say of the schedules that the cluster has on the embedded one. */
export async function leftBehind(env: Environment, cluster: ClusterRef): Promise<string | undefined> {
  if (!hasEmbeddedDatabase(env)) return undefined;
  try {
    const left = await visit(env, ({ client }) => schedulesOf(client, cluster));
    if (left.length === 0) return undefined;
    return (
      `This machine's embedded server still has ${idsOf(left)}, which do not move with the cluster's keys. ` +
      'Delete them in a shell with no Temporal settings: firstboot schedule --delete'
    );
  } catch (error) {
    // An embedded server that is no longer used need not work.
    if (error instanceof TemporalError) return undefined;
    throw error;
  }
}

async function appliedSpec(env: Environment, spec: Spec): Promise<Spec | undefined> {
  const store = openStore(env);
  const { value } = await appliedRecord(store, spec)
    .read()
    .finally(() => store.close());
  return value?.reached && parseSpec(value.reached.spec);
}

async function checkMissing(
  env: Environment,
  spec: Spec,
  schedules: ScheduleDescription[],
): Promise<Finding | undefined> {
  const { cluster } = spec;
  const left = schedules.length === 0 && temporalSettings(env).configured && (await leftBehind(env, spec));
  if (left) return { state: 'fail', found: `${cluster} has no schedule on this server. ${left}`, next: SCHEDULE };
  const applied = await appliedSpec(env, spec);
  if (!applied) return undefined;
  const idle = Object.entries(NEEDED_BY)
    .filter(([job, field]) => applied[field] && !schedules.some(({ scheduleId }) => scheduleId.startsWith(`${job}/`)))
    .map(([, field]) => field);
  if (idle.length > 0)
    return {
      state: 'fail',
      found: `The applied spec of ${cluster} has ${listOf(idle)}, and no schedule for that on this server.`,
      next: SCHEDULE,
    };
  if (schedules.length > 0) return undefined;
  return {
    state: 'warn',
    found: `${cluster} has no schedule on this server, so nothing verifies it or renews its credentials.`,
    next: SCHEDULE,
  };
}

async function judge(
  env: Environment,
  spec: Spec | undefined,
  schedules: ScheduleDescription[],
  checkQueue: QueueCheck,
): Promise<Finding> {
  const active = schedules.filter(({ state }) => !state.paused);
  for (const queue of new Set(active.map(({ action }) => action.taskQueue))) {
    const finding = await checkQueue(queue);
    if (finding) return finding;
  }
  const missing = spec && (await checkMissing(env, spec, schedules));
  if (missing) return missing;
  const paused = schedules.filter(({ state }) => state.paused);
  if (paused.length > 0) return { state: 'warn', found: `Paused: ${idsOf(paused)}.`, next: `${SCHEDULE} --resume` };
  return { state: 'pass', found: active.length > 0 ? `The service runs ${idsOf(active)}.` : 'There are none yet.' };
}

async function look(env: Environment, spec: Spec | undefined): Promise<Finding | undefined> {
  const settings = temporalSettings(env);
  if (settings.configured) {
    // With no cluster named, the check of the worker says all there is.
    if (!spec) return undefined;
    const client = await connectClient(settings);
    return schedulesOf(client, spec)
      .then((schedules) => judge(env, spec, schedules, (queue) => checkOutsideQueue(client, queue)))
      .finally(() => client.connection.close());
  }
  if (!hasEmbeddedDatabase(env)) return spec && checkMissing(env, spec, []);
  return visit(env, async (it) => {
    const schedules = await (spec ? schedulesOf(it.client, spec) : allSchedules(it.client));
    return judge(env, spec, schedules, (queue) => checkEmbeddedQueue(env, it.worker, queue));
  });
}

export async function checkSchedules(env: Environment, spec: Spec | undefined): Promise<Check[]> {
  const name = 'schedules';
  try {
    const finding = await look(env, spec);
    return finding ? [{ name, ...finding }] : [];
  } catch (error) {
    if (error instanceof ServiceError || isGrpcServiceError(error))
      return [{ name, state: 'unknown', found: 'Temporal does not show its schedules to this login.' }];
    if (!(error instanceof TemporalError || error instanceof ProblemError)) throw error;
    const reason = error instanceof ProblemError ? error.problems[0].message : error.message;
    return [{ name, state: 'unknown', found: `Not checked. ${reason}` }];
  }
}
