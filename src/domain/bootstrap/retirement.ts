import { z } from 'zod';
import { canonicalAddress } from '../address.js';
import { type ControlPlaneEvidence, describeEvidence } from '../etcd.js';
import { label, type Problem } from '../problems.js';
import { invalidSpec, issuesOf, parseSpec } from '../spec/parse.js';
import type { Spec, SpecInput } from '../spec/schema.js';
import { blankRecord, type LedgerRecord, mayHaveLanded, type Retirement } from './record.js';

const requestSchema = z.strictObject({
  spec: z.unknown(),
  /** The generation that the operator has looked at; 0 where the ledger has no record. */
  expectedGeneration: z.int().min(0),
  reason: z.string().trim().min(1, 'must say why').max(2000),
  /** Names or addresses of control planes that no longer exist. */
  gone: z.array(z.string().trim().max(253)).max(100).default([]),
});

export type RetireInput = Omit<z.input<typeof requestSchema>, 'spec'> & { spec: SpecInput };
export type RetireRequest = Omit<z.output<typeof requestSchema>, 'spec'>;

export interface RetireResult {
  cluster: string;
  state: 'retired';
  /** The generation that the next first boot builds. */
  generation: number;
  /** Present only where there is one. */
  warnings?: string[];
}

export function parseRetireInput(input: unknown): RetireRequest & { spec: Spec } {
  const parsed = requestSchema.safeParse(input);
  if (!parsed.success) throw invalidSpec(issuesOf(parsed.error));
  return { ...parsed.data, spec: parseSpec(parsed.data.spec) };
}

const UNCHANGED = 'The ledger is unchanged.';

function objectionTo(evidence: ControlPlaneEvidence, gone: readonly string[]): Problem[] {
  const base = { node: evidence.name, message: `${describeEvidence(evidence)}. ${UNCHANGED}` };
  if (evidence.state === 'member' || evidence.state === 'data') {
    return [
      {
        type: 'OldClusterPresent',
        ...base,
        next: 'To keep that cluster, run firstBoot. To give it up, reset the machine and retire again.',
      },
    ];
  }
  const declaredGone = gone.some((it) => it === evidence.name || canonicalAddress(it) === evidence.address);
  if (evidence.state === 'empty' || evidence.state === 'maintenance' || declaredGone) return [];
  const type = evidence.state === 'foreign' ? 'ForeignNode' : 'EtcdUnresolved';
  return [
    {
      type,
      ...base,
      next: `Bring it back. Only if its disk is gone for good, run: firstboot retire --gone ${evidence.address}`,
    },
  ];
}

/** A call that was taken in this boot can still start etcd, however late: it may be pulling its image. */
function pendingCall(record: LedgerRecord | undefined, controlPlanes: readonly ControlPlaneEvidence[]): Problem[] {
  if ((record?.state !== 'claimed' && record?.state !== 'restoring') || !record.target) return [];
  const { target, attempts } = record;
  const sameBoot = controlPlanes.some(
    (it) => it.address === target.address && it.state === 'empty' && it.bootId === target.bootId,
  );
  if (!sameBoot || !attempts.some(mayHaveLanded)) return [];
  return [
    {
      type: 'ClaimUnresolved',
      node: target.name,
      message: `${label(target)} may still act on a bootstrap call. ${UNCHANGED}`,
      next: `Run ${record.state === 'claimed' ? 'firstBoot' : 'firstboot restore'} to finish that bootstrap; or drop the call with: talosctl reboot -e ${target.address} -n ${target.address}, and retire again.`,
    },
  ];
}

export type RetirementDecision =
  { action: 'refuse'; problems: Problem[] } | { action: 'keep' | 'write'; record: LedgerRecord };

export interface RetirementSituation {
  cluster: string;
  record: LedgerRecord | undefined;
  controlPlanes: readonly ControlPlaneEvidence[];
  request: RetireRequest;
  runId: string;
  now: number;
}

export function decideRetirement(situation: RetirementSituation): RetirementDecision {
  const { record, request, controlPlanes, now } = situation;
  const generation = record?.generation ?? 0;
  if (record?.state === 'retired' && [generation - 1, generation].includes(request.expectedGeneration)) {
    return { action: 'keep', record };
  }
  if (generation !== request.expectedGeneration) {
    const message = `The ledger is at generation ${generation}, not ${request.expectedGeneration}. ${UNCHANGED}`;
    return {
      action: 'refuse',
      problems: [{ type: 'LedgerConflict', message, next: 'Look at the cluster as it is now with: firstboot plan' }],
    };
  }
  const problems = [
    ...controlPlanes.flatMap((evidence) => objectionTo(evidence, request.gone)),
    ...pendingCall(record, controlPlanes),
  ];
  if (problems.length > 0) return { action: 'refuse', problems };

  const { reason, gone } = request;
  const ending = { at: new Date(now).toISOString(), runId: situation.runId, reason, gone };
  return { action: 'write', record: retiredRecord(situation.cluster, record, ending) };
}

/** The record that ends a generation, and keeps how it stood. */
export function retiredRecord(cluster: string, record: LedgerRecord | undefined, ending: Retirement): LedgerRecord {
  const retirement = { ...ending };
  if (record && record.state !== 'retired') {
    const { state, generation, controlPlanes, target, attempts, confirmedAt, kubeSystemUid } = record;
    const stood = { generation, controlPlanes, target, attempts, confirmedAt, kubeSystemUid };
    retirement.earlier = { ...stood, state: state === 'restoring' ? 'claimed' : state };
  }
  return {
    ...blankRecord(cluster),
    state: 'retired',
    generation: (record?.generation ?? 0) + 1,
    retirements: [...(record?.retirements ?? []), retirement],
  };
}
