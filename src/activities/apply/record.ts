import { appliedRecord } from '../../adapters/store/catalog.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import type { AppliedMember } from '../../domain/apply/applied.js';
import { membersIn, otherMembers } from '../../domain/apply/members.js';
import { recordOf } from '../../domain/bootstrap/record.js';
import { listAt, textAt } from '../../domain/config/tree.js';
import type { Spec } from '../../domain/spec/schema.js';
import type { ClusterAccess, Member } from '../../domain/spec/views.js';
import { readLedger } from '../bootstrap/ledger.js';
import { confirmLock } from '../lock/renew.js';
import { controlTarget } from '../node/calls.js';
import { hardwareOf, IDENTITY, SYSTEM_DISK, systemDiskOf } from '../node/hardware.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readTalosconfig } from '../store/secrets.js';

export interface RecordInput {
  access: ClusterAccess;
  idHash: string;
  /** The nodes that the run has found or made members, as its plan saw them. */
  members: AppliedMember[];
  /** Kubernetes nodes that the spec does not declare. Those that answer as ours are members too. */
  undeclared?: readonly Member[] | undefined;
  /** Missing where the run has not reached its spec. */
  spec?: Spec | undefined;
  /** The spec replaces only an applied one whose nodes it all has, so that a roll of a few misleads no schedule. */
  partial?: boolean | undefined;
}

/** A node that is silent adds nothing to the record, so it is not waited for as long as other calls. */
const ANSWER_WITHIN_MS = 3000;

async function describe(
  step: Step,
  access: ClusterAccess,
  credentials: TalosCredentials,
  { name, address, role }: Pick<Member, 'name' | 'address' | 'role'>,
): Promise<AppliedMember | undefined> {
  const target = { ...controlTarget(step, access, address, credentials), timeoutMs: ANSWER_WITHIN_MS };
  const answer = await step.talos.read(target, [...IDENTITY, ...SYSTEM_DISK, 'etcdMember']);
  if (!answer.ok) return undefined;
  const { resources } = answer.value;
  const [member] = membersIn([
    { name, address, role, hardware: hardwareOf(resources), systemDisk: systemDiskOf(resources) },
  ]);
  return member && { ...member, etcdMemberId: textAt(resources.etcdMember[0]?.spec, 'memberID')?.padStart(16, '0') };
}

/** Writes the applied record. Members that it has and that the run does not know stay in it. */
export function recordApplied(step: Step, { access, idHash, spec, ...input }: RecordInput): Promise<void> {
  return despiteOutages(step, access.timeouts.reach, async () => {
    const { credentials } = await readTalosconfig(step, access);
    const ask = (node: Parameters<typeof describe>[3]): ReturnType<typeof describe> =>
      describe(step, access, credentials, node);
    const [ledger, declared, undeclared] = await Promise.all([
      readLedger(step, { cluster: access.cluster, idHash }),
      Promise.all(
        input.members.map(async (it) =>
          it.role === 'worker' ? it : { ...it, etcdMemberId: (await ask(it))?.etcdMemberId },
        ),
      ),
      Promise.all((input.undeclared ?? []).map(ask)),
    ]);
    const generation = recordOf(ledger)?.generation ?? 0;
    const reached = spec && {
      spec: { ...spec, nodes: spec.nodes.map(({ approved: _, ...node }) => node) },
      at: new Date(step.now()).toISOString(),
      runId: step.runId,
    };

    await confirmLock(step);
    await appliedRecord(step.store, access).update((stored) => {
      const last = stored?.idHash === idHash && stored.generation >= generation ? stored : undefined;
      const before = listAt(last?.reached?.spec, 'nodes').map((node) => textAt(node, 'name'));
      const names = new Set<string | undefined>(declared.map(({ name }) => name));
      const whole = !input.partial || (before.length > 0 && before.every((name) => names.has(name)));
      const earlier = new Map(last?.members.map((it) => [it.name, it]));
      const known = [
        ...declared.map((it) => ({ ...it, etcdMemberId: it.etcdMemberId ?? earlier.get(it.name)?.etcdMemberId })),
        ...otherMembers(last?.members ?? [], declared),
      ];
      const members = [
        ...known,
        ...otherMembers(
          undeclared.filter((it) => it !== undefined),
          known,
        ),
      ];
      return {
        ...last,
        formatVersion: 1,
        cluster: access.cluster,
        idHash,
        generation,
        members,
        ...(reached && whole && { reached, replacing: undefined }),
      };
    });
  });
}

/** Points the cluster's schedules, if it has any, at the applied record. Returns their ids. */
export function updateSchedules(step: Step, spec: Spec): Promise<string[]> {
  return step.runs.updateSchedules(spec);
}
