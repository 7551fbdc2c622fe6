import { scheduledClusters } from '../adapters/temporal/schedule-slots.js';
import {
  checkInterval,
  deleteSchedules,
  pauseSchedules,
  resumeSchedules,
  type ScheduleChange,
  scheduleCluster,
} from '../adapters/temporal/schedules.js';
import type { ClusterRef } from '../domain/applied.js';
import { formatDuration, toMs } from '../domain/duration.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import { leftBehind } from './schedule-checks.js';
import { isApplied } from './session/applied.js';
import { type Call, UsageError } from './session/call.js';
import { errorDocument, exitCodeOf } from './session/failure.js';
import type { Outcome } from './session/outcome.js';
import { loadCluster, loadSpec } from './session/target.js';
import { problemLines, table } from './terminal/text.js';

interface Options {
  every?: string;
  pause?: boolean;
  resume?: boolean;
  delete?: boolean;
}

const SWITCHES = { pause: pauseSchedules, resume: resumeSchedules, delete: deleteSchedules };

function outcomeOf(cluster: string, schedules: ScheduleChange[]): Outcome {
  const rows = schedules.map(({ id, action, everyMs, paused }) => [
    id,
    everyMs === undefined ? 'by calendar' : formatDuration(everyMs),
    action === 'deleted' || action === 'paused' || !paused ? action : `${action}, and paused`,
  ]);
  return {
    json: { cluster, schedules },
    lines: rows.length > 0 ? table(['SCHEDULE', 'EVERY', 'ACTION'], rows) : [`${cluster} has no schedule.`],
  };
}

/** The schedules are kept even so, and fire as soon as something runs them. */
async function failIfIdle(
  { out }: Call,
  temporal: Temporal,
  cluster: string,
  schedules: ScheduleChange[],
): Promise<Outcome> {
  const outcome = outcomeOf(cluster, schedules);
  const finding =
    schedules.some(({ paused, action }) => !paused && action !== 'deleted') && (await temporal.checkSharedQueue());
  if (!finding) return outcome;
  const { state, found, next = '' } = finding;
  if (state !== 'fail') {
    out.warn(`${found} ${next}`);
    return outcome;
  }
  const problems = [
    { type: 'TemporalUnavailable', message: `${found} They are saved, and fire once something does.`, next },
  ] as const;
  out.note(...problemLines(problems));
  return { ...outcome, code: exitCodeOf(problems), json: { cluster, schedules, ...errorDocument(problems) } };
}

async function warnIfLeftBehind({ env, out }: Call, temporal: Temporal, cluster: ClusterRef): Promise<void> {
  const left = !temporal.embedded && (await leftBehind(env, cluster));
  if (left) out.warn(left);
}

export async function schedule(call: Call<Options>): Promise<Outcome> {
  const { options } = call;
  const given = (['every', 'pause', 'resume', 'delete'] as const).filter((name) => options[name] !== undefined);
  if (given.length > 1)
    throw new UsageError(`--${given.join(' and --')} do not go together.`, 'Give one of them at a time.');
  const [chosen] = given;

  if (chosen === undefined || chosen === 'every') {
    const everyMs = options.every === undefined ? undefined : checkInterval(toMs(options.every));
    const spec = await loadSpec(call, call.args[0]);
    // Without a login to the store the schedules carry the spec, until the next `up` names the cluster.
    const applied = await isApplied(call, spec);
    return withTemporal(call, { worker: 'none' }, async (temporal) => {
      const schedules = await scheduleCluster(temporal.client, { spec, applied }, temporal.sharedQueue, everyMs);
      if (schedules.every(({ action }) => action === 'created')) await warnIfLeftBehind(call, temporal, spec);
      return failIfIdle(call, temporal, spec.cluster, schedules);
    });
  }

  const { cluster, access } = await loadCluster(call.args[0]);
  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    const [owner = { cluster }, ...others] = access ? [access] : await scheduledClusters(temporal.client, cluster);
    if (others.length > 0) {
      throw new UsageError(
        `${others.length + 1} clusters named ${cluster} have schedules, each with its own place in the store. No schedule was changed.`,
        `Name the file of the one that you mean: firstboot schedule cluster.yaml --${chosen}`,
      );
    }
    const schedules = await SWITCHES[chosen](temporal.client, owner);
    if (schedules.length === 0) await warnIfLeftBehind(call, temporal, owner);
    if (schedules.length === 0 && chosen !== 'delete') {
      throw new UsageError(`${cluster} has no schedule to ${chosen}.`, 'Create its schedules with: firstboot schedule');
    }
    return failIfIdle(call, temporal, cluster, schedules);
  });
}
