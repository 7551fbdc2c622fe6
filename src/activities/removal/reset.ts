import type { ResetOptions } from '../../adapters/talos/removal.js';
import { SharedConnection } from '../../adapters/talos/shared-connection.js';
import { parseVersion } from '../../domain/config/versions.js';
import { toMs } from '../../domain/duration.js';
import { isUp } from '../../domain/machine.js';
import type { PlannedDisk } from '../../domain/preflight/install-disk.js';
import { nodeProblem, type Problem, ProblemError } from '../../domain/problems.js';
import type { Presence } from '../../domain/removal/types.js';
import { locate } from '../machine.js';
import { readBoot } from '../observe.js';
import type { Look, Wait } from '../runtime/poll.js';
import {
  callLeaving,
  keepOutOfEtcd,
  type LeaveContext,
  type LeaveJob,
  notOutYet,
  pollLeave,
  writeRollRecord,
} from './leave.js';

type Running = Presence & { state: 'running' };

/** A reset whose reply was lost shows within this time, and one that is sent twice is dropped. */
const RESEND_MS = 2000;

function failure({ member, again }: LeaveJob, evidence: string, advice: string): Problem {
  return nodeProblem('ResetFailed', member, evidence, `${advice}, then run: ${again}`);
}

/** Linux hands out paths anew at each boot, so a path counts only for a disk that has nothing else to be known by. */
function findDisk(disks: readonly PlannedDisk[], shown: PlannedDisk): PlannedDisk | undefined {
  const alike = disks.filter(
    (it) => it.serial === shown.serial && it.wwid === shown.wwid && it.sizeBytes === shown.sizeBytes,
  );
  return alike.length === 1 && (shown.serial || shown.wwid) ? alike[0] : alike.find(({ path }) => path === shown.path);
}

/** Never graceful: Talos's own drain overrides disruption budgets, and its leave reboots the node unwiped if it fails. */
function optionsFor(job: LeaveJob, { talosVersion, dataDisks }: Running): ResetOptions {
  if (job.action === 'stop') return { graceful: false, reboot: false, system: 'nothing' };
  const userDisks = job.wipeDisks.map((shown) => {
    const disk = findDisk(dataDisks, shown);
    if (disk) return disk.path;
    const evidence = `no longer has the disk that was shown as ${shown.path}, and was not reset`;
    throw new ProblemError(failure(job, evidence, 'Check its disks'));
  });
  const nested = (parseVersion(talosVersion)?.[1] ?? 0) >= 14 ? (['ETCD', 'CRI', 'KUBELET', 'LOG'] as const) : [];
  return { graceful: false, reboot: true, system: ['STATE', 'EPHEMERAL', ...nested], userDisks };
}

function resetting(job: LeaveJob, reason: string, advice: string): Wait {
  return { ...notOutYet(job, 'ResetFailed', 'resetting', reason, advice), budget: job.cluster.spec.timeouts.converge };
}

async function whileRunning(context: LeaveContext, presence: Running, connection: SharedConnection): Promise<Wait> {
  const { cluster } = context;
  // The reset goes over the connection on which the machine has told its identity, whoever has its address by now.
  const target = { ...context.target, connection };
  const { memo } = cluster;
  if (!isUp(presence.stage))
    return resetting(
      context,
      `it to leave the stage "${presence.stage}"`,
      'If it hangs, as on network storage, power it off and on',
    );
  const boot = await readBoot(cluster.talos, target, presence.platform);
  if (!boot.ok) return resetting(context, `its Talos API: ${boot.reason}`, 'Look at its console');
  const since = cluster.now() - Number(memo['sentAt'] ?? -Infinity);
  if (memo['accepted']) {
    // The stage and the boot may be of two boots, so only a second look shows that it came back as it was.
    if (boot.value !== memo['boot'] && memo['backIn'] === boot.value) {
      const advice = 'If its platform supplies a config at each boot, take that away. Otherwise look at its console';
      throw new ProblemError(failure(context, 'took the reset, and has started again with its config', advice));
    }
    memo['backIn'] = boot.value;
    if (boot.value === memo['boot'] && since > toMs(cluster.spec.timeouts.reach))
      throw new ProblemError(
        failure(context, 'took the reset, and keeps running. Nothing on it was erased', 'Reboot it'),
      );
    return resetting(context, 'it to begin the reset that it took', 'Look at its console');
  }
  if (since < RESEND_MS) return resetting(context, 'it to show whether it took the reset', 'Look at its console');

  // A node that has left etcd joins again at its next boot, so this is asked anew before each reset.
  const held = await keepOutOfEtcd(context, presence);
  if (held) return held;
  const options = optionsFor(context, presence);
  const result = await callLeaving(context, true, () => cluster.talos.reset(target, options));
  if (result?.outcome === 'refused' && result.why !== 'not-reached')
    throw new ProblemError(
      failure(context, `refused the reset: ${result.reason}. Nothing on it was erased`, 'Correct that'),
    );
  if (result) Object.assign(memo, { sentAt: cluster.now(), boot: boot.value, accepted: result.outcome === 'accepted' });
  return resetting(context, 'it to begin the reset', 'Look at its console');
}

async function look(context: LeaveContext, connection: SharedConnection): Promise<Look<void>> {
  const { member, action, wipeDisks } = context;
  const presence = await locate(context.cluster, member, {
    connection,
    likelyBlank: context.cluster.memo['accepted'] === true,
  });
  if (presence.state === 'running') return whileRunning(context, presence, connection);
  if (presence.state === 'unbooted')
    throw new ProblemError(
      failure(
        context,
        "is in maintenance mode, but still holds the cluster's data",
        'Give it its config with talosctl apply-config --insecure',
      ),
    );
  const stopped = action === 'stop' && presence.state === 'silent';
  if (presence.state !== 'wiped' && !stopped) {
    const where = [...new Set([member.address, member.maintenanceAddress ?? member.address])].join(' or ');
    const advice =
      'Look at its console: without its config it may have another address. If it is erased or gone for good, add --gone to remove or destroy';
    return resetting(context, `it to be in maintenance mode at ${where}: ${presence.reason}`, advice);
  }
  const [kept] = 'dataDisks' in presence ? wipeDisks.flatMap((it) => findDisk(presence.dataDisks, it) ?? []) : [];
  if (kept?.contents?.holds === 'unknown') return resetting(context, `it to read ${kept.path}`, 'Look at its console');
  if (kept)
    throw new ProblemError(failure(context, `was reset, but ${kept.path} still holds data`, 'Erase that disk by hand'));
  if (!context.survivors) await writeRollRecord(context, 'closed');
  return { done: undefined };
}

/** Erases a machine's config and data, and waits until it is seen in maintenance mode without them. */
export function resetMachine(job: LeaveJob): Promise<void> {
  return pollLeave(job, (context) => SharedConnection.during((connection) => look(context, connection)));
}
