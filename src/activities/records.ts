// What a run leaves in the store. `amendApplied` is the one writer of the applied record.
import { talosconfigWithEndpoints } from '../adapters/credentials/replace.js';
import { alertLog, appliedRecord, auditRecord, lastVerify, secretAt } from '../adapters/store/catalog.js';
import { type AppliedMember, type AppliedRecord, emptied } from '../domain/applied.js';
import { auditKey, type AuditRecord } from '../domain/audit.js';
import { recordOf } from '../domain/bootstrap/record.js';
import { textAt } from '../domain/config/tree.js';
import { afterRestore } from '../domain/hold.js';
import { appliedSpec } from '../domain/plan/finish.js';
import { membersIn, ofThisLife } from '../domain/plan/members.js';
import type { NodePlan } from '../domain/plan/plan.js';
import { type RecordStep, stepNode, type StepNode, stepsOf } from '../domain/plan/steps.js';
import { declaredMembers } from '../domain/removal/candidates.js';
import {
  asDeclared,
  withDeparted,
  withLeaving,
  withMembers,
  withNodesApplied,
  withReached,
} from '../domain/removal/record.js';
import { type ClusterAccess, coreOf, type Member, type NodeRef } from '../domain/spec/views.js';
import { releaseOfImage } from '../domain/upgrade/installer.js';
import { mergeChanges } from '../domain/verify/alert-log.js';
import type { StepRef } from './authority.js';
import { type Cluster, dial, type PlannedCluster, withShortCalls } from './cluster.js';
import { amendLedger, ledgerKey, readLedger } from './ledger.js';
import { confirmLock } from './lock.js';
import { locate } from './machine.js';
import { readClusterFacts } from './pins.js';
import { type LeaveJob, writeRollRecord } from './removal/leave.js';
import { etcdMemberIdOf } from './resources.js';
import type { ActivityContext } from './runtime/context.js';
import { collecting, despiteOutages } from './runtime/poll.js';
import { TALOSCONFIG_FIELDS } from './secrets.js';

export async function amendApplied(
  cluster: PlannedCluster,
  change: (record: AppliedRecord) => AppliedRecord,
): Promise<void> {
  const { spec, store, identity, plan } = cluster;
  const ledger = await readLedger(cluster, ledgerKey(cluster));
  const { generation = 0 } = recordOf(ledger) ?? {};
  await confirmLock(cluster);
  await appliedRecord(store, spec).update((stored) => {
    const last = ofThisLife(stored, identity.idHash, ledger);
    // A removal must leave a cluster that had no record with the control planes that stay.
    const staying =
      'departures' in plan ? declaredMembers(spec, { members: [] }).filter(({ role }) => role === 'controlplane') : [];
    const members = last?.members.length ? last.members : staying;
    return change({ ...last, members, formatVersion: 1, cluster: spec.cluster, idHash: identity.idHash, generation });
  });
}

function despiteOutagesOf(cluster: Cluster, work: () => Promise<void>): Promise<void> {
  return despiteOutages(cluster, cluster.spec.timeouts.reach, work);
}

/** A machine that is silent adds nothing to the record, so it is not waited for long. */
async function describeMember(cluster: Cluster, node: StepNode): Promise<AppliedMember | undefined> {
  const presence = await locate(withShortCalls(cluster), { ...stepNode(node) });
  if (presence.state !== 'running') return undefined;
  const [member] = membersIn([{ ...stepNode(node), hardware: presence.hardware, systemDisk: presence.systemDisk }]);
  return member && { ...member, etcdMemberId: presence.etcdMemberId };
}

async function etcdMemberId(cluster: Cluster, { address, role }: StepNode): Promise<string | undefined> {
  const answer =
    role === 'controlplane' && (await cluster.talos.read(await dial(withShortCalls(cluster), address), ['etcdMember']));
  return answer && answer.ok ? etcdMemberIdOf(answer.value.resources.etcdMember) : undefined;
}

/** Records these nodes as members. `undeclared` are Kubernetes nodes, and count where they answer as ours. */
export function recordMembers(
  cluster: PlannedCluster,
  nodes: readonly NodePlan[],
  undeclared: readonly StepNode[] = [],
  more: (record: AppliedRecord) => AppliedRecord = (record) => record,
): Promise<void> {
  const declared = new Map(cluster.spec.nodes.map((node) => [node.name, asDeclared(cluster.spec, node)]));
  return despiteOutagesOf(cluster, async () => {
    const [own, strays] = await Promise.all([
      Promise.all(
        membersIn(nodes).map(async (it) => ({
          ...it,
          ...declared.get(it.name),
          etcdMemberId: await etcdMemberId(cluster, it),
        })),
      ),
      Promise.all(undeclared.map((it) => describeMember(cluster, it))),
    ]);
    await amendApplied(cluster, (record) =>
      more(
        withMembers(
          record,
          own,
          strays.filter((it) => it !== undefined),
        ),
      ),
    );
  });
}

/** The closing checks have just passed, so the list of clusters need not wait for a verify. */
async function noteHealthy(cluster: PlannedCluster): Promise<void> {
  const { spec, store, plan } = cluster;
  const upgraded = new Map(stepsOf(plan.steps, 'update').map(({ node, talos }) => [node.name, talos?.to]));
  const { facts } = await readClusterFacts(cluster, coreOf(spec));
  const installed = releaseOfImage(facts.installer);
  const talos = plan.nodes.map(
    ({ name, disk, talosVersion }) => upgraded.get(name) ?? (disk && installed) ?? talosVersion,
  );
  const versions = {
    talos: [...new Set(talos.filter((it) => it !== undefined))].toSorted(),
    kubernetes: [...new Set(Object.values(facts.kubernetesVersions))],
  };
  const checkedAt = new Date(cluster.now()).toISOString();
  await lastVerify(store, spec).update((last) => ({
    formatVersion: 1,
    cluster: spec.cluster,
    state: 'healthy',
    checkedAt,
    versions,
    expiries: last?.expiries ?? [],
  }));
}

/** Only this marks a spec as reached. */
export async function recordApplied(
  cluster: PlannedCluster,
  { reached, only, replaced }: RecordStep,
  input: StepRef & { undeclared: Member[] },
): Promise<void> {
  const { spec, plan, runId } = cluster;
  const before = plan.steps.slice(0, input.step);
  const installed = new Set(stepsOf(before, 'install', 'repair', 'await').map(({ node }) => node.name));
  const nodes = plan.nodes.filter(
    ({ name, state }) => (only?.includes(name) ?? true) && (state === 'configured' || installed.has(name)),
  );
  await recordMembers(cluster, nodes, input.undeclared, (stored) => {
    const record = plan.command === 'restore' ? afterRestore(stored) : stored;
    const replacing = record.replacing?.filter((name) => name !== replaced);
    // A roll of a few nodes must not mislead the schedules.
    const last = appliedSpec(record)?.nodes.map(({ name }) => name);
    const whole =
      plan.command !== 'update' ||
      last?.every((name) => [...nodes, ...(record.held ?? [])].some((it) => it.name === name));
    if (reached && whole) return withReached(record, spec, { at: new Date(cluster.now()).toISOString(), runId });
    return { ...(only ? withNodesApplied(record, spec, only) : record), replacing };
  });
  if (reached && stepsOf(before, 'gates').some(({ gates }) => gates.includes('health')))
    await collecting([], () => noteHealthy(cluster)).catch(() => {});
}

/** Puts the machine on record before anything is done to it, so that a later run finds it without its Node. */
export function recordLeaving(cluster: PlannedCluster, { member, action, replacing }: LeaveJob): Promise<void> {
  const leaving = { ...member, leaving: action === 'stop' ? action : member.leaving };
  return despiteOutagesOf(cluster, () => amendApplied(cluster, (record) => withLeaving(record, leaving, replacing)));
}

async function moveEndpoint({ cluster, member, replacing }: LeaveJob): Promise<void> {
  const { spec } = cluster;
  const declared = spec.nodes.filter(({ role }) => role === 'controlplane');
  if (declared.some(({ address }) => address === member.address)) return;
  const heirs = declared.flatMap(({ name, address }) => (replacing && name === member.name ? address : []));
  const change = (endpoints: string[]): string[] => {
    const moved = endpoints.flatMap((it) => (it === member.address ? heirs : it));
    return moved.length > 0 ? moved : declared.map(({ address }) => address);
  };
  await secretAt(cluster.store, spec, spec.talosconfigKey).update((fields) => {
    const field = TALOSCONFIG_FIELDS.find((name) => textAt(fields, name) !== undefined) ?? '';
    const text = talosconfigWithEndpoints(textAt(fields, field) ?? '', change);
    return text === undefined ? undefined : { ...fields, [field]: text };
  });
}

/** Takes the machine out of the talosconfig, the ledger and the applied record. That one is last, as it ends the removal. */
export function recordDeparted(cluster: PlannedCluster, job: LeaveJob): Promise<void> {
  const [{ spec }, { member, action, replacing }] = [cluster, job];
  const erased = action === 'reset' || action === 'none';
  return despiteOutagesOf(cluster, async () => {
    await confirmLock(cluster);
    const handedOn = spec.nodes.some(({ name, address }) => address === member.address && name !== member.name);
    if (!handedOn) await writeRollRecord(job, 'closed');
    if (member.role === 'controlplane') {
      await moveEndpoint(job);
      await amendLedger(cluster, ledgerKey(cluster), (record) => {
        const controlPlanes = record.controlPlanes.filter(({ address }) => address !== member.address);
        return handedOn || controlPlanes.length === record.controlPlanes.length
          ? undefined
          : { ...record, controlPlanes };
      });
    }
    await amendApplied(cluster, (record) => withDeparted(record, spec, member, { erased, replacing }));
  });
}

/** Ends the alerts and empties the applied record. The keys, the backups and the audit records stay. */
export function recordDestroyed(cluster: PlannedCluster): Promise<void> {
  const { spec } = cluster;
  return despiteOutagesOf(cluster, async () => {
    await amendApplied(cluster, (record) => ({ ...emptied(record), reached: undefined, installing: undefined }));
    // Workers keep copies of the log, which an emptied one would take back. A later entry overrules them all.
    const end = {
      id: cluster.runId,
      at: new Date(cluster.now()).toISOString(),
      state: 'healthy',
      delivered: true,
      reasons: [] as string[],
    } as const;
    await alertLog(cluster.store, spec).update((log) => {
      const changes = log?.changes.map((it) => ({ ...it, delivered: true, reasons: [] }));
      return changes && { formatVersion: 1, changes: mergeChanges(changes, [end]) };
    });
    await cluster.metrics.forget(spec.cluster);
  });
}

/** Returns the ids of those that it has changed. */
export async function changeSchedules(cluster: PlannedCluster): Promise<string[]> {
  const { spec, runs, plan } = cluster;
  await despiteOutagesOf(cluster, () => confirmLock(cluster));
  return plan.command === 'destroy' ? runs.deleteSchedules(spec) : runs.updateSchedules(spec);
}

/** Takes the machines that a restore has given up out of the applied record. Returns the members, if it has a record. */
export async function dropGone(cluster: PlannedCluster, gone: readonly string[]): Promise<string[] | undefined> {
  const { value } = await appliedRecord(cluster.store, cluster.spec).read();
  const members = value?.idHash === cluster.identity.idHash && value.members.length > 0 ? value.members : undefined;
  const stays = ({ address }: NodeRef): boolean => !gone.includes(address);
  if (members && !members.every(stays))
    await amendApplied(cluster, (record) => ({ ...record, members: record.members.filter(stays) }));
  return members?.filter(stays).map(({ address }) => address);
}

export interface AuditInput {
  access: ClusterAccess;
  record: Omit<AuditRecord, 'startedBy'>;
  /** The run that a person started, which differs from this one where it was started under another id. */
  origin: { workflowId: string; runId: string };
  budget: string;
}

const UNKNOWN = 'unknown';

/** A run has one key. It is written at most once as `running`, and once with its outcome. */
export function writeAudit(context: ActivityContext, { access, record, origin, budget }: AuditInput): Promise<void> {
  return despiteOutages(context, budget, async () => {
    await auditRecord(context.store, access, auditKey(record)).update(async (stored) => {
      if (stored && (stored.outcome === record.outcome || stored.outcome !== 'running')) return undefined;
      const known = stored?.startedBy === UNKNOWN ? undefined : stored?.startedBy;
      const startedBy = known ?? (await context.runs.startedBy(origin.workflowId, origin.runId)) ?? UNKNOWN;
      return { ...record, startedBy };
    });
  });
}
