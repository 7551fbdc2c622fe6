import { appliedRecord } from '../adapters/store/catalog.js';
import { formatDuration, toMs } from '../domain/duration.js';
import { ProblemError } from '../domain/problems.js';
import type { Spec } from '../domain/spec/schema.js';
import {
  checkInterval,
  deleteSchedules,
  pauseSchedules,
  resumeSchedules,
  type ScheduleChange,
  scheduleCluster,
  scheduledClusters,
} from '../adapters/temporal/schedules.js';
import { type Call, type Outcome, UsageError } from './session/call.js';
import { useStore } from './session/store.js';
import { loadCluster, loadSpec } from './session/target.js';
import { type Temporal, withTemporal } from './runs/temporal.js';
import { table } from './terminal/text.js';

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

async function warnIfIdle({ out }: Call, temporal: Temporal): Promise<void> {
  const served = await temporal.hasWorker();
  if (temporal.embedded) {
    const now = served
      ? 'They fire only while it runs. To keep it running'
      : 'None is running, so they will not fire yet. To start one';
    out.warn(`Schedules need a running service. ${now}, use: firstboot serve`);
  } else if (served === false) {
    out.warn(
      `No worker is polling the task queue ${temporal.sharedQueue}, so scheduled runs will wait. Start one with: firstboot worker`,
    );
  }
}

/** Scheduling needs no login to the store. Without one the schedules carry the spec, until the next `up` names the cluster. */
async function isApplied(call: Call, spec: Spec): Promise<boolean> {
  try {
    return (await appliedRecord(useStore(call), spec).read()).value?.reached !== undefined;
  } catch (error) {
    if (error instanceof ProblemError) return false;
    throw error;
  }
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
    const applied = await isApplied(call, spec);
    return withTemporal(call, { worker: 'none' }, async (temporal) => {
      const schedules = await scheduleCluster(temporal.client, { spec, applied }, temporal.sharedQueue, everyMs);
      await warnIfIdle(call, temporal);
      return outcomeOf(spec.cluster, schedules);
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
    if (schedules.length === 0 && chosen !== 'delete') {
      throw new UsageError(`${cluster} has no schedule to ${chosen}.`, 'Create its schedules with: firstboot schedule');
    }
    if (chosen === 'resume') await warnIfIdle(call, temporal);
    return outcomeOf(cluster, schedules);
  });
}
