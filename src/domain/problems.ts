/** Every way a run can fail. docs/reference/failures.md gives the cause and the next command for each. */
export const PROBLEM_TYPES = [
  'InvalidSpec',
  'ClusterBusy',
  'SpecNotPrepared',
  'ApprovalTimeout',
  'PlanRejected',
  'PlanStale',
  'ToolMissing',
  'StoreUnavailable',
  'StoreDenied',
  'StoreMisconfigured',
  'SecretMissing',
  'KubeconfigInvalid',
  'ConfigDigestMismatch',
  'InvalidConfig',
  'NodeUnreachable',
  'ForeignNode',
  'WrongMachine',
  'ClusterMismatch',
  'DiskHoldsData',
  'InstallDiskProblem',
  'ConfigDrift',
  'ClockSkew',
  'InstallFailed',
  'ConvergenceTimeout',
  'QuorumAtRisk',
  'GateTimeout',
  'NodeRegressed',
  'DrainBlocked',
  'DrainTimeout',
  'UnsafeUpgrade',
  'UpgradeFailed',
  'ResetFailed',
  'RotationFailed',
  'LedgerConflict',
  'LedgerMissing',
  'ClusterLost',
  'SplitBrain',
  'OldClusterPresent',
  'EtcdUnresolved',
  'ClaimUnresolved',
  'IncompleteSpec',
  'CniTimeout',
  'LabelsNotSet',
  'ClusterUnhealthy',
  'HealthInconclusive',
  'ClusterDegraded',
  'VerifyInconclusive',
  'RenewalFailed',
  'BackupFailed',
  'SnapshotInvalid',
  'RestoreFailed',
  'IngressRefused',
  'IngressUnavailable',
  'WorkerFault',
] as const;

export type ProblemType = (typeof PROBLEM_TYPES)[number];

/** A problem is stored in workflow history and shown to people, so no field may hold a secret. */
export interface Problem {
  type: ProblemType;
  node?: string;
  /** The evidence, and what was left unchanged. */
  message: string;
  /** What to do about it, ending in a command where there is one. */
  next: string;
}

const PROBLEMS_IN_A_MESSAGE = 20;

export function describeProblem(problem: Problem): string {
  return `${problem.type}: ${problem.message} ${problem.next}`;
}

export function describeProblems(problems: readonly Problem[]): string {
  const lines = problems.slice(0, PROBLEMS_IN_A_MESSAGE).map(describeProblem);
  const more = problems.length - lines.length;
  return [...lines, ...(more > 0 ? [`... and ${more} more, in the failure's details.`] : [])].join('\n');
}

/** An expected failure, whose text is safe to show. The text of any other error is not. */
export class ProblemError extends Error {
  override readonly name = 'ProblemError';
  readonly problems: readonly [Problem, ...Problem[]];

  constructor(first: Problem, ...rest: Problem[]) {
    super(describeProblems([first, ...rest]));
    this.problems = [first, ...rest];
  }

  get type(): ProblemType {
    return this.problems[0].type;
  }
}

export function throwIfAny(problems: readonly Problem[]): void {
  const [first, ...rest] = problems;
  if (first) throw new ProblemError(first, ...rest);
}

/** How a node is named in a message. */
export function label(node: { name: string; address: string }): string {
  return `${node.name} (${node.address})`;
}

/** A list that stays readable for a thousand nodes. */
export function listOf(items: readonly string[], most = 10): string {
  const more = items.length - most;
  return items.slice(0, most).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Makes a sentence of a clause. Only an article gets a capital, since any other first word may be a node's name. */
export function sentence(clause: string): string {
  return `${clause.replace(/^(the|an?|discovery) /, (word) => word.charAt(0).toUpperCase() + word.slice(1))}.`;
}

export function nodeProblem(
  type: ProblemType,
  node: { name: string; address: string },
  evidence: string,
  next: string,
): Problem {
  return { type, node: node.name, message: `${label(node)} ${evidence}.`, next };
}

export const FIX_CONFIG = 'Correct the config and pin it again (firstboot prepare does both), then start again.';
