import { existsSync } from 'node:fs';
import { relative } from 'node:path';
import { ensureTalosctl } from '../../adapters/programs/talosctl.js';
import { lastPrepared, secretAt } from '../../adapters/store/catalog.js';
import { recordPrepared, whyUnprepared } from '../../adapters/store/prepared.js';
import { lockPathOf } from '../../cluster-file/lock.js';
import type { ClusterFile } from '../../cluster-file/read.js';
import { SECRETS_KEY } from '../../cluster-file/spec-rules.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { refuseConfigured } from '../../init/configured.js';
import { commit, isPinned, storeKey } from '../../prepare/commit.js';
import { type Draft, draftOf, type PrepareRequest } from '../../prepare/draft.js';
import type { StoreChange } from '../../prepare/keys.js';
import { commitSpec, prepare, type Prepared, requirePins } from '../../prepare/prepare.js';
import { extendRotation } from '../../prepare/rotation/draft.js';
import { stage } from '../../prepare/stage.js';
import { count } from '../terminal/text.js';
import type { Session } from './call.js';
import { notApproved } from './failure.js';
import { adviseBackup, useStore, withPrograms } from './store.js';
import type { Source } from './target.js';

/** Only the work can tell whether it needs helm or sops, so each is installed when it is missed. */
export async function rendering<Result>(
  session: Session,
  file: ClusterFile,
  work: (request: Omit<PrepareRequest, 'store'>) => Promise<Result>,
): Promise<Result> {
  const talosctl = await ensureTalosctl(file.content.talosVersion, session.env);
  const request = { file, talosctl, signal: session.signal };
  return withPrograms(session, () => work(request));
}

export async function prepareFile(
  session: Session,
  file: ClusterFile,
  { rotate, planOnly }: { rotate?: string; planOnly?: boolean } = {},
): Promise<Prepared> {
  const prepared = await rendering(session, file, (request) =>
    prepare({ ...request, store: useStore(session), rotate }, { planOnly }),
  );
  session.out.warn(...prepared.warnings);
  await adviseBackup(session);
  return prepared;
}

export async function draftFile(session: Session, file: ClusterFile, rotate?: string): Promise<Draft> {
  const draft = await rendering(session, file, (request) => draftOf({ ...request, store: useStore(session), rotate }));
  session.out.warn(...draft.context.warnings);
  return draft;
}

export function preparedText({ spec, stored, secrets, lockPath, lockChanged }: Omit<Prepared, 'warnings'>): string {
  const configs = stored.filter(({ what }) => what === 'config').length;
  const others = stored
    .filter(({ what }) => what !== 'config')
    .map(({ what }) => {
      const names = {
        secrets: `${secrets === 'generated' ? 'new' : 'its'} secrets`,
        mesh: 'mesh keys',
        cni: 'the CNI manifest',
      };
      return what in names ? names[what as keyof typeof names] : `the ${what}`;
    });
  const all = [...others, ...(configs > 0 ? [count(configs, 'config')] : [])];
  const near = relative('.', lockPath);
  const lock = near.startsWith('..') ? lockPath : near;
  return `Prepared ${spec.cluster}: stored ${all.join(', ') || 'nothing new'}; ${lockChanged ? `wrote ${lock}` : `${lock} is unchanged`}.`;
}

/** A cluster with no talosconfig and no lock file has nothing that is in use. */
async function isNew(session: Session, { access, path }: ClusterFile): Promise<boolean> {
  if (existsSync(lockPathOf(path))) return false;
  return (await secretAt(useStore(session), access, access.talosconfigKey).inspect()).state === 'absent';
}

/** A spec, and the warnings that its rendering has already printed. */
interface Rendered {
  spec: Spec;
  warned?: string[];
}

/** A new cluster's keys and lock file are written at once. Its spec is a draft all the same. */
async function firstSpec(session: Session, file: ClusterFile, rotate?: string): Promise<Rendered> {
  if ((await secretAt(useStore(session), file.access, SECRETS_KEY).inspect()).state === 'absent')
    await refuseConfigured(file, session.signal);
  const prepared = await prepareFile(session, file, { rotate, planOnly: true });
  session.out.note(preparedText(prepared));
  return { spec: prepared.spec, warned: prepared.warnings };
}

/**
 * Records a spec from a file as a draft, unless a worker may have it already. True if it did. Such a file can be used
 * with no login to the cluster's store, or one that only reads: it is then the worker that says what is missing.
 */
async function draftSpec(session: Session, spec: Spec, { planOnly }: { planOnly: boolean }): Promise<boolean> {
  try {
    const store = useStore(session);
    if ((await whyUnprepared(store, spec, { planOnly })) === undefined) return false;
    if (!(await store.permissions(lastPrepared(store, spec).path)).write) return false;
    await requirePins(store, spec);
    await extendRotation(store, spec);
    await recordPrepared(store, spec, { planOnly: true });
    return true;
  } catch (error) {
    if (error instanceof ProblemError) return false;
    throw error;
  }
}

/** The spec for a look, which moves no pin. `runnable` is false for one that names a draft of the talosconfig. */
export async function specToPlan(session: Session, source: Source): Promise<Rendered & { runnable: boolean }> {
  if (source.kind === 'lock') {
    await draftSpec(session, source.spec, { planOnly: true });
    return { spec: source.spec, runnable: true };
  }
  if (await isNew(session, source.file)) return { ...(await firstSpec(session, source.file)), runnable: true };
  const draft = await draftFile(session, source.file);
  const spec = await stage(draft);
  const drafts = draft.writes.filter(isPinned).length;
  if (drafts > 0)
    session.out.note(`Stored ${count(drafts, 'draft')} for this plan. The pins and the lock file are unchanged.`);
  return { spec, warned: [...draft.context.warnings], runnable: spec === draft.spec };
}

function overtaken({ context }: Draft): ProblemError {
  return new ProblemError({
    type: 'ClusterBusy',
    message: `Something else has prepared ${context.file.access.cluster} since this command read the store. The lock file was not changed.`,
    next: 'Run the same command again.',
  });
}

/** No machine can be asked for a plan without a talosconfig, so a new one cannot wait for that plan's approval. */
async function withTalosconfig({ out }: Session, draft: Draft, yes: boolean): Promise<Draft> {
  const write = draft.writes.find(({ what }) => what === 'talosconfig');
  if (!write) return draft;
  if (write.over > 0 && !yes && !(await out.agrees('A plan needs the new talosconfig to be stored first. Go ahead?')))
    throw notApproved();
  const first = draft.writes.filter(({ what }) => what === 'secrets' || what === 'talosconfig');
  for (const it of first) if (!(await storeKey(draft.context, it))) throw overtaken(draft);
  return { ...draft, writes: draft.writes.filter((it) => !first.includes(it)) };
}

/** The spec for a run. Unless a worker may run it already, it stays a draft until `commit` is called. */
export async function specToApply(
  session: Session,
  source: Source,
  { yes, rotate }: { yes: boolean; rotate?: string },
): Promise<Rendered & { commit?: () => Promise<void> }> {
  const drafted = (rendered: Rendered) => ({
    ...rendered,
    commit: async () => session.out.warn(...(await commitSpec(useStore(session), rendered.spec))),
  });
  if (source.kind === 'lock') {
    const { spec } = source;
    return (await draftSpec(session, spec, { planOnly: false })) ? drafted({ spec }) : { spec };
  }
  if (await isNew(session, source.file)) return drafted(await firstSpec(session, source.file, rotate));
  const draft = await withTalosconfig(session, await draftFile(session, source.file, rotate), yes);
  const { context, lockCurrent, secrets } = draft;
  const spec = await stage(draft);
  const warned = [...context.warnings];
  if (lockCurrent && draft.writes.length === 0)
    return (await whyUnprepared(context.store, spec)) ? drafted({ spec, warned }) : { spec, warned };
  return {
    spec,
    warned,
    async commit() {
      const stored: StoreChange[] = [];
      if (!(await commit(draft, stored))) throw overtaken(draft);
      session.out.warn(...[...context.warnings].filter((it) => !warned.includes(it)));
      session.out.note(preparedText({ spec, stored, secrets, lockPath: context.lockPath, lockChanged: !lockCurrent }));
      await adviseBackup(session);
    },
  };
}
