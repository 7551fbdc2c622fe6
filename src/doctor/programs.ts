import { join } from 'node:path';
import { type Environment, firstbootCache } from '../adapters/home.js';
import { findOnPath } from '../adapters/process/find.js';
import { pinnedProgram, type ProgramName } from '../adapters/programs/catalog.js';
import { findTalosctl, needsOwnTalosctl } from '../adapters/programs/talosctl.js';
import { createTalos } from '../adapters/talos/talos.js';
import { INSTALL_TALOSCTL } from '../adapters/talos/talosctl.js';
import { type Check, failed } from './check.js';

/** Where a command would find a program without installing it. */
export function locate(name: ProgramName, env: Environment): { path: string; onPath: boolean } | undefined {
  const onPath = findOnPath(name, env['PATH'] ?? '');
  const path =
    onPath ?? findOnPath(join(firstbootCache(env), 'programs', `${name}-${pinnedProgram(name).version}`, 'bin', name));
  return path === undefined ? undefined : { path, onPath: onPath !== undefined };
}

export function notInstalled(name: ProgramName): Pick<Check, 'state' | 'found' | 'next'> {
  const { version, condaPackage, megabytes } = pinnedProgram(name);
  return {
    state: 'warn',
    found: `${name} is not on PATH. The first command that needs it downloads ${version}${megabytes ? `, which takes up to ${megabytes} MB` : ''}.`,
    next: `To do without that download, put it on PATH, as with: micromamba install -c conda-forge ${condaPackage}=${version}`,
  };
}

export async function checkTalosctl(env: Environment, talosVersion: string | undefined): Promise<Check> {
  const name = 'talosctl';
  const own = needsOwnTalosctl(talosVersion) ? await findTalosctl(talosVersion, env) : undefined;
  if (needsOwnTalosctl(talosVersion) && !own) {
    const found = `No talosctl here can render for Talos ${talosVersion}. The first command that needs it downloads that version.`;
    return { name, state: 'warn', found, next: INSTALL_TALOSCTL.replace("the service's ", '') };
  }
  const found = own ? { path: own } : locate(name, env);
  if (!found) return { name, ...notInstalled(name) };
  try {
    const version = await createTalos({ talosctl: found.path }).checkTool();
    return { name, state: 'pass', found: `${version}, at ${found.path}.` };
  } catch (error) {
    return failed(name, error);
  }
}
