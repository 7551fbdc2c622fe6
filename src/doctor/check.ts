import { TemporalError } from '../adapters/temporal/connection.js';
import { ProblemError } from '../domain/problems.js';

export interface Check {
  name: string;
  /** `warn`: it works, and deserves a look. `unknown`: it could not be checked. */
  state: 'pass' | 'warn' | 'fail' | 'unknown';
  found: string;
  /** How to mend it. */
  next?: string;
}

/** Any other error is a bug, whose text may hold a secret, and is thrown on. */
export function failed(name: string, error: unknown): Check {
  if (error instanceof TemporalError) return { name, state: 'fail', found: error.message };
  if (!(error instanceof ProblemError)) throw error;
  const [{ message, next }, ...rest] = error.problems;
  return {
    name,
    state: 'fail',
    found: message + (rest.length > 0 ? ` There are ${rest.length} more problems.` : ''),
    next,
  };
}
