// What a departure does to the applied record.
import type { AppliedMember, AppliedRecord } from '../applied.js';
import { holdOf, withoutHold } from '../hold.js';
import { membersIn, otherMembers } from '../plan/members.js';
import type { Plan } from '../plan/plan.js';
import type { StepNode } from '../plan/steps.js';
import { hasRun } from '../roll/order.js';
import { checkSpec } from '../spec/parse.js';
import type { Spec, SpecNode } from '../spec/schema.js';
import { memberOf } from '../spec/views.js';
import type { Departure } from './types.js';

/** A machine that was not erased is never forgotten. The others are kept so that a repeated `remove` succeeds. */
const MOST_ERASED = 100;

/** What the spec says of a node, and the record must still know once the file has dropped it. */
export function asDeclared(spec: Pick<Spec, 'mesh'>, node: SpecNode): AppliedMember {
  const { clusterAddress, ...member } = memberOf(spec, node);
  const { maintenanceAddress } = node;
  return {
    ...member,
    ...(clusterAddress !== node.address && { clusterAddress }),
    ...(maintenanceAddress && { maintenanceAddress }),
  };
}

/** The member with all that its machine has just said of itself. */
export function asSeen({ member, presence }: Pick<Departure, 'member' | 'presence'>): AppliedMember {
  if (presence.state !== 'running') return member;
  const { hardware, kubernetesName = member.kubernetesName, etcdMemberId = member.etcdMemberId } = presence;
  return { ...member, hardware, kubernetesName, etcdMemberId };
}

function isOther(member: AppliedMember): (other: AppliedMember) => boolean {
  return ({ name, address }) => name !== member.name || address !== member.address;
}

/** A control plane that has its config joins etcd, also if its run is terminated and the file then drops it. */
export function withInstalling(record: AppliedRecord, plan: Plan, { name, address, role }: StepNode): AppliedRecord {
  if (hasRun(plan))
    return record.members.some((it) => it.name === name)
      ? record
      : withMembers(record, membersIn(plan.nodes.filter((it) => it.name === name)), []);
  const others = record.installing?.filter((it) => it.address !== address) ?? [];
  return { ...record, installing: [...others, { name, address, role }] };
}

export function withLeaving(record: AppliedRecord, member: AppliedMember, replacing: boolean): AppliedRecord {
  const known = record.departed?.some((it) => !it.erased && !isOther(member)(it));
  const others = record.members.filter(replacing ? ({ name }) => name !== member.name : isOther(member));
  return {
    ...record,
    // One that has come back is on record already, and another machine may have its name by now.
    members: known && !replacing ? record.members : [...others, member],
    replacing: record.replacing?.filter((name) => !replacing || name !== member.name),
  };
}

/** The applied spec, where `nodes` are as `spec` has them and `dropped` is left out. The rest of `spec` is not applied. */
export function withNodesApplied(
  record: AppliedRecord,
  spec: Spec,
  nodes: readonly string[],
  dropped?: string,
): AppliedRecord {
  const last = checkSpec(record.reached?.spec);
  if (!record.reached || !last.valid) return record;
  const taken = new Map(
    spec.nodes.flatMap(({ approved: _, ...it }) => (nodes.includes(it.name) ? [[it.name, it]] : [])),
  );
  const kept = last.spec.nodes.flatMap((it) => (it.name === dropped ? [] : (taken.get(it.name) ?? it)));
  const named = kept.some(({ name }) => name === last.spec.bootstrapNode);
  const patched = { ...last.spec, nodes: kept, bootstrapNode: named ? last.spec.bootstrapNode : undefined };
  // A route may name the node that has left.
  const [valid] = [patched, { ...patched, ingress: spec.ingress }].map(checkSpec).filter((it) => it.valid);
  return valid ? { ...record, reached: { ...record.reached, spec: valid.spec } } : record;
}

export function withDeparted(
  record: AppliedRecord,
  spec: Spec,
  member: AppliedMember,
  { erased, replacing }: { erased: boolean; replacing: boolean },
): AppliedRecord {
  const { leaving: _, ...entry } = member;
  const departed = [...(record.departed ?? []).filter(isOther(member)), { ...entry, erased }];
  const declared = spec.nodes.some(({ name }) => name === member.name);
  return {
    ...withoutHold(declared ? record : withNodesApplied(record, spec, [], member.name), member),
    members: record.members.filter(isOther(member)),
    departed: [...departed.filter((it) => !it.erased), ...departed.filter((it) => it.erased).slice(-MOST_ERASED)],
    replacing: replacing ? [...new Set([...(record.replacing ?? []), member.name])] : record.replacing,
  };
}

/** The record with these members. Those that it has and that the run does not know stay in it. */
export function withMembers(
  record: AppliedRecord,
  declared: readonly AppliedMember[],
  strays: readonly AppliedMember[],
): AppliedRecord {
  const earlier = new Map(record.members.map((it) => [it.name, it]));
  const known = [
    ...declared.map((it) => ({
      ...it,
      hardware: it.hardware ?? earlier.get(it.name)?.hardware,
      etcdMemberId: it.etcdMemberId ?? earlier.get(it.name)?.etcdMemberId,
    })),
    ...otherMembers(record.members, declared),
  ];
  const installing = record.installing?.filter((it) => !declared.some(({ address }) => address === it.address));
  return { ...record, members: [...known, ...otherMembers(strays, known)], installing };
}

/** The record of a cluster that runs this spec. A held node keeps the pin that it had. */
export function withReached(record: AppliedRecord, spec: Spec, when: { at: string; runId: string }): AppliedRecord {
  const last = checkSpec(record.reached?.spec);
  const nodes = spec.nodes.map(({ approved: _, ...node }) => {
    const was = last.valid && holdOf(record.held, node) ? holdOf(last.spec.nodes, node) : undefined;
    return was
      ? { ...node, configDigest: was.configDigest, configKey: was.configKey, configVersion: was.configVersion }
      : node;
  });
  return { ...record, reached: { spec: { ...spec, nodes }, ...when }, replacing: undefined, installing: undefined };
}
