import { relative } from 'node:path';
import type { ClusterFile } from '../../cluster-file/read.js';
import type { Spec } from '../../domain/spec/schema.js';
import { secretPath } from '../../domain/spec/views.js';
import { prepare, type Prepared, type PrepareRequest } from '../../prepare/prepare.js';
import type { Session } from './call.js';
import { DRAFT_FOLDER, DraftStore } from '../../prepare/draft.js';
import { adviseBackup, useProgram, useStore, withPrograms } from './store.js';
import type { Source } from './target.js';
import { count } from '../terminal/text.js';

/** Only prepare can tell whether it needs helm or sops, so each is installed when it is missed. */
async function prepareWith(session: Session, request: PrepareRequest): Promise<Prepared> {
  const talosctl = await useProgram(session, 'talosctl');
  const prepared = await withPrograms(session, () => prepare({ ...request, talosctl, signal: session.signal }));
  session.out.warn(...prepared.warnings);
  return prepared;
}

export async function prepareFile(session: Session, file: ClusterFile): Promise<Prepared> {
  const prepared = await prepareWith(session, { file, store: useStore(session) });
  await adviseBackup(session);
  return prepared;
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
  const real = useStore(session);
  const talosconfig = await real.read(secretPath(file.access, file.access.talosconfigKey));
  if (talosconfig.state === 'absent') return currentSpec(session, source);
  const store = new DraftStore(real);
  const { spec, drafts } = await store.publish((await prepareWith(session, { file, store, keepLock: true })).spec);
  if (drafts > 0) {
    const { mount, key } = secretPath(spec, DRAFT_FOLDER);
    session.out.note(
      `Stored ${count(drafts, 'draft')} under ${mount}/${key} for this plan. The pins and the lock file are unchanged.`,
    );
  }
  return spec;
}
