import { writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { firstbootHome } from '../../adapters/home.js';
import { findOnPath } from '../../adapters/process/find.js';
import type { ProgramName } from '../../adapters/programs/catalog.js';
import { ensureProgram } from '../../adapters/programs/ensure.js';
import { programsMissedIn } from '../../adapters/programs/missing.js';
import { openStore, usesFileStore } from '../../adapters/store/open.js';
import type { SecretStore } from '../../adapters/store/secret-store.js';
import type { Session } from './call.js';

/** The store that the settings name, closed when the command ends. */
export function useStore(session: Session): SecretStore {
  const store = openStore(session.env);
  session.defer(() => store.close());
  return store;
}

/** Call it after storing a secret. It speaks once for each folder. */
export async function adviseBackup({ env, out }: Session): Promise<void> {
  if (!usesFileStore(env)) return;
  const home = firstbootHome(env);
  const first = await writeFile(join(home, 'backup-advised'), '', { flag: 'wx', mode: 0o600 }).then(
    () => true,
    () => false,
  );
  if (!first) return;
  out.warn(`${join(home, 'store')} now holds this cluster's root keys, unencrypted. Back it up, and keep it private.`);
}

/** The worker's advice is to prepare, which does not help while that stores the configs where it cannot see them. */
export function hintAtStore(
  { env, out }: Session,
  { embedded }: { embedded: boolean },
  problems: readonly { type: string }[],
): void {
  if (
    embedded ||
    !usesFileStore(env) ||
    !problems.some(({ type }) => type === 'SecretMissing' || type === 'SpecNotPrepared')
  )
    return;
  out.warn(
    'This command keeps its secrets in local files. If the service has another store, set BAO_ADDR or VAULT_ADDR to it.',
  );
}

/** Installs a program if it is missing, and puts it on this process's PATH. */
export async function useProgram({ env }: Session, name: ProgramName): Promise<string> {
  const path = await ensureProgram(name, env);
  if (!findOnPath(name)) process.env['PATH'] = [process.env['PATH'], dirname(path)].filter(Boolean).join(delimiter);
  return path;
}

/** Runs `work`, which must be safe to repeat, again after installing each program that it misses. */
export async function withPrograms<Result>(session: Session, work: () => Promise<Result>): Promise<Result> {
  const installed = new Set<ProgramName>();
  for (;;) {
    try {
      return await work();
    } catch (error) {
      const name = programsMissedIn(error).find((it) => !installed.has(it));
      if (!name) throw error;
      installed.add(name);
      await useProgram(session, name);
    }
  }
}
