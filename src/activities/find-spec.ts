import { appliedRecord, type Place } from '../adapters/store/catalog.js';
import { whyUnprepared } from '../adapters/store/prepared.js';
import { UNATTENDED } from '../domain/plan/finish.js';
import { ProblemError } from '../domain/problems.js';
import { parseSpec } from '../domain/spec/parse.js';
import type { Spec } from '../domain/spec/schema.js';
import { checkPreparedOnce, notePrepared } from './authority.js';
import type { ActivityContext } from './runtime/context.js';
import { despiteOutages } from './runtime/poll.js';

export interface SpecQuery extends Place {
  cluster: string;
  /** Missing where the run was started with the cluster's name. */
  given?: Spec | undefined;
  /** A schedule keeps the spec that it was made with, which the applied one has since replaced. */
  scheduled: boolean;
  budget: string;
}

/** The applied specs that this worker has read. With them a sealed store is reported like any other finding. */
const lastRead = new Map<string, Spec>();

async function readApplied(context: ActivityContext, query: SpecQuery): Promise<Spec | undefined> {
  const stored = appliedRecord(context.store, query);
  try {
    const { value } = await despiteOutages(context, query.budget, () => stored.read());
    if (value?.reached && value.cluster === query.cluster) lastRead.set(stored.name, parseSpec(value.reached.spec));
    else lastRead.delete(stored.name);
  } catch (error) {
    if (!(error instanceof ProblemError) || (!query.given && !lastRead.has(stored.name))) throw error;
  }
  return lastRead.get(stored.name);
}

/** The applied spec, for a run that is to use it. Undefined where the run goes by the spec that it was given. */
export async function findSpec(context: ActivityContext, query: SpecQuery): Promise<Spec | undefined> {
  const { cluster, given, scheduled, budget } = query;
  const applied = given && !scheduled ? undefined : await readApplied(context, query);
  if (applied) notePrepared(applied);
  else if (given) await checkPreparedOnce(context, given, budget);
  // A schedule may have been given alerts, an ingress or backups that no run has applied yet.
  const adds = applied && given && UNATTENDED.some((block) => given[block] && !applied[block]);
  if (adds && !(context.requirePrepared && (await whyUnprepared(context.store, given).catch(() => true))))
    return undefined;
  if (applied || given) return applied;
  throw new ProblemError({
    type: 'SecretMissing',
    message: `${appliedRecord(context.store, query).name} in ${context.store.location} holds no applied spec of ${cluster}.`,
    next: 'Check "cluster" and "store". If no run has reached a spec yet, start this one with a spec, or run: firstboot up',
  });
}
