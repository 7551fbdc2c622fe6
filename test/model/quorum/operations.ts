// What a run does under its lock, as its workflow would. To model another kind of operation, add it here, and give any
// new call to Talos its effect in ports.ts, through `change`. The schedules draw from this table.
import type { Step } from '../../../src/activities/runtime/step.js';
import type { LeaveJob } from '../../../src/domain/removal/types.js';
import type { ChangeJob } from '../../../src/domain/roll/job.js';
import type { SpecNode } from '../../../src/domain/spec/schema.js';
import { accessOf, type Member } from '../../../src/domain/spec/views.js';
import type { Machine } from './cluster.js';
import { CALL_MS, CONFIGS, SPEC } from './inputs.js';
import { applyChange, awaitNode, leaveEtcd, resetMachine } from './product.js';
import { upgrade } from './upgrades.js';

export interface Work {
  /** Runs an activity as Temporal does: again in another process, should this one die or freeze. */
  activity: <Input, Output>(work: (step: Step, input: Input) => Promise<Output>, input: Input) => Promise<Output>;
  /** etcd's members as the run began, in the order of its file. */
  members: Machine[];
  /** Which of CONFIGS the file pins. */
  version: number;
}

const access = { ...accessOf(SPEC), kubeconfig: SPEC.kubeconfig };
const memberOf = ({ name, address }: Machine): Member => ({
  name,
  address,
  role: 'controlplane',
  clusterAddress: address,
});

export function changeJob({ members, version }: Work, machine: Machine, mode: SpecNode['mode']): ChangeJob {
  const { configKey, configDigest } = CONFIGS[version]!;
  return {
    access,
    settings: SPEC.roll,
    controlPlanes: members.map(memberOf),
    gates: { etcd: true, ready: true },
    onMesh: false,
    node: { ...SPEC.nodes[0]!, ...memberOf(machine), configKey, configDigest, mode },
    kubernetesName: machine.name,
    mayBeRenamed: false,
    drain: false,
    call: { kind: 'config', sendOnly: false },
  };
}

async function roll(work: Work, mode: SpecNode['mode']): Promise<void> {
  for (const machine of work.members) {
    const job = changeJob(work, machine, mode);
    await work.activity(applyChange, job);
    await work.activity(awaitNode, job);
  }
}

/** Takes the file's first control plane out. The fate `forget` says, perhaps wrongly, that it will never answer. */
async function remove({ activity, members }: Work, fate: LeaveJob['fate'], replacing = false): Promise<void> {
  const [member, ...survivors] = members.map((it) => ({ ...memberOf(it), etcdMemberId: it.id }));
  const rest = { wipeDisks: [], drainTimeout: '1m', isEndpoint: false, replacing, again: 'firstboot remove' };
  const job = { access, member: member!, fate, survivors, neighbours: survivors, ...rest };
  await activity(leaveEtcd, job);
  if (fate === 'reset') await activity(resetMachine, job);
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
  upgrade: { weight: 4, run: (work) => upgrade(work, (machine) => changeJob(work, machine, 'auto')) },
  remove: { weight: 2, run: (work) => remove(work, 'reset') },
  'remove as gone': { weight: 1, run: (work) => remove(work, 'forget') },
  replace: { weight: 2, run: replace },
} satisfies Record<string, { weight: number; run: (work: Work) => Promise<void> }>;

export type Operation = keyof typeof OPERATIONS;
