import { safeToShow } from '../../adapters/safe-error.js';
import { type Problem, ProblemError, type ProblemType } from '../../domain/problems.js';
import { UsageError } from './call.js';
import { EXIT, type ExitCode } from './outcome.js';

/** A problem of a run, or one that only a command can have. */
export type Trouble = Omit<Problem, 'type'> & {
  type: ProblemType | 'Usage' | 'TemporalUnavailable' | 'Cancelled' | 'Interrupted' | 'Unexpected';
};

const EXIT_CODES: Partial<Record<Trouble['type'], ExitCode>> = {
  ClusterDegraded: EXIT.findings,
  VerifyInconclusive: EXIT.unknown,
  HealthInconclusive: EXIT.unknown,
  IngressUnavailable: EXIT.unknown,
  StoreUnavailable: EXIT.unknown,
  TemporalUnavailable: EXIT.unknown,
  Interrupted: EXIT.interrupted,
};

export function exitCodeOf(problems: readonly Trouble[]): ExitCode {
  return (problems[0] && EXIT_CODES[problems[0].type]) ?? EXIT.failed;
}

/** A workflow that ended without a result. */
export class RunFailure extends Error {
  override readonly name = 'RunFailure';
  readonly problems: readonly Trouble[];
  /** The failure's details beside its problems, such as a report. */
  readonly details: Record<string, unknown>;

  constructor(problems: readonly Trouble[], details: Record<string, unknown> = {}) {
    super(problems[0]?.message);
    this.problems = problems;
    this.details = details;
  }
}

export function notApproved(): RunFailure {
  const next = 'To go ahead, run the command again and answer y.';
  return new RunFailure([{ type: 'Cancelled', message: 'The plan was not approved. No machine was changed.', next }]);
}

/** All that may be shown of an error. */
export function troublesOf(error: unknown): readonly Trouble[] {
  if (error instanceof ProblemError || error instanceof RunFailure) return error.problems;
  if (error instanceof UsageError) return [{ type: 'Usage', message: error.message, next: error.next }];
  // The name stands in for the class, whose module loads the whole Temporal client.
  if (error instanceof Error && error.name === 'TemporalError') {
    return [{ type: 'TemporalUnavailable', message: error.message, next: '' }];
  }
  const { summary, frames } = safeToShow(error);
  return [
    {
      type: 'Unexpected',
      message: `firstboot met an unexpected ${summary} ${frames.slice(0, 3).join(' ')}. Its message is withheld, as it may hold a secret.`,
      next: 'Check the setup with: firstboot doctor. Running the command again is safe.',
    },
  ];
}

/** What `--json` prints for a failure. */
export function errorDocument(problems: readonly Trouble[]): {
  error: { type?: string; message?: string; problems: readonly Trouble[] };
} {
  return { error: { type: problems[0]?.type, message: problems[0]?.message, problems } };
}
