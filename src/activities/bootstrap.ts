// The once-only bootstrap of etcd, and the permission for another.
import { fingerprintOf } from '../adapters/credentials/certificates.js';
import {
  decideBootstrap,
  type Decision,
  type Situation,
  situationFor,
  undeclaredControlPlanes,
} from '../domain/bootstrap/decision.js';
import {
  atStage,
  type Attempt,
  blankRecord,
  distinctNodes,
  type LedgerRecord,
  mayHaveLanded,
  recordOf,
  withAttempt,
} from '../domain/bootstrap/record.js';
import { ledgerConflict, refusalProblem } from '../domain/bootstrap/refusals.js';
import { decideRetirement, retiredRecord, type RetireRequest } from '../domain/bootstrap/retirement.js';
import { same } from '../domain/config/diff.js';
import type { ControlPlaneEvidence } from '../domain/etcd.js';
import { isIdentified } from '../domain/identity.js';
import type { ClusterIdentity } from '../domain/plan/plan.js';
import type { StepOf } from '../domain/plan/steps.js';
import { label, listOf, nodeProblem, type Problem, ProblemError, throwIfAny } from '../domain/problems.js';
import type { BootstrapOutcome } from '../domain/results.js';
import { shellWord } from '../domain/shell-word.js';
import { controlPlanesOf } from '../domain/spec/views.js';
import { type Cluster, dial, insecureTarget, type PlannedCluster } from './cluster.js';
import { gatherEvidence, pauseForMembers } from './evidence.js';
import { amendLedger, type CallOutcome, claimAndCall, ledgerKey, readLedger, replaceLedger } from './ledger.js';
import { confirmLock } from './lock.js';
import { observeInsecurely } from './observe.js';
import { despiteOutages, type Look, poll } from './runtime/poll.js';
import { findKubeconfig } from './secrets.js';

const LEDGER_CHANGED = 'the ledger changed after the claim';
const KUBECONFIG_STORED = 'a kubeconfig for this cluster is stored, but the ledger has no record of that cluster';
const CONTENDED = 'another run that is writing the ledger';

/** A key that holds anything but another cluster's kubeconfig may be this cluster's. */
export async function isKubeconfigStored(cluster: Cluster, identity: ClusterIdentity): Promise<boolean> {
  try {
    const stored = await findKubeconfig(cluster, cluster.spec);
    return stored?.kubeconfig.authorities.map(fingerprintOf).includes(identity.kubernetesCaFingerprint) ?? false;
  } catch (error) {
    if (error instanceof ProblemError && ['KubeconfigInvalid', 'SecretMissing'].includes(error.type)) return true;
    throw error;
  }
}

/**
 * Reads the store, then the machines, and decides. In that order, whatever another run does after the read changes the
 * record's version, so a write that rests on this fails its compare-and-set.
 */
async function readAndDecide(cluster: PlannedCluster): Promise<{ situation: Situation; decision: Decision }> {
  const { spec } = cluster;
  // The kubeconfig is stored after the record, so it is read before it.
  const kubeconfigStored = await isKubeconfigStored(cluster, cluster.identity);
  const ledger = await readLedger(cluster, ledgerKey(cluster));
  const asked =
    ledger.state === 'conflict' ? [] : distinctNodes(controlPlanesOf(spec), recordOf(ledger)?.controlPlanes ?? []);
  const situation = {
    ...situationFor(spec, await gatherEvidence(cluster, asked)),
    ledger,
    kubeconfigStored,
    now: cluster.now(),
  };
  const decision = decideBootstrap(situation);
  if (decision.action !== 'refuse') return { situation, decision };
  // A refusal writes nothing, so it has no compare-and-set to show that another run has moved on meanwhile.
  return same(await readLedger(cluster, ledgerKey(cluster)), ledger) ? { situation, decision } : readAndDecide(cluster);
}

type BootstrapTarget = NonNullable<LedgerRecord['target']>;

/** The look that led to the claim may be older than a ledger that was lost meanwhile, which resets the version. */
async function objection(
  cluster: PlannedCluster,
  claim: LedgerRecord,
  target: BootstrapTarget,
  attempt: Attempt,
): Promise<string | undefined> {
  const evidence = await gatherEvidence(cluster, claim.controlPlanes);
  const unchanged = evidence.every(
    (it) => it.state === 'empty' && (it.address !== target.address || it.bootId === target.bootId),
  );
  if (!unchanged || undeclaredControlPlanes(evidence).length > 0) return 'the control planes changed after the claim';
  const ledger = await readLedger(cluster, ledgerKey(cluster));
  const record = recordOf(ledger);
  const last = record?.state === 'claimed' ? record.attempts.at(-1) : undefined;
  if (!record || last?.at !== attempt.at || last.runId !== attempt.runId) return LEDGER_CHANGED;
  // A kubeconfig is stored only once the record is confirmed, so before any retirement it is from a lost record.
  // It is read after the claim was seen, since a standby that has the claim has all that was written before it.
  const recordWasLost = claim.retirements.length === 0 && (await isKubeconfigStored(cluster, cluster.identity));
  // A standby may still show the claim after another run has replaced it. Writing it back proves that it stands.
  if (!(await replaceLedger(cluster, ledgerKey(cluster), record, ledger))) return LEDGER_CHANGED;
  return recordWasLost ? KUBECONFIG_STORED : undefined;
}

async function callBootstrap(
  cluster: PlannedCluster,
  { ledger, controlPlanes }: Situation,
  target: BootstrapTarget,
): Promise<CallOutcome | undefined> {
  const earlier = recordOf(ledger) ?? blankRecord(cluster.spec.cluster);
  const claim: LedgerRecord = { ...earlier, state: 'claimed', controlPlanes: distinctNodes(controlPlanes), target };
  const to = await dial(cluster, target.address);
  const result = await claimAndCall(cluster, {
    over: ledger,
    record: (attempt) => ({ ...claim, attempts: withAttempt(earlier.attempts, attempt) }),
    objection: (attempt) => objection(cluster, claim, target, attempt),
    call: () => cluster.talos.bootstrap(to),
  });
  if (result?.reason === KUBECONFIG_STORED) {
    const refusal = { row: 10, action: 'refuse', type: 'LedgerMissing', reason: result.reason } as const;
    throw new ProblemError(refusalProblem(refusal, await readLedger(cluster, ledgerKey(cluster))));
  }
  if (result?.outcome !== 'refused') return result;
  const evidence = `refused the bootstrap call: ${result.reason}. Nothing changed on it`;
  throw new ProblemError(
    nodeProblem('InvalidConfig', target, evidence, 'Correct its config or the talosconfig, then start again.'),
  );
}

export function unresolvedProblem(
  { node, row }: Pick<Partial<Decision>, 'node' | 'row'>,
  reason: string,
  waited: string,
): Problem {
  const next = /time sync/.test(reason)
    ? 'Give the node a time server that it can reach (machine.time.servers), then start again.'
    : row === 7
      ? 'Bring back the control planes that are named, or restore their quorum; see: talosctl service etcd. Then start again. If most of them have lost their data, run: firstboot restore --snapshot latest'
      : 'See why with: talosctl service etcd, and: talosctl logs etcd. Then start again.';
  return {
    type: 'EtcdUnresolved',
    ...(node && { node }),
    message: `Waited ${waited} for ${reason}. No other node was bootstrapped, and no data was touched.`,
    next,
  };
}

function waitFor(decision: Decision, reason = decision.reason): Look<never> {
  const nodes: [string, string][] = decision.node ? [[decision.node, reason]] : [];
  return { reason, nodes, timeout: (waited) => unresolvedProblem(decision, reason, waited) };
}

/** Brings the record up to a running cluster. False if another run wrote first. */
async function confirm(cluster: PlannedCluster, { ledger, controlPlanes }: Situation): Promise<boolean> {
  const record = recordOf(ledger);
  const nodes = distinctNodes(controlPlanes);
  const addresses = (list: typeof nodes): string =>
    list
      .map(({ address }) => address)
      .toSorted()
      .join();
  if (record?.state === 'confirmed' && addresses(record.controlPlanes) === addresses(nodes)) return true;
  const confirmedAt = record?.confirmedAt ?? new Date(cluster.now()).toISOString();
  const confirmed = {
    ...(record?.state === 'restoring' ? atStage(record, 'abandoned') : (record ?? blankRecord(cluster.spec.cluster))),
    state: 'confirmed' as const,
    controlPlanes: nodes,
    confirmedAt,
  };
  return replaceLedger(cluster, ledgerKey(cluster), confirmed, ledger);
}

/** A retry that finds the record confirmed still owes the answer that its own run earned. */
function bootstrapOutcome(cluster: Cluster, decision: Decision, { ledger }: Situation): BootstrapOutcome {
  if (decision.action === 'confirm') return decision.result;
  return recordOf(ledger)?.attempts.some((attempt) => attempt.runId === cluster.runId && mayHaveLanded(attempt))
    ? 'performed'
    : 'already';
}

/**
 * Makes sure that exactly one etcd cluster exists. Observing, deciding, claiming and calling are all in this one
 * activity, so that no reset of the workflow can replay an old permission.
 */
export function bootstrapOnce(cluster: PlannedCluster): Promise<BootstrapOutcome> {
  const { spec } = cluster;
  /** Set while there is nothing to do but wait for etcd, which a glance can tell. */
  let idle = false;
  const pause = (ms: number): Promise<void> =>
    idle ? pauseForMembers(cluster, { controlPlanes: controlPlanesOf(spec), wanted: 1, ms }) : cluster.sleep(ms);
  return poll(
    cluster,
    { budget: spec.timeouts.etcd, leastMs: 500, pause },
    async (): Promise<Look<BootstrapOutcome>> => {
      idle = false;
      await cluster.credentials();
      const { situation, decision } = await readAndDecide(cluster);
      switch (decision.action) {
        case 'refuse':
          throw new ProblemError(refusalProblem(decision, situation.ledger));
        case 'wait':
          idle = recordOf(situation.ledger)?.attempts.some(({ outcome }) => outcome === 'accepted') ?? false;
          return waitFor(decision);
        case 'done':
        case 'confirm':
          return (await confirm(cluster, situation))
            ? { done: bootstrapOutcome(cluster, decision, situation) }
            : waitFor(decision, CONTENDED);
        case 'call': {
          const result = await callBootstrap(cluster, situation, decision.target);
          idle = result?.outcome === 'accepted';
          return waitFor(decision, result ? `etcd to start on ${label(decision.target)}: ${result.reason}` : CONTENDED);
        }
      }
    },
  );
}

/** A wiped control plane has lost its static address, and waits at its lease. */
async function atItsLease(cluster: Cluster, evidence: ControlPlaneEvidence): Promise<ControlPlaneEvidence> {
  const node = controlPlanesOf(cluster.spec).find(({ address }) => address === evidence.address);
  if (evidence.state !== 'unknown' || !node?.maintenanceAddress) return evidence;
  const observed = await observeInsecurely(cluster, insecureTarget(cluster, cluster.spec, node.maintenanceAddress));
  // Any machine may hold a lease, so only a declared identity shows that the control plane itself was wiped.
  const identified = observed.state === 'maintenance' && isIdentified(node.identity, observed.machine.identity);
  return identified ? { name: node.name, address: node.address, state: 'maintenance' } : evidence;
}

/** Permits one rebuild with the same secrets, once no control plane can still hold the old cluster. Returns its generation. */
export function retire(
  cluster: PlannedCluster,
  { stopped = [], ...request }: RetireRequest & { stopped?: string[] },
): Promise<number> {
  const { spec, runId } = cluster;
  if (stopped.length > 0)
    throw new ProblemError({
      type: 'ResetFailed',
      message: `Talos has stopped the containers ${listOf(stopped)}, and cannot erase them. Their volumes still hold etcd's data, so the ledger is unchanged.`,
      next: `Delete them with their volumes. Then start new ones and run: firstboot destroy; or run: firstboot destroy --gone ${shellWord([...request.gone, ...stopped].join(','))}`,
    });
  return poll(cluster, { budget: spec.timeouts.reach }, async (): Promise<Look<number>> => {
    const ledger = await readLedger(cluster, ledgerKey(cluster));
    if (ledger.state === 'conflict') throw new ProblemError(ledgerConflict(ledger));
    const record = recordOf(ledger);
    const evidence = await gatherEvidence(cluster, distinctNodes(controlPlanesOf(spec), record?.controlPlanes ?? []));
    const controlPlanes = await Promise.all(evidence.map((it) => atItsLease(cluster, it)));
    const decision = decideRetirement({
      cluster: spec.cluster,
      record,
      controlPlanes,
      request,
      runId,
      now: cluster.now(),
    });
    if (decision.action === 'refuse') throwIfAny(decision.problems);
    else if (decision.action === 'keep' || (await replaceLedger(cluster, ledgerKey(cluster), decision.record, ledger)))
      return { done: decision.record.generation };
    const message = 'Another run keeps writing the ledger.';
    return {
      reason: CONTENDED,
      timeout: () => ({ type: 'LedgerConflict', message, next: 'Let it end, then run: firstboot plan' }),
    };
  });
}

/** Ends the life that the ledger has, and records the cluster that runs as the next. Returns a warning. */
export async function adoptRebuilt(
  cluster: PlannedCluster,
  { kubeSystemUid }: StepOf<'adoptRebuilt'>,
): Promise<string> {
  const ending = {
    at: new Date(cluster.now()).toISOString(),
    runId: cluster.runId,
    reason: 'another cluster runs under its secrets',
    gone: [],
  };
  await despiteOutages(cluster, cluster.spec.timeouts.reach, async () => {
    await confirmLock(cluster);
    await amendLedger(cluster, ledgerKey(cluster), (record) => {
      if (record.state !== 'confirmed' || record.kubeSystemUid === kubeSystemUid) return undefined;
      const { controlPlanes } = record;
      return {
        ...retiredRecord(record.cluster, record, ending),
        state: 'confirmed',
        controlPlanes,
        confirmedAt: ending.at,
        kubeSystemUid,
      };
    });
  });
  return 'This is not the cluster that the ledger had: it was replaced under the same secrets. It is on record now, and a backup of the earlier one needs its id.';
}
