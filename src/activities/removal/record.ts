// What the store knows of a machine that leaves.
import { talosconfigWithEndpoints } from '../../adapters/credentials/replace.js';
import { appliedRecord, secretAt } from '../../adapters/store/catalog.js';
import type { AppliedMember, AppliedRecord } from '../../domain/apply/applied.js';
import { textAt } from '../../domain/config/tree.js';
import { declaredMembers } from '../../domain/removal/candidates.js';
import { withDeparted, withLeaving, withNodesApplied } from '../../domain/removal/record.js';
import type { Spec } from '../../domain/spec/schema.js';
import { amendLedger } from '../bootstrap/ledger.js';
import { confirmLock } from '../lock/renew.js';
import { despiteOutages } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { TALOSCONFIG_FIELDS } from '../store/secrets.js';
import { writeRollRecord } from './guard.js';

export interface RecordAccess {
  spec: Spec;
  idHash: string;
  generation: number;
}

interface Leaving extends RecordAccess {
  member: AppliedMember;
  replacing: boolean;
}

/** A cluster of an earlier release has no record, and gets one with the declared control planes. */
export async function amendApplied(
  step: Step,
  { spec, idHash, generation }: RecordAccess,
  change: (record: AppliedRecord) => AppliedRecord,
): Promise<void> {
  await confirmLock(step);
  await appliedRecord(step.store, spec).update((stored) => {
    if (stored?.idHash === idHash && stored.generation >= generation) return change(stored);
    const members = declaredMembers(spec, { members: [] }).filter(({ role }) => role === 'controlplane');
    return change({ formatVersion: 1, cluster: spec.cluster, idHash, generation, members });
  });
}

/** Puts the machine on record before anything is done to it, so that a later run finds it without its Node. */
export function recordLeaving(step: Step, input: Leaving): Promise<void> {
  return despiteOutages(step, input.spec.timeouts.reach, () =>
    amendApplied(step, input, (record) => withLeaving(record, input.member, input.replacing)),
  );
}

async function moveEndpoint(step: Step, { spec, member, replacing }: Leaving): Promise<void> {
  const declared = spec.nodes.filter(({ role }) => role === 'controlplane');
  if (declared.some(({ address }) => address === member.address)) return;
  const heirs = declared.flatMap(({ name, address }) => (replacing && name === member.name ? address : []));
  const change = (endpoints: string[]): string[] => {
    const moved = endpoints.flatMap((it) => (it === member.address ? heirs : it));
    return moved.length > 0 ? moved : declared.map(({ address }) => address);
  };
  await secretAt(step.store, spec, spec.talosconfigKey).update((fields) => {
    const field = TALOSCONFIG_FIELDS.find((name) => textAt(fields, name) !== undefined) ?? '';
    const text = talosconfigWithEndpoints(textAt(fields, field) ?? '', change);
    return text === undefined ? undefined : { ...fields, [field]: text };
  });
}

/** Takes the machine out of the talosconfig, the ledger and the applied record. That one is last, as it ends the removal. */
export function recordDeparted(step: Step, input: Leaving & { erased: boolean }): Promise<void> {
  const { spec, idHash, member } = input;
  return despiteOutages(step, spec.timeouts.reach, async () => {
    await confirmLock(step);
    const handedOn = spec.nodes.some(({ name, address }) => address === member.address && name !== member.name);
    if (!handedOn) await writeRollRecord({ step, access: spec, member }, 'closed');
    if (member.role === 'controlplane') {
      await moveEndpoint(step, input);
      await amendLedger(step, { cluster: spec.cluster, idHash }, (record) => {
        const controlPlanes = record.controlPlanes.filter(({ address }) => address !== member.address);
        return handedOn || controlPlanes.length === record.controlPlanes.length
          ? undefined
          : { ...record, controlPlanes };
      });
    }
    await amendApplied(step, input, (record) => withDeparted(record, spec, member, input));
  });
}

/** Notes that these nodes run their pins, where the run has not reached the whole of its spec. */
export function recordNodesApplied(
  step: Step,
  input: RecordAccess & { nodes: string[]; replaced?: string | undefined },
): Promise<void> {
  return despiteOutages(step, input.spec.timeouts.reach, () =>
    amendApplied(step, input, (record) => ({
      ...withNodesApplied(record, input.spec, input.nodes),
      replacing: record.replacing?.filter((name) => name !== input.replaced),
    })),
  );
}
