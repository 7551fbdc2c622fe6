import { ApplicationFailure, log, workflowInfo } from '@temporalio/workflow';
import type { ClusterRef } from '../domain/applied.js';
import { at } from '../domain/config/tree.js';
import type { Spec, SpecInput } from '../domain/spec/schema.js';
import { accessOf } from '../domain/spec/views.js';
import { type AlertStatus, type Change, changesIn, mergeChanges } from '../domain/verify/alert-log.js';
import { blindReport, problemsIn, unknown, type VerifyReport } from '../domain/verify/report.js';
import { failureOf, problemsOf } from './run/failures.js';
import { findSpec, parseTarget, type Target } from './run/find-spec.js';
import { type Run, withRun } from './run/run.js';

// A run that waits out the store inspects nothing, and the other two hard limits add up to less than two minutes.
const FINDING = { budget: '2s', within: '30s' };
const INSPECTION = { budget: '75s', within: '83s' };
const ALERTING = { budget: '28s', within: '32s' };

/** Checks the cluster as it is now, and changes nothing in it. It returns its report only if every check passes. */
export function verifyCluster(input: SpecInput | ClusterRef): Promise<VerifyReport> {
  return withRun(async (run) => {
    const target = parseTarget(input);
    await run.open(target.cluster);
    const { spec, found } = await inspect(run, target);
    const alerts = await sendAlerts(run, spec, found);
    const report = { ...found, ...(alerts && { alerts }) };

    if (report.state === 'healthy' || report.state === 'degraded')
      for (const { name } of spec.nodes ?? []) run.node(name, 'checked');
    if (report.state !== 'healthy') throw failureOf(problemsIn(report), { report });
    return report;
  });
}

/** As much of the spec as the run has come to know. */
type Known = Target & Partial<Spec>;

async function inspect(run: Run, target: Target): Promise<{ spec: Known; found: VerifyReport }> {
  const startedAt = Date.now();
  let known: Known = target;
  run.phase('verify');
  try {
    const spec = await findSpec(run, target, FINDING);
    known = spec;
    run.show(spec.cluster, spec.nodes);
    const summary = 'Check every node, etcd, Kubernetes and the credentials';
    const plan = { summary, waitingFor: 'the store', ...INSPECTION };
    return { spec, found: await run.step('inspectCluster', { spec, budget: INSPECTION.budget }, plan) };
  } catch (error) {
    const problems = problemsOf(error);
    // These are about the input, and say nothing of the cluster.
    if (problems.some(({ type }) => type === 'SpecNotPrepared' || type === 'SecretMissing')) throw failureOf(problems);
    const why = unknown(
      problems.map(({ message }) => message).join(' '),
      "Look at the service's log, then run: firstboot verify",
    );
    return { spec: known, found: blindReport(known, startedAt, why) };
  }
}

/** An alert that cannot be sent does not change what was found. */
async function sendAlerts(run: Run, spec: Known, report: VerifyReport): Promise<AlertStatus | undefined> {
  const carried = carriedChanges();
  const input = { access: accessOf(spec), alerts: spec.alerts, report, carried, budget: ALERTING.budget };
  run.phase('alert');
  const status = await run
    .step('announceReport', input, {
      summary: `Record the state: ${report.state}`,
      waitingFor: 'the webhook',
      ...ALERTING,
    })
    .catch((error: unknown): AlertStatus => ({ changes: carried, trouble: problemsOf(error)[0]?.message }));
  if (status?.trouble) log.warn('Trouble with alerts', { cluster: spec.cluster, trouble: status.trouble });
  return status;
}

/** A schedule hands each run the last result and the last failure, which need neither the store nor a history. */
function carriedChanges(): Change[] {
  const { lastResult, lastFailure } = workflowInfo();
  const failed = lastFailure instanceof ApplicationFailure ? at(lastFailure.details?.[0], 'report') : undefined;
  return mergeChanges(...[lastResult, failed].map((report) => changesIn(at(report, 'alerts'))));
}
