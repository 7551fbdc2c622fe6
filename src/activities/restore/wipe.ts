// What a restore does before its call: it proves the backup, saves what survives, and empties every control plane.
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import {
  atStage,
  blankRecord,
  distinctNodes,
  type LedgerRecord,
  type LedgerView,
  recordOf,
} from '../../domain/bootstrap/record.js';
import { ledgerConflict } from '../../domain/bootstrap/refusals.js';
import { describeEvidence } from '../../domain/etcd.js';
import { sameHardware } from '../../domain/identity.js';
import { stalePlanProblem } from '../../domain/plan/held.js';
import type { RestorePlan } from '../../domain/plan/plan.js';
import { label, nodeProblem, type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import {
  ledgerState,
  needsWipe,
  objectionsToWipe,
  overtakenProblem,
  restoreCommand,
  restoreFailed,
  type RestoreSituation,
} from '../../domain/restore/decision.js';
import type { Wipe } from '../../domain/restore/types.js';
import { controlPlanesOf, type NodeRef } from '../../domain/spec/views.js';
import { dial, type PlannedCluster } from '../cluster.js';
import { gatherEvidence } from '../evidence.js';
import { guardedCall } from '../guard.js';
import { ledgerKey, readLedger, replaceLedger } from '../ledger.js';
import { hardwareOf, hasEtcdPartition, IDENTITY, platformNameOf } from '../resources.js';
import { stopwatch } from '../runtime/context.js';
import { type Look, poll } from '../runtime/poll.js';

export type Restoring = PlannedCluster & Pick<RestorePlan, 'order' | 'wipes'>;

export function restoring(cluster: PlannedCluster): Restoring {
  if (!('order' in cluster.plan)) throw new ProblemError(stalePlanProblem('approved'));
  return { ...cluster, order: cluster.plan.order, wipes: cluster.plan.wipes };
}

export type SituationWithLedger = RestoreSituation & { ledger: LedgerView };

/**
 * Reads the ledger, then the machines, so that a write which rests on both fails if another run has moved on.
 * `blank` holds the addresses of control planes that have yet to be installed.
 */
export async function readSituation(
  cluster: PlannedCluster,
  blank: readonly string[] = [],
): Promise<SituationWithLedger> {
  const ledger = await readLedger(cluster, ledgerKey(cluster));
  if (ledger.state === 'conflict') throw new ProblemError(ledgerConflict(ledger));
  const record = recordOf(ledger);
  const declared = controlPlanesOf(cluster.spec);
  const all = distinctNodes(declared, record?.controlPlanes ?? []);
  const answers = await gatherEvidence(
    cluster,
    all.filter(({ address }) => !blank.includes(address)),
  );
  const evidence = all.map(
    (node) => answers.find(({ address }) => address === node.address) ?? { ...node, state: 'maintenance' as const },
  );
  return { ledger, record, declared: evidence.slice(0, declared.length), former: evidence.slice(declared.length) };
}

/** A node that is resetting drops a second reset, and one that has dropped the first needs it. */
const RESEND_MS = 15_000;
const NOTHING_WIPED = 'Nothing was wiped.';

/** Undefined for a node that has stopped answering. */
async function prepareWipe(
  cluster: Restoring,
  node: NodeRef,
): Promise<(Omit<Wipe, 'hardware'> & { target: AuthenticatedTarget }) | undefined> {
  const target = await dial(cluster, node.address);
  const answer = await cluster.talos.read(target, [...IDENTITY, 'volumes', 'platform']);
  if (!answer.ok) return undefined;
  const { resources } = answer.value;
  const planned = cluster.order.hardware[node.address];
  if (planned && !sameHardware(planned, hardwareOf(resources))) {
    const evidence = 'is another machine than when the restore was planned. It was not reset';
    throw new ProblemError(nodeProblem('WrongMachine', node, evidence, 'Check the addresses, then start again.'));
  }
  // Where the plan showed that /var stays, it does, whatever the node says now.
  const own =
    cluster.wipes.some((it) => it.address === node.address && it.partition === 'ETCD') ||
    hasEtcdPartition(resources.volumes);
  return {
    ...node,
    target,
    container: platformNameOf(resources.platform) === 'container',
    partition: own ? 'ETCD' : 'EPHEMERAL',
  };
}

function containerProblem(containers: readonly NodeRef[], snapshot: string): Problem {
  return restoreFailed(
    `A container cannot erase its own data, so firstboot cannot wipe ${containers.map(label).join(', ')}.`,
    `Stop all of these containers, delete /var/lib/etcd in the volume of each, and only then start them. Then run: ${restoreCommand(snapshot)}`,
  );
}

/** An earlier call that may still be at work stays on record, until its target has been reset. */
function begun(cluster: Restoring, { record, declared, former }: SituationWithLedger): LedgerRecord {
  const { spec, order } = cluster;
  const { id: snapshot, hash } = order.snapshot;
  const earlier = record ?? blankRecord(spec.cluster);
  const at = new Date(cluster.now()).toISOString();
  return atStage(
    {
      ...earlier,
      ...(earlier.state === 'confirmed' && { target: undefined, attempts: [] }),
      controlPlanes: distinctNodes(declared, former).filter(({ address }) => !order.gone.includes(address)),
      restore: { snapshot, hash, token: order.token, at, runId: cluster.runId, stage: 'wiping' },
    },
    'wiping',
  );
}

/**
 * Records the restore, then resets every control plane that holds etcd, until all are back and empty. They go at once,
 * since one that is wiped alone joins the others again. `blank` are not installed yet, and are left out.
 */
export function emptyControlPlanes(cluster: Restoring, blank: string[]): Promise<void> {
  const { spec, order } = cluster;
  const sent = new Map<string, number>();
  const again = restoreCommand(order.snapshot.id);

  const reset = async (wipe: NodeRef & Pick<Wipe, 'partition'> & { target: AuthenticatedTarget }): Promise<void> => {
    const result = await cluster.talos.reset(wipe.target, { graceful: false, reboot: true, system: [wipe.partition] });
    if (result.outcome !== 'refused') sent.set(wipe.address, cluster.now());
    if (result.outcome !== 'refused' || result.why === 'not-reached') return;
    const next = `Mend that, then run: ${again}. If etcd still has its quorum, firstboot up keeps it instead.`;
    throw new ProblemError(nodeProblem('RestoreFailed', wipe, `refused its reset: ${result.reason}`, next));
  };
  return poll(cluster, { budget: spec.timeouts.converge, leastMs: 500 }, async (): Promise<Look<void>> => {
    const age = stopwatch(cluster);
    const situation = await readSituation(cluster, blank);
    const { ledger, record, declared } = situation;
    const stage = record?.restore?.token === order.token ? record.restore.stage : undefined;
    if (stage === 'abandoned' || (!stage && ledgerState(record) !== order.after))
      throw new ProblemError(overtakenProblem(order));
    if (stage && stage !== 'wiping') return { done: undefined };
    const refuse = (problems: Problem[]): void =>
      throwIfAny(stage ? problems : problems.map((it) => ({ ...it, message: `${it.message} ${NOTHING_WIPED}` })));
    if (!stage) refuse(objectionsToWipe(situation, order));

    const dirty = declared.filter((it) => needsWipe(it, record));
    const due = dirty.filter(({ address }) => cluster.now() - (sent.get(address) ?? -Infinity) >= RESEND_MS);
    const prepared = await Promise.all(due.map((node) => prepareWipe(cluster, node)));
    const wipes = prepared.filter((it) => it !== undefined);
    const containers = wipes.filter(({ container }) => container);
    if (containers.length > 0) refuse([containerProblem(containers, order.snapshot.id)]);

    let recorded = stage !== undefined;
    if (stage ? wipes.length > 0 : wipes.length === due.length) {
      await guardedCall(cluster, {
        age,
        async record() {
          // Writing the record back proves that it stands, where a read may be a standby's.
          const written = await replaceLedger(
            cluster,
            ledgerKey(cluster),
            stage && record ? record : begun(cluster, situation),
            ledger,
          );
          recorded ||= written;
          return written;
        },
        call: () => Promise.all(wipes.map(reset)),
      });
    }

    const awaited = declared.filter(
      (it) => dirty.includes(it) || (it.state !== 'empty' && !blank.includes(it.address)),
    );
    if (recorded && awaited.length === 0) return { done: undefined };
    const found = awaited.map((it) => (it.state === 'empty' ? `${label(it)} has not rebooted` : describeEvidence(it)));
    const reason = `every control plane to come back empty: ${found.join('; ') || 'another run is writing the ledger'}`;
    return {
      reason,
      nodes: awaited.map(({ name }) => [name, 'it to erase its etcd and come back']),
      timeout: (waited) =>
        restoreFailed(
          `Waited ${waited} for ${reason}. The snapshot has not been sent to any node.`,
          `Look at the consoles: a node that hangs in its reset needs a power cycle. Then run: ${again}`,
        ),
    };
  });
}
