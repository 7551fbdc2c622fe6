export const CODES = {
  Canceled: 1,
  Unknown: 2,
  InvalidArgument: 3,
  DeadlineExceeded: 4,
  NotFound: 5,
  AlreadyExists: 6,
  PermissionDenied: 7,
  ResourceExhausted: 8,
  FailedPrecondition: 9,
  Aborted: 10,
  Unimplemented: 12,
  Internal: 13,
  Unavailable: 14,
} as const;

export type CodeName = keyof typeof CODES;

export class Status extends Error {
  constructor(
    readonly code: CodeName,
    message: string,
  ) {
    super(message);
  }

  /** Go reports an error without a code as Unknown. */
  static from(error: unknown): Status {
    return error instanceof Status ? error : new Status('Unknown', (error as Error).message);
  }

  override toString(): string {
    return `rpc error: code = ${this.code} desc = ${this.message}`;
  }
}

/** Several errors, as Go's multierror prints them. */
export function errorList(errors: string[]): string {
  const count = errors.length === 1 ? '1 error' : `${errors.length} errors`;
  return `${count} occurred:\n${errors.map((error) => `\t* ${error}\n`).join('')}\n`;
}
