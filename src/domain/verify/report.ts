import type { AppliedRecord } from '../applied.js';
import { shutDownProblem } from '../hold.js';
import { label, listOf, type Problem } from '../problems.js';
import type { Spec } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import { lockId } from '../status.js';
import type { AlertStatus } from './alert-log.js';
import type { Expiry } from './lifetimes.js';
import type { Versions } from './versions.js';

export const CHECKS = [
  'nodes',
  'config',
  'etcd',
  'identity',
  'kubernetes',
  'cni',
  'health',
  'credentials',
  'versions',
  'mesh',
  'ingress',
  'backup',
] as const;
export const OUTCOMES = ['pass', 'fail', 'unknown'] as const;
export const CLUSTER_STATES = ['healthy', 'degraded', 'inconclusive', 'changing', 'shutdown'] as const;

export type CheckName = (typeof CHECKS)[number];
export type Outcome = (typeof OUTCOMES)[number];
/** `changing`: a run holds the cluster's lock, so nothing that is seen now says how the cluster will be. Nor is one judged in a `shutdown`. */
export type ClusterState = (typeof CLUSTER_STATES)[number];

/** Why a check did not pass. `fail` rests on an answer; `unknown` on the lack of one. */
export interface Finding extends Omit<Problem, 'type'> {
  outcome: 'fail' | 'unknown';
}

export interface CheckResult {
  check: CheckName;
  outcome: Outcome;
  findings: Finding[];
}

export interface VerifyReport {
  cluster: string;
  state: ClusterState;
  /** When the checks began. */
  checkedAt: string;
  checks: CheckResult[];
  expiries: Expiry[];
  /** Missing where Kubernetes could not be read. */
  versions?: Versions;
  /** Present where backups are due or have been taken, and their target could be read. */
  backup?: {
    /** Missing where the spec has no backup block. */
    everyMs?: number;
    /** The one that `latest` stands for. */
    newest?: { id: string; takenAt: string; bytes: number } | undefined;
    /** A risk to the backups that is no fault of the cluster, and so raises no alert. */
    warning?: string;
  };
  /** The type of the run that holds the cluster's lock. */
  heldBy?: string;
  /** The nodes that are held, which no check has counted. */
  held?: (NodeRef & { since: string })[];
  /** Missing where the cluster has no webhook. */
  alerts?: AlertStatus;
}

const MOST_FINDINGS = 100;

export function failed(message: string, next: string): Finding {
  return { outcome: 'fail', message, next };
}

export function unknown(message: string, next: string): Finding {
  return { outcome: 'unknown', message, next };
}

export function nodeFinding(outcome: Finding['outcome'], node: NodeRef, evidence: string, next: string): Finding {
  return { outcome, node: node.name, message: `${label(node)} ${evidence}.`, next };
}

/** A command that asks the node itself. */
export function talosctlOn(command: string, { address }: Pick<NodeRef, 'address'>): string {
  return `talosctl ${command} -e ${address} -n ${address}`;
}

/** For a check that cannot be made because of another's finding. */
export function blockedBy(cause: Finding): Finding {
  return { ...cause, outcome: 'unknown' };
}

/** A run that cannot read the applied spec knows only the cluster's name. */
export function checksOf(spec: Partial<Pick<Spec, 'cni' | 'mesh' | 'ingress' | 'backup'>>): CheckName[] {
  const optional: Partial<Record<CheckName, unknown>> = {
    cni: spec.cni?.daemonSet,
    mesh: spec.mesh,
    ingress: spec.ingress,
    backup: spec.backup || undefined,
  };
  return CHECKS.filter((check) => !(check in optional) || optional[check] !== undefined);
}

/** Failures first, and each message once: one cause often blocks several checks. */
function distinct(findings: readonly Finding[]): Finding[] {
  const byMessage = new Map<string, Finding>();
  for (const outcome of ['fail', 'unknown']) {
    for (const finding of findings) {
      if (finding.outcome === outcome && !byMessage.has(finding.message)) byMessage.set(finding.message, finding);
    }
  }
  return [...byMessage.values()];
}

export function resultOf(check: CheckName, found: readonly Finding[]): CheckResult {
  const findings = distinct(found);
  const rest = findings.splice(MOST_FINDINGS);
  if (rest[0]) {
    const nodes = listOf([...new Set(rest.flatMap(({ node }) => node ?? []))], 50);
    const message = `The check ${check} has ${rest.length} more findings${nodes && `, on ${nodes}`}.`;
    findings.push({ outcome: rest[0].outcome, message, next: 'Deal with the others, then run: firstboot verify' });
  }
  return { check, outcome: findings[0]?.outcome ?? 'pass', findings };
}

export function reportOf(
  cluster: string,
  checkedAt: number,
  checks: CheckResult[],
  expiries: Expiry[] = [],
): VerifyReport {
  const any = (wanted: Outcome): boolean => checks.some(({ outcome }) => outcome === wanted);
  const state = any('fail') ? 'degraded' : any('unknown') ? 'inconclusive' : 'healthy';
  return { cluster, state, checkedAt: new Date(checkedAt).toISOString(), checks, expiries };
}

/** The report of a run in which no check could be made. */
export function blindReport(
  spec: Partial<Spec> & Pick<Spec, 'cluster'>,
  checkedAt: number,
  why: Finding,
): VerifyReport {
  return reportOf(
    spec.cluster,
    checkedAt,
    checksOf(spec).map((check) => resultOf(check, [blockedBy(why)])),
  );
}

export function changingReport(spec: Spec, checkedAt: number, heldBy: string): VerifyReport {
  const why = unknown(
    `A ${heldBy} run holds the lock ${lockId(spec.cluster)} and is changing the cluster, so it was not judged and no alert was raised.`,
    `Follow that run with: firstboot status ${spec.cluster}`,
  );
  return { ...blindReport(spec, checkedAt, why), state: 'changing', heldBy };
}

export function shutdownReport(spec: Spec, checkedAt: number, applied: AppliedRecord): VerifyReport {
  const { message, next } = shutDownProblem(applied);
  return {
    ...blindReport(spec, checkedAt, unknown(`${message} It was not judged, and no alert was raised.`, next)),
    state: 'shutdown',
  };
}

export function problemsIn({ checks }: Pick<VerifyReport, 'checks'>): Problem[] {
  return distinct(checks.flatMap(({ findings }) => findings)).map(({ outcome, ...finding }) => ({
    type: outcome === 'fail' ? 'ClusterDegraded' : 'VerifyInconclusive',
    ...finding,
  }));
}
