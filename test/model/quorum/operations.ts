// What a run does under its lock, as its workflow would. To model another kind of operation, add it here, and give any
// new call to Talos its effect in ports.ts, through `change`. The schedules draw from this table.
import type { LeaveJob } from '../../../src/activities/removal/leave.js';
import type { ChangeJob } from '../../../src/activities/roll/job.js';
import type { ActivityContext } from '../../../src/activities/runtime/context.js';
import { digestOf } from '../../../src/adapters/digest.js';
import type { SpecNode } from '../../../src/domain/spec/schema.js';
import type { Member } from '../../../src/domain/spec/views.js';
import type { Machine } from './cluster.js';
import { CALL_MS, CONFIGS, SPEC } from './inputs.js';
import { applyChange, awaitNode, leaveEtcd, openCluster, resetMachine } from './product.js';
import { upgrade } from './upgrades.js';

export interface Work {
  /** Runs an activity as Temporal does: again in another process, should this one die or freeze. */
  activity: <Input, Output>(
    work: (step: ActivityContext, input: Input) => Promise<Output>,
    input: Input,
  ) => Promise<Output>;
  /** etcd's members as the run began, in the order of its file. */
  members: Machine[];
  /** Which of CONFIGS the file pins. */
  version: number;
}

const memberOf = ({ name, address }: Machine): Member => ({
  name,
  address,
  role: 'controlplane',
  clusterAddress: address,
});

/** The run's plan takes whatever config the node has, so that no run ends early for another's change. */
export function changeJob(
  { members, version }: Work,
  machine: Machine,
  mode: SpecNode['mode'],
  pin = CONFIGS[version]!,
): (step: ActivityContext) => ChangeJob {
  const { configKey, configDigest } = pin;
  return (step) => ({
    cluster: openCluster(step, SPEC),
    spec: SPEC,
    controlPlanes: members.map(memberOf),
    gates: { etcd: true, ready: true },
    node: { ...SPEC.nodes[0]!, ...memberOf(machine), configKey, configDigest, mode },
    hardware: undefined,
    get from() {
      return digestOf(machine.active);
    },
    to: configDigest,
    reboot: true,
    kubernetesName: machine.name,
    mayBeRenamed: false,
    batchSize: 1,
    drain: false,
    call: { kind: 'config' },
  });
}

async function roll(work: Work, mode: SpecNode['mode']): Promise<void> {
  for (const machine of work.members) {
    const job = changeJob(work, machine, mode);
    await work.activity((step) => applyChange(job(step)), undefined);
    await work.activity((step) => awaitNode(job(step)), undefined);
  }
}

/** Takes the file's first control plane out. The action `forget` says, perhaps wrongly, that it will never answer. */
async function remove({ activity, members }: Work, action: LeaveJob['action'], replacing = false): Promise<void> {
  const [member, ...survivors] = members.map((it) => ({ ...memberOf(it), etcdMemberId: it.id }));
  const rest = { wipeDisks: [], isEndpoint: false, replacing, again: 'firstboot remove' };
  const job = (step: ActivityContext) => ({
    cluster: openCluster(step, SPEC),
    member: member!,
    action,
    survivors,
    neighbours: survivors,
    ...rest,
  });
  await activity((step) => leaveEtcd(job(step)), undefined);
  if (action === 'reset') await activity((step) => resetMachine(job(step)), undefined);
}

/** By the same machine. Its install costs no vote, so the bare call stands for it. */
async function replace(work: Work): Promise<void> {
  await remove(work, 'reset', true);
  const target = { address: work.members[0]!.address, timeoutMs: CALL_MS, lane: SPEC.cluster };
  await work.activity((step, text) => step.talos.apply(target, text, { mode: 'auto' }), CONFIGS[work.version]!.text);
}

export const OPERATIONS = {
  reboot: { weight: 8, run: (work) => roll(work, 'reboot') },
  'live change': { weight: 1, run: (work) => roll(work, 'no-reboot') },
  upgrade: { weight: 4, run: (work) => upgrade(work, (machine, pin) => changeJob(work, machine, 'auto', pin)) },
  remove: { weight: 2, run: (work) => remove(work, 'reset') },
  'remove as gone': { weight: 1, run: (work) => remove(work, 'forget') },
  replace: { weight: 2, run: replace },
} satisfies Record<string, { weight: number; run: (work: Work) => Promise<void> }>;

export type Operation = keyof typeof OPERATIONS;
