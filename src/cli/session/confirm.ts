// The question that a destructive command asks. --yes does not answer it: only the cluster's name does.
import { label } from '../../domain/problems.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { columns, paint } from '../terminal/text.js';
import { type Session, UsageError } from './call.js';

export interface Confirmation {
  cluster: string;
  /** The value of --confirm. */
  confirm: string | undefined;
  /** What a refusal says was left alone. Default: "Nothing was changed." */
  unchanged?: string;
}

export interface Loss {
  /** What goes from each machine, such as "etcd's data on /dev/sda". */
  erases: readonly (NodeRef & { what: string })[];
  /** Sentences on what else follows. */
  consequences?: readonly string[];
}

/** For a command that asks only yes or no. Call it before anything is stored. */
export function requireApprover({ out }: Pick<Session, 'out'>, yes: boolean): void {
  if (yes || out.interactive) return;
  throw new UsageError(
    'There is no terminal on which to ask for approval. Nothing was stored or changed.',
    'Look at firstboot plan, then add --yes.',
  );
}

function checkName(typed: string, { cluster, unchanged = 'Nothing was changed.' }: Confirmation): void {
  if (typed.trim() !== cluster)
    throw new UsageError(`That is not the cluster's name. ${unchanged}`, `Its name is ${cluster}.`);
}

/** Call it before any slow work. It refuses a wrong --confirm, and a missing one where nobody can be asked. */
export function checkConfirmation({ out }: Pick<Session, 'out'>, confirmation: Confirmation): void {
  const { cluster, confirm, unchanged = 'Nothing was changed.' } = confirmation;
  if (confirm !== undefined) return checkName(confirm, confirmation);
  if (!out.interactive)
    throw new UsageError(`There is no terminal on which to ask. ${unchanged}`, `To go on, add: --confirm ${cluster}`);
}

/** Shows all that will be lost, also for the log of a job, and returns once the cluster's name has been given. */
export async function confirmLoss(
  session: Pick<Session, 'out'>,
  confirmation: Confirmation,
  { erases, consequences = [] }: Loss,
): Promise<void> {
  const { out } = session;
  if (erases.length > 0) {
    const rows = erases.map((erasure) => [`  ${label(erasure)}`, paint('red', erasure.what)]);
    out.note(paint('bold', 'This erases:'), ...columns(rows));
  }
  out.note(...consequences);
  checkConfirmation(session, confirmation);
  if (confirmation.confirm === undefined) checkName(await out.ask("Type the cluster's name to go on:"), confirmation);
}
