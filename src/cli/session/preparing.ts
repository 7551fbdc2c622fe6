import { existsSync } from 'node:fs';
import { relative } from 'node:path';
import { ensureTalosctl } from '../../adapters/programs/talosctl.js';
import { secretAt } from '../../adapters/store/catalog.js';
import { lockPathOf } from '../../cluster-file/lock.js';
import type { ClusterFile } from '../../cluster-file/read.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type Draft, draftOf, type PrepareRequest } from '../../prepare/draft.js';
import { prepare, type Prepared } from '../../prepare/prepare.js';
import { stage } from '../../prepare/stage.js';
import type { Session } from './call.js';
import { adviseBackup, useStore, withPrograms } from './store.js';
import type { Source } from './target.js';
import { count } from '../terminal/text.js';

/** Only the work can tell whether it needs helm or sops, so each is installed when it is missed. */
async function rendering<Result>(
  session: Session,
  file: ClusterFile,
  work: (request: PrepareRequest) => Promise<Result>,
): Promise<Result> {
  const talosctl = await ensureTalosctl(file.content.talosVersion, session.env);
  const request = { file, store: useStore(session), talosctl, signal: session.signal };
  return withPrograms(session, () => work(request));
}

export async function prepareFile(session: Session, file: ClusterFile, rotate?: string): Promise<Prepared> {
  const prepared = await rendering(session, file, (request) => prepare({ ...request, rotate }));
  session.out.warn(...prepared.warnings);
  await adviseBackup(session);
  return prepared;
}

export async function draftFile(session: Session, file: ClusterFile, rotate?: string): Promise<Draft> {
  const draft = await rendering(session, file, (request) => draftOf({ ...request, rotate }));
  session.out.warn(...draft.context.warnings);
  return draft;
}

export function preparedText({ spec, stored, secrets, lockPath, lockChanged }: Prepared): string {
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

/** The spec of a lock file, or of a cluster.yaml as it is now. */
export async function currentSpec(session: Session, source: Source): Promise<Spec> {
  if (source.kind === 'lock') return source.spec;
  const prepared = await prepareFile(session, source.file);
  session.out.note(preparedText(prepared));
  return prepared.spec;
}

/** The same for a look, which moves no pin. A cluster with no talosconfig has none that is in use, and is prepared. */
export async function draftSpec(session: Session, source: Source): Promise<Spec> {
  if (source.kind === 'lock') return source.spec;
  const { file } = source;
  const talosconfig = await secretAt(useStore(session), file.access, file.access.talosconfigKey).inspect();
  if (talosconfig.state === 'absent' && !existsSync(lockPathOf(file.path))) return currentSpec(session, source);
  return stage(await draftFile(session, file), { planOnly: true });
}
