// The question that a destructive command asks. --yes does not answer it: only the cluster's name does.
import { type AnyPlan, isConfirmedByName } from '../../domain/plan/plan.js';
import { type Session, UsageError } from './call.js';

export interface Confirmation {
  cluster: string;
  /** The value of --confirm. */
  confirm: string | undefined;
  /** What a refusal says was left alone. Default: "Nothing was changed." */
  unchanged?: string;
}

/** For a command that asks only yes or no. Call it before anything is stored. */
export function requireApprover({ out }: Pick<Session, 'out'>, yes: boolean): void {
  if (yes || out.interactive) return;
  throw new UsageError(
    'There is no terminal on which to ask for approval. Nothing was stored or changed.',
    'Look at firstboot plan, then add --yes.',
  );
}

function notTheName({
  cluster,
  unchanged = 'Nothing was changed.',
}: Pick<Confirmation, 'cluster' | 'unchanged'>): UsageError {
  return new UsageError(`That is not the cluster's name. ${unchanged}`, `Its name is ${cluster}.`);
}

export function wrongName({ cluster, command }: Pick<AnyPlan, 'cluster' | 'command'>): UsageError {
  return notTheName({
    cluster,
    ...(command === 'restore' && { unchanged: 'Nothing was wiped.' }),
    ...(command === 'retire' && { unchanged: 'The ledger is unchanged.' }),
  });
}

/** Asks on the terminal. A plan that erases or stops a cluster takes the cluster's name for a yes. */
export async function agreesTo(
  { out }: Pick<Session, 'out'>,
  { cluster, command }: Pick<AnyPlan, 'cluster' | 'command'>,
  signal?: AbortSignal,
): Promise<boolean> {
  if (!isConfirmedByName(command)) return out.agrees('Go ahead?', signal);
  return (await out.ask("Type the cluster's name to go on:", signal)).trim() === cluster;
}

/** Call it before any slow work. It refuses a wrong --confirm, and a missing one where nobody can be asked. */
export function checkConfirmation({ out }: Pick<Session, 'out'>, confirmation: Confirmation): void {
  const { cluster, confirm, unchanged = 'Nothing was changed.' } = confirmation;
  if (confirm !== undefined && confirm.trim() !== cluster) throw notTheName(confirmation);
  if (confirm === undefined && !out.interactive)
    throw new UsageError(`There is no terminal on which to ask. ${unchanged}`, `To go on, add: --confirm ${cluster}`);
}

/** The values of an option that may be repeated, each of which may be a list. */
export function words(lists: readonly string[] = []): string[] {
  return lists.flatMap((list) => list.split(',')).filter((word) => word.trim());
}
