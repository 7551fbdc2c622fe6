import { formatDuration } from '../domain/duration.js';
import { heldWarning } from '../domain/hold.js';
import { problemsIn, type VerifyReport } from '../domain/verify/report.js';
import { runWorkflow } from './runs/follow.js';
import { withTemporal } from './runs/temporal.js';
import type { Call } from './session/call.js';
import { errorDocument, RunFailure } from './session/failure.js';
import { EXIT, type Outcome } from './session/outcome.js';
import { loadSpec } from './session/target.js';
import { type Line, paint, problemLines, table, warningLines } from './terminal/text.js';

const COLOURS = { pass: 'green', fail: 'red', unknown: 'yellow' } as const;
const VERDICTS = {
  healthy: { code: EXIT.done, colour: 'green', text: 'is healthy' },
  degraded: { code: EXIT.findings, colour: 'red', text: 'is degraded' },
  inconclusive: { code: EXIT.unknown, colour: 'yellow', text: 'could not be checked in full' },
  changing: { code: EXIT.unknown, colour: 'yellow', text: 'is being changed' },
  shutdown: { code: EXIT.unknown, colour: 'yellow', text: 'is shut down' },
} as const;

function reportIn(error: unknown): VerifyReport {
  if (error instanceof RunFailure && error.details['report']) return error.details['report'] as VerifyReport;
  throw error;
}

function reportLines(report: VerifyReport): Line[] {
  const { colour, text } = VERDICTS[report.state];
  const checks = report.checks.map(({ check, outcome }) => [check, paint(COLOURS[outcome], outcome)]);
  const expiries = report.expiries.map(({ credential, notAfter }) => {
    const left = Date.parse(notAfter) - Date.now();
    return [credential, notAfter, left > 0 ? formatDuration(left) : paint('red', 'expired')];
  });
  const blocks = [
    report.state === 'changing' || report.state === 'shutdown' ? [] : table(['CHECK', 'RESULT'], checks),
    expiries.length === 0 ? [] : table(['CERTIFICATE', 'EXPIRES', 'LEFT'], expiries),
    warningLines(report.held?.map(heldWarning)),
    problemLines(problemsIn(report)),
  ];
  return [
    ...blocks.filter((block) => block.length > 0).flatMap((block) => [...block, '']),
    paint(colour, `${report.cluster} ${text}.`),
  ];
}

export async function verify(call: Call): Promise<Outcome> {
  const spec = await loadSpec(call, call.args[0]);
  const report = await withTemporal(call, { worker: 'read-only' }, (temporal) =>
    runWorkflow(call, temporal, 'verifyCluster', spec).catch(reportIn),
  );
  if (report.alerts?.trouble) call.out.warn(report.alerts.trouble);
  if (report.backup?.warning) call.out.warn(report.backup.warning);
  const json = report.state === 'healthy' ? report : { ...report, ...errorDocument(problemsIn(report)) };
  return { code: VERDICTS[report.state].code, json, lines: reportLines(report) };
}
