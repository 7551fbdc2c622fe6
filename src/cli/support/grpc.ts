import { isGrpcServiceError, WorkflowNotFoundError } from '@temporalio/client';

/** Cancelled, unknown, deadline exceeded, resource exhausted, internal, unavailable. */
const TRANSIENT_CODES = new Set<number>([1, 2, 4, 8, 13, 14]);

export function isGone(error: unknown): boolean {
  return error instanceof WorkflowNotFoundError;
}

export function isTransient(error: unknown): boolean {
  if (isGrpcServiceError(error)) return TRANSIENT_CODES.has(error.code);
  return error instanceof Error && isTransient(error.cause);
}
