import { rm } from 'node:fs/promises';
import type { Environment } from '../home.js';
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
  // conda's own cache would keep the download, its index and, on another file system, a second copy of the program.
  const packages = `${into}.packages`;
  const result = await run(
    conda,
    ['create', '--yes', '--quiet', '--prefix', into, '--override-channels', '--channel', 'conda-forge', spec],
    {
      timeoutMs: INSTALL_LIMIT_MS,
      env: {
        CONDA_PKGS_DIRS: packages,
        ...Object.fromEntries(Object.entries(env).filter(([name]) => !/^(BAO|VAULT|TEMPORAL)_/.test(name))),
      },
    },
  );
  await rm(packages, { recursive: true, force: true });
  if (result.ended === 'exit' && result.code === 0) return;
  // Its output is not shown, since a mirror's address can hold a password.
  throw new InstallError(`${conda} ended with ${result.ended === 'exit' ? `exit code ${result.code}` : result.ended}`);
}
