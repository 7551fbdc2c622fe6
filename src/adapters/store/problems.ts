import { ProblemError } from '../../domain/problems.js';

export function unavailable(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'StoreUnavailable', message, next });
}

export function denied(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'StoreDenied', message, next });
}

export function misconfigured(message: string, next: string): ProblemError {
  return new ProblemError({ type: 'StoreMisconfigured', message, next });
}

export function isDenied(error: unknown): error is ProblemError {
  return error instanceof ProblemError && error.problems[0].type === 'StoreDenied';
}
