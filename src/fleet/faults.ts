import type { StoredRecord } from '../adapters/store/record.js';
import { ProblemError, type ProblemType } from '../domain/problems.js';

export function isProblem(error: unknown, ...types: ProblemType[]): error is ProblemError {
  return error instanceof ProblemError && types.includes(error.problems[0].type);
}

/** A record that is damaged, newer or denied is a fault of its own cluster. A store that is down throws. */
export async function readOrNote<T extends Record<string, unknown>>(
  record: StoredRecord<T>,
  faults: string[],
): Promise<T | undefined> {
  try {
    const found = await record.inspect();
    if (found.state === 'unreadable') faults.push(`The record ${record.name} ${found.reason}.`);
    return found.state === 'present' ? found.value : undefined;
  } catch (error) {
    if (!isProblem(error, 'StoreDenied', 'StoreMisconfigured')) throw error;
    faults.push(error.problems[0].message);
    return undefined;
  }
}
