// A call that changes a node: the votes are counted, it is recorded, and then it is made.
import { type Sent, upgradeToKeep } from '../../domain/roll/record.js';
import { guardedCall, guardQuorum } from '../guard.js';
import { stopwatch } from '../runtime/context.js';
import type { Wait } from '../runtime/poll.js';
import { type NodeContext, waitFor, writeRecord } from './context.js';

async function guardVote(
  { cluster, node, state, target, controlPlanes }: NodeContext,
  down: boolean,
): Promise<Wait | undefined> {
  if (node.role !== 'controlplane' || (!down && !state.etcdMember)) return undefined;
  const own = { name: node.name, address: target.address };
  return guardQuorum(
    cluster,
    own,
    controlPlanes.map((it) => (it.name === node.name ? own : it)),
    down,
  );
}

export interface RollCall<T> {
  /** What the call does to the node's vote in etcd: `lost` for a while, only `at-risk`, or `kept`. */
  vote: 'lost' | 'at-risk' | 'kept';
  /** Runs once the guard has passed, such as staging a config. A wait holds the call back. */
  prepare?: () => Promise<Wait | undefined>;
  /** Undefined for a call that changes nothing that runs, which the context's notes tell of. */
  record: Omit<Sent, 'at'> | undefined;
  call: () => Promise<T>;
}

/** Counts the votes, and then makes a call that the node's record tells of. */
export async function callNode<T>(
  context: NodeContext,
  { vote, prepare, record, call }: RollCall<T>,
): Promise<{ sent: T } | Wait> {
  const { cluster } = context;
  const age = vote === 'kept' ? undefined : stopwatch(cluster);
  const upgrade = upgradeToKeep(context.state, true);
  let held = (vote === 'kept' ? undefined : await guardVote(context, vote === 'lost')) ?? (await prepare?.());
  if (held) return held;
  const result = await guardedCall(cluster, {
    age,
    call,
    record: async () => !(held = await writeRecord(context, record)),
  });
  if ('sent' in result) return result;
  if (result.unsent === 'too-old') await writeRecord({ ...context, notes: { upgrade } }, undefined);
  return held ?? waitFor(context, 'reach', 'guarding', 'a look at the control planes that is recent enough to act on');
}
