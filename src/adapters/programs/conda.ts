import { join } from 'node:path';
import { type Environment, firstbootCache } from '../home.js';
import { findOnPath } from '../process/find.js';
import { run } from '../process/run.js';
import type { Program } from './catalog.js';
import { InstallError } from './install-error.js';

const INSTALL_LIMIT_MS = 20 * 60_000;

export function findConda(env: Environment): string | undefined {
  // Where conda or micromamba is a shell function, these variables name the program behind it.
  return ['micromamba', 'mamba', 'conda', env['MAMBA_EXE'], env['CONDA_EXE']]
    .map((name) => name && findOnPath(name, env['PATH'] ?? ''))
    .find(Boolean);
}

/** The installer gets the caller's environment, for its proxy, mirror and CA settings, without the logins. */
export async function installFromConda(conda: string, program: Program, into: string, env: Environment): Promise<void> {
  const spec = `${program.condaPackage}==${program.version}`;
  const result = await run(
    conda,
    ['create', '--yes', '--quiet', '--prefix', into, '--override-channels', '--channel', 'conda-forge', spec],
    {
      timeoutMs: INSTALL_LIMIT_MS,
      env: {
        // conda unpacks there and links from there. On another file system it would copy, and take twice the room.
        CONDA_PKGS_DIRS: join(firstbootCache(env), 'conda'),
        ...Object.fromEntries(Object.entries(env).filter(([name]) => !/^(BAO|VAULT|TEMPORAL)_/.test(name))),
      },
    },
  );
  if (result.ended === 'exit' && result.code === 0) return;
  // Its output is not shown, since a mirror's address can hold a password.
  throw new InstallError(`${conda} ended with ${result.ended === 'exit' ? `exit code ${result.code}` : result.ended}`);
}
