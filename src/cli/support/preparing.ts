import { relative } from 'node:path';
import type { ClusterFile } from '../../cluster-file/read.js';
import { ProblemError } from '../../domain/problems.js';
import type { Spec } from '../../domain/spec/schema.js';
import { prepare, type Prepared } from '../../operations/prepare/prepare.js';
import type { Session } from './call.js';
import { adviseBackup, useProgram, useStore } from './store.js';
import type { Source } from './target.js';
import { count } from './text.js';

const OPTIONAL_PROGRAMS = ['helm', 'sops'] as const;

/** Prepares a file. Only prepare can tell whether it needs helm or sops, so each is installed when it is missed. */
export async function prepareFile(session: Session, file: ClusterFile): Promise<Prepared> {
  const request = {
    file,
    store: useStore(session),
    talosctl: await useProgram(session, 'talosctl'),
    signal: session.signal,
  };
  const untried = new Set(OPTIONAL_PROGRAMS);
  for (;;) {
    try {
      const prepared = await prepare(request);
      session.out.warn(...prepared.warnings);
      await adviseBackup(session);
      return prepared;
    } catch (error) {
      const missed = error instanceof ProblemError ? error.problems.filter(({ type }) => type === 'ToolMissing') : [];
      const name = [...untried].find((it) => missed.some(({ message }) => message.includes(`${it} is not on PATH`)));
      if (!name) throw error;
      untried.delete(name);
      await useProgram(session, name);
    }
  }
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
