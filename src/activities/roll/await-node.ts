import { laggards } from '../../domain/etcd-membership.js';
import type { ChangeJob } from '../../domain/roll/job.js';
import { sentFor } from '../../domain/roll/record.js';
import { talosctlOn } from '../../domain/verify/report.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { confirmLock } from '../lock/renew.js';
import type { Look, Wait } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { awaitStaticPods } from '../upgrade/expected.js';
import { wrongConfigAfterReboot } from './apply-change.js';
import { type NodeContext, pollNode, waitFor, writeRecord } from './context.js';
import { callIsDue } from './guard.js';
import { lookForReady } from './kubernetes.js';

async function awaitVote(context: NodeContext): Promise<Wait | undefined> {
  const { step, access, node, target, state } = context;
  if (node.role !== 'controlplane') return undefined;
  const rejoining = (reason: string, remedy: string): Wait =>
    waitFor(context, 'converge', 'rejoining', reason, `${remedy}. Then run: firstboot up`);
  if (!state.etcdMember)
    return rejoining('its etcd to be healthy', `See why with: ${talosctlOn('service etcd', node)}`);
  const evidence = await gatherEvidence(step, access, target.credentials, [node]);
  const [laggard] = laggards(evidence, new Map([[node.address, node.clusterAddress]]));
  return laggard && rejoining(`its vote in etcd: ${laggard.reason}`, laggard.remedy);
}

/** Done once the node votes, runs its static pods and is Ready. */
export async function awaitReturn(context: NodeContext): Promise<Look<{ cordoned: boolean }>> {
  return (await awaitVote(context)) ?? (await awaitStaticPods(context)) ?? lookForReady(context);
}

/** Waits until a changed node runs its pin, votes and is Ready. Its record is closed here unless it is still cordoned. */
export function awaitNode(step: Step, job: ChangeJob): Promise<{ cordoned: boolean }> {
  return pollNode(step, job, async (context): Promise<Look<{ cordoned: boolean }>> => {
    const { node, state, gates, stored } = context;
    const record = stored.value;
    if (record?.state !== 'open') return { done: { cordoned: false } };
    // Closing the record would hide another run's reboot from every guard.
    if (callIsDue(context)) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
    const sent = sentFor(record, node.configDigest);
    if (sent?.what === 'reboot' && record.runId === step.runId) {
      if (state.bootId === sent.bootId) return waitFor(job, 'converge', 'rebooting', 'it to reboot');
      if (state.active !== node.configDigest) throw wrongConfigAfterReboot(context);
    }
    if (state.convergence.state === 'waiting') return waitFor(job, 'converge', 'booting', state.convergence.reason);

    if (gates.etcd && (!record.ailing || record.sent?.what === 'reboot')) {
      const ready = await awaitReturn(context);
      if (!('done' in ready) || ready.done.cordoned) return ready;
    }
    await confirmLock(step);
    return (await writeRecord(context, sent, 'closed')) ?? { done: { cordoned: false } };
  });
}
