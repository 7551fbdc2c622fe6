import { appliedRecord, type Place } from '../../adapters/store/catalog.js';
import { ProblemError } from '../../domain/problems.js';
import type { Session } from './call.js';
import { useStore } from './store.js';

/** Whether this login sees an applied spec in the store, so that a run needs only the cluster's name. */
export async function isApplied(session: Session, place: Place): Promise<boolean> {
  try {
    return (await appliedRecord(useStore(session), place).read()).value?.reached !== undefined;
  } catch (error) {
    if (error instanceof ProblemError) return false;
    throw error;
  }
}
