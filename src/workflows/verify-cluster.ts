import { ApplicationFailure, log, workflowInfo } from '@temporalio/workflow';
import { at } from '../domain/config/tree.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { Spec, SpecInput } from '../domain/spec/schema.js';
import { accessOf } from '../domain/spec/views.js';
import { type AlertStatus, type Change, changesIn, mergeChanges } from '../domain/verify/alert-log.js';
import { blindReport, problemsIn, unknown, type VerifyReport } from '../domain/verify/report.js';
import { failureOf, problemsOf } from './run/failures.js';
import { type Run, withRun } from './run/run.js';

// The two hard limits add up to less than two minutes.
const INSPECTION = { budget: '75s', within: '83s' };
const ALERTING = { budget: '28s', within: '32s' };

/** Checks the cluster as it is now, and changes nothing in it. It returns its report only if every check passes. */
export function verifyCluster(input: SpecInput): Promise<VerifyReport> {
  return withRun(async (run) => {
    const spec = parseSpec(input);
    await run.open(spec.cluster, spec.nodes);
    const found = await inspect(run, spec);
    const alerts = await sendAlerts(run, spec, found);
    const report = { ...found, ...(alerts && { alerts }) };

    if (report.state === 'healthy' || report.state === 'degraded')
      for (const { name } of spec.nodes) run.node(name, 'checked');
    if (report.state !== 'healthy') throw failureOf(problemsIn(report), { report });
    return report;
  });
}

async function inspect(run: Run, spec: Spec): Promise<VerifyReport> {
  const startedAt = Date.now();
  run.phase('verify');
  try {
    const summary = `Check ${spec.nodes.length} nodes, etcd, Kubernetes and the credentials`;
    return await run.step(
      'inspectCluster',
      { spec, budget: INSPECTION.budget },
      { summary, waitingFor: 'the store', ...INSPECTION },
    );
  } catch (error) {
    const message = problemsOf(error)
      .map((problem) => problem.message)
      .join(' ');
    return blindReport(spec, startedAt, unknown(message, "Look at the worker's log, then run: firstboot verify"));
  }
}

/** An alert that cannot be sent does not change what was found. */
async function sendAlerts(run: Run, spec: Spec, report: VerifyReport): Promise<AlertStatus | undefined> {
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
