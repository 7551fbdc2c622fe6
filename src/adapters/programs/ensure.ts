import { randomUUID } from 'node:crypto';
import { lstat, mkdir, readdir, readlink, rename, rm, symlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { ProblemError } from '../../domain/problems.js';
import { errorCode } from '../error-code.js';
import { firstbootCache, type Environment } from '../home.js';
import { findOnPath } from '../process/find.js';
import { SingleFlight } from '../single-flight.js';
import { pinnedProgram, thisPlatform, type Program, type ProgramName } from './catalog.js';
import { findConda, installFromConda } from './conda.js';
import { InstallError } from './install-error.js';

interface Route {
  source: string;
  install(into: string): Promise<void>;
}

const ABANDONED_AFTER_MS = 24 * 3_600_000;
const installs = new SingleFlight<string>();

const programIn = (folder: string, name: string): string | undefined => findOnPath(join(folder, 'bin', name));

function routes(program: Program, env: Environment): Route[] {
  const conda = findConda(env);
  const release = program.release(thisPlatform());
  const fromMakers: Route = {
    source: release.url,
    // The archive libraries are loaded only by the rare start that needs them.
    install: async (into) => (await import('./release.js')).installFromRelease(release, program.name, into, env),
  };
  if (!conda || !program.condaPackage) return [fromMakers];
  return [{ source: 'conda-forge', install: (into) => installFromConda(conda, program, into, env) }, fromMakers];
}

/** Removes what interrupted installs left, once no installer can still be at work on it. */
async function sweep(link: string): Promise<void> {
  const inUse = await readlink(link).catch(() => undefined);
  for (const name of await readdir(dirname(link))) {
    if (!name.startsWith(`${basename(link)}_`) || name === inUse) continue;
    const path = join(dirname(link), name);
    if (Date.now() - (await lstat(path)).mtimeMs > ABANDONED_AFTER_MS) await rm(path, { recursive: true, force: true });
  }
}

/**
 * A conda prefix cannot be moved, so each install has a folder of its own and a link makes a finished one visible.
 * An interrupted install is thus never used, and processes that install at the same time need no lock.
 */
async function installBy(route: Route, name: string, link: string): Promise<void> {
  const folder = `${link}_${randomUUID().slice(0, 8)}`;
  try {
    await mkdir(dirname(link), { recursive: true });
    await sweep(link).catch(() => undefined);
    await route.install(folder);
    if (!programIn(folder, name)) throw new InstallError(`${route.source} gave no program named ${name}`);
    if (programIn(link, name)) return await rm(folder, { recursive: true });
    await symlink(basename(folder), `${folder}.link`);
    await rename(`${folder}.link`, link);
  } catch (error) {
    await rm(folder, { recursive: true, force: true }).catch(() => undefined);
    throw error;
  }
}

async function install(program: Program, link: string, env: Environment): Promise<string> {
  const { name, version, condaPackage, megabytes } = program;
  const size = megabytes ? `, where it takes up to ${megabytes} MB` : '';
  const reasons: string[] = [];
  for (const route of routes(program, env)) {
    process.stderr.write(`Installing ${name} ${version} from ${route.source} into ${dirname(link)}${size}\n`);
    try {
      await installBy(route, name, link);
      return join(link, 'bin', name);
    } catch (error) {
      const code = errorCode(error) ?? 'an unreadable download';
      reasons.push(error instanceof InstallError ? error.message : `installing into ${dirname(link)} failed (${code})`);
    }
  }
  throw new ProblemError({
    type: 'ToolMissing',
    message: `${name}${condaPackage ? '' : ` ${version}`} is not on PATH, and could not be installed: ${reasons.join('; ')}.`,
    next:
      `Put ${name} ${version} on PATH, from ${program.release(thisPlatform()).url}` +
      (condaPackage ? ` or with: micromamba install -c conda-forge ${condaPackage}=${version}` : ''),
  });
}

/** This very version, whichever is on PATH. */
export async function ensureCached(program: Program, env: Environment): Promise<string> {
  const link = join(firstbootCache(env), 'programs', `${program.name}-${program.version}`);
  return programIn(link, program.name) ?? installs.share(link, () => install(program, link, env));
}

export async function ensure(program: Program, env: Environment): Promise<string> {
  return findOnPath(program.name, env['PATH'] ?? '') ?? ensureCached(program, env);
}

/** The full path of a program: from PATH, else from the cache, where its pinned version is installed if need be. */
export function ensureProgram(name: ProgramName, env: Environment = process.env): Promise<string> {
  return ensure(pinnedProgram(name), env);
}
