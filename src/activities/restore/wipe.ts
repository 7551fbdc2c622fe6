import type { AuthenticatedTarget, TalosCredentials } from '../../adapters/talos/port.js';
import type { ResetOptions } from '../../adapters/talos/removal.js';
import { atStage, blankRecord, distinctNodes, type LedgerRecord } from '../../domain/bootstrap/record.js';
import { compareVersions, parseVersion } from '../../domain/config/versions.js';
import { describeEvidence } from '../../domain/etcd.js';
import { sameHardware } from '../../domain/identity.js';
import { label, nodeProblem, type Problem, ProblemError, throwIfAny } from '../../domain/problems.js';
import {
  markOf,
  needsWipe,
  objectionsToWipe,
  overtakenProblem,
  restoreCommand,
  restoreFailed,
} from '../../domain/restore/decision.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { permissionMs } from '../bootstrap/call.js';
import { replaceLedger } from '../bootstrap/ledger.js';
import { ledgerKey } from '../bootstrap/situation.js';
import { confirmLock } from '../lock/renew.js';
import { controlTarget } from '../node/calls.js';
import { hardwareOf, IDENTITY } from '../node/hardware.js';
import { platformNameOf, versionOf } from '../node/observe.js';
import { type Look, poll } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { stopwatch } from '../runtime/stopwatch.js';
import { readTalosconfig } from '../store/secrets.js';
import { type RestoreJob, readSituation, type SituationWithLedger } from './situation.js';

/** A node that is resetting drops a second reset, and one that has dropped the first needs it. */
const RESEND_MS = 15_000;
const NOTHING_WIPED = 'Nothing was wiped.';

interface Wipe extends NodeRef {
  target: AuthenticatedTarget;
  container: boolean;
  labels: ResetOptions['system'];
}

/** Undefined for a node that has stopped answering. */
async function prepareWipe(
  step: Step,
  { core, order }: RestoreJob,
  credentials: TalosCredentials,
  node: NodeRef,
): Promise<Wipe | undefined> {
  const target = controlTarget(step, core, node.address, credentials);
  const answer = await step.talos.read(target, [...IDENTITY, 'version', 'platform']);
  if (!answer.ok) return undefined;
  const { resources } = answer.value;
  const planned = order.hardware[node.address];
  if (planned && !sameHardware(planned, hardwareOf(resources))) {
    const evidence = 'is another machine than when the restore was planned. It was not reset';
    throw new ProblemError(nodeProblem('WrongMachine', node, evidence, 'Check the addresses, then start again.'));
  }
  // From 1.14 etcd may have a partition of its own. Earlier releases refuse its label.
  const ownLabel = compareVersions(parseVersion(versionOf(resources.version)) ?? [1, 12, 0], [1, 14, 0]) >= 0;
  return {
    ...node,
    target,
    container: platformNameOf(resources.platform) === 'container',
    labels: ownLabel ? ['EPHEMERAL', 'ETCD'] : ['EPHEMERAL'],
  };
}

function containerProblem(containers: readonly NodeRef[], snapshot: string): Problem {
  return restoreFailed(
    `A container cannot erase its own data, so firstboot cannot wipe ${containers.map(label).join(', ')}.`,
    `Stop all of these containers, delete /var/lib/etcd in the volume of each, and only then start them. Then run: ${restoreCommand(snapshot)}`,
  );
}

/** An earlier call that may still be at work stays on record, until its target has been reset. */
function begun(
  step: Step,
  { core, order }: RestoreJob,
  { record, declared, former }: SituationWithLedger,
): LedgerRecord {
  const { id: snapshot, hash } = order.snapshot;
  const earlier = record ?? blankRecord(core.cluster);
  const at = new Date(step.now()).toISOString();
  return atStage(
    {
      ...earlier,
      ...(earlier.state === 'confirmed' && { target: undefined, attempts: [] }),
      controlPlanes: distinctNodes(declared, former).filter(({ address }) => !order.gone.includes(address)),
      restore: { snapshot, hash, token: order.token, at, runId: step.runId, stage: 'wiping' },
    },
    'wiping',
  );
}

/**
 * Records the restore, then resets every control plane that holds etcd, until all are back and empty. They go at once,
 * since one that is wiped alone joins the others again. `blank` are not installed yet, and are left out.
 */
export function emptyControlPlanes(step: Step, job: RestoreJob & { blank: string[] }): Promise<void> {
  const { core, order, blank } = job;
  const sent = new Map<string, number>();
  const again = restoreCommand(order.snapshot.id);

  return poll(step, { budget: core.timeouts.converge, leastMs: 500 }, async (): Promise<Look<void>> => {
    const { credentials } = await readTalosconfig(step, core);
    const age = stopwatch(step);
    const situation = await readSituation(step, job, credentials, blank);
    const { ledger, record, declared } = situation;
    const stage = record?.restore?.token === order.token ? record.restore.stage : undefined;
    if (stage === 'abandoned' || (!stage && markOf(record) !== order.after))
      throw new ProblemError(overtakenProblem(order));
    if (stage && stage !== 'wiping') return { done: undefined };
    const refuse = (problems: Problem[]): void =>
      throwIfAny(stage ? problems : problems.map((it) => ({ ...it, message: `${it.message} ${NOTHING_WIPED}` })));
    if (!stage) refuse(objectionsToWipe(situation, order));

    const dirty = declared.filter((it) => needsWipe(it, record));
    const due = dirty.filter(({ address }) => step.now() - (sent.get(address) ?? -Infinity) >= RESEND_MS);
    const prepared = await Promise.all(due.map((node) => prepareWipe(step, job, credentials, node)));
    const wipes = prepared.filter((it) => it !== undefined);
    const containers = wipes.filter(({ container }) => container);
    if (containers.length > 0) refuse([containerProblem(containers, order.snapshot.id)]);

    let recorded = stage !== undefined;
    if (stage ? wipes.length > 0 : wipes.length === due.length) {
      await confirmLock(step);
      // Writing the record back proves that it stands, where a read may be a standby's.
      const written = await replaceLedger(
        step,
        ledgerKey(job),
        stage && record ? record : begun(step, job, situation),
        ledger,
      );
      recorded ||= written;
      const permitted = written && age() <= permissionMs(core.timeouts.call);
      await Promise.all(
        (permitted ? wipes : []).map(async (wipe) => {
          const result = await step.talos.reset(wipe.target, { graceful: false, reboot: true, system: wipe.labels });
          if (result.outcome === 'refused' && result.why !== 'not-reached') {
            const next = `Mend that, then run: ${again}. If etcd still has its quorum, firstboot up keeps it instead.`;
            throw new ProblemError(nodeProblem('RestoreFailed', wipe, `refused its reset: ${result.reason}`, next));
          }
          if (result.outcome !== 'refused') sent.set(wipe.address, step.now());
        }),
      );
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
