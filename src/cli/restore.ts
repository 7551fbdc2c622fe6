import { clusterBusy } from '../client.js';
import type { ClusterRun } from '../client/run.js';
import { diskText } from '../domain/apply/describe.js';
import { approvedSpec } from '../domain/plan.js';
import { describeContents } from '../domain/preflight/disk-contents.js';
import { label, listOf } from '../domain/problems.js';
import { parseRestoreInput } from '../domain/restore/input.js';
import type { RestorePlan, RestoreResult } from '../domain/restore/types.js';
import type { Spec } from '../domain/spec/schema.js';
import { follow, runWorkflow } from './runs/follow.js';
import { requireIdle, runChange } from './runs/open-run.js';
import { withTemporal } from './runs/temporal.js';
import { type Call, type Outcome, UsageError } from './session/call.js';
import { checkConfirmation, confirmLoss, type Loss } from './session/confirm.js';
import { RunFailure } from './session/failure.js';
import { loadSpec } from './session/target.js';
import { ageOf, describeBackup } from './terminal/backup-view.js';

interface Options {
  snapshot?: string;
  replaceRunning?: boolean;
  gone?: string[];
  confirm?: string;
}

function lossOf(spec: Spec, { mode, wipes, nodes, snapshot }: RestorePlan): Loss {
  const installs = nodes.filter(({ action }) => action === 'apply');
  const containers = wipes.filter(({ container }) => container);
  const configured = installs.filter(({ disk }) => !disk);
  const consequences = [
    mode === 'continue'
      ? 'A restore of this backup is under way. This finishes it, and wipes no control plane.'
      : `etcd goes back to ${snapshot.takenAt}: ${spec.bootstrapNode} recovers from the backup, and the other control planes join it.`,
    wipes.length > 0 && 'An etcd that still gives a snapshot is backed up first.',
    containers.length > 0 &&
      'A container cannot erase its own data. The run stops after that backup, and says what to do.',
    configured.length > 0 &&
      `These get their config, and no disk of theirs is erased: ${listOf(configured.map(label))}.`,
  ];
  return {
    erases: [
      ...wipes.map((node) => ({
        ...node,
        what: node.container
          ? 'etcd'
          : 'EPHEMERAL (/var): etcd, images, logs and any local volumes there. The config stays',
      })),
      ...installs.flatMap(({ name, address, disk }) =>
        disk
          ? [
              {
                name,
                address,
                what: `${diskText(disk)}, which holds ${disk.contents ? describeContents(disk.contents) : 'anything'}`,
              },
            ]
          : [],
      ),
    ],
    consequences: consequences.filter((it) => typeof it === 'string'),
  };
}

function outcomeOf({ out }: Call, result: RestoreResult, shown: readonly string[] = []): Outcome {
  const { cluster, snapshot, recoveredOn, saved, warnings = [] } = result;
  out.warn(...warnings.filter((it) => !shown.includes(it)));
  return {
    json: result,
    lines: [
      `${cluster} is healthy, with etcd as it was at ${snapshot.takenAt} (${snapshot.id}, recovered on ${recoveredOn}).`,
      ...saved.map((id) => `What it replaced is kept for 7 days, as ${id}.`),
    ],
  };
}

export async function restore(call: Call<Options>): Promise<Outcome> {
  const { out, options } = call;
  if (options.snapshot === undefined)
    throw new UsageError('Say which backup to restore.', 'Add --snapshot latest, or an id from: firstboot backups');
  const spec = await loadSpec(call, call.args[0]);
  const { cluster } = spec;
  const gone = (options.gone ?? []).flatMap((list) => list.split(',')).filter((name) => name.trim());
  const input = parseRestoreInput({ spec, snapshot: options.snapshot, replaceRunning: options.replaceRunning, gone });
  const confirmation = { cluster, confirm: options.confirm, unchanged: 'Nothing was wiped.' };
  checkConfirmation(call, confirmation);

  return withTemporal(call, { worker: 'none' }, async (temporal) => {
    // A restore that is open has been confirmed, and its machines are between states that a plan could judge.
    const latest = await temporal.firstboot.latest(cluster);
    if (latest?.open && latest.run.type === 'restoreCluster') {
      const { snapshot } = parseRestoreInput(await latest.run.input());
      if (input.snapshot !== 'latest' && input.snapshot !== snapshot) throw clusterBusy(cluster);
      out.note(`A restore of ${snapshot} is open. This command follows it.`);
      await temporal.needWorker(latest.run.workflowId, { mayErase: true });
      return outcomeOf(call, await follow(call, temporal, cluster, latest.run as ClusterRun<RestoreResult>));
    }
    await requireIdle(temporal, cluster, 'restoreCluster');
    const plan = await runWorkflow(call, temporal, 'planRestore', input);
    const { snapshot } = plan;
    out.note(`The backup ${snapshot.id} in ${plan.location} is ${ageOf(snapshot)} old: ${describeBackup(snapshot)}.`);
    out.warn(...plan.warnings);
    if (plan.problems.length > 0) throw new RunFailure(plan.problems);
    await confirmLoss(call, confirmation, lossOf(spec, plan));
    const shown = { ...input, spec: approvedSpec(spec, plan), snapshot: snapshot.id };
    return outcomeOf(call, await runChange(call, temporal, cluster, 'restoreCluster', shown), plan.warnings);
  });
}
