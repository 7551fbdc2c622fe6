// Each talosctl renders and validates only up to its own version, so the cluster's Talos chooses it.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { parseVersion } from '../../domain/config/versions.js';
import { isAtLeast, isNewerTalos, isSupportedTalos } from '../../domain/talos-range.js';
import { type Environment, firstbootCache } from '../home.js';
import { findOnPath } from '../process/find.js';
import { createTalos } from '../talos/talos.js';
import { pinnedProgram, type Program } from './catalog.js';
import { ensureCached, ensureProgram } from './ensure.js';

const RELEASES = 'https://github.com/siderolabs/talos/releases/download';

export function knows(talosctlVersion: string | undefined, talosVersion: string): boolean {
  return isAtLeast(talosctlVersion, parseVersion(talosVersion)?.[1] ?? 0);
}

/** Whether the pinned talosctl is too old for a Talos that firstboot installs. */
export function needsOwnTalosctl(talosVersion: string | undefined): talosVersion is string {
  return (
    (isSupportedTalos(talosVersion) || isNewerTalos(talosVersion)) &&
    !knows(pinnedProgram('talosctl').version, talosVersion ?? '')
  );
}

/** One on PATH that is new enough, else the oldest such in the cache. */
export async function findTalosctl(talosVersion: string, env: Environment): Promise<string | undefined> {
  const onPath = findOnPath('talosctl', env['PATH'] ?? '');
  const version =
    onPath &&
    (await createTalos({ talosctl: onPath })
      .checkTool()
      .catch(() => undefined));
  if (knows(version, talosVersion)) return onPath;
  const folder = join(firstbootCache(env), 'programs');
  return (await readdir(folder).catch((): string[] => []))
    .filter((name) => knows(/^talosctl-([^_]+)$/.exec(name)?.[1], talosVersion))
    .toSorted()
    .map((name) => findOnPath(join(folder, name, 'bin', 'talosctl')))
    .find(Boolean);
}

/** Talos's makers publish one with each release. conda-forge has only the pinned one. */
function releaseOf(talosVersion: string, env: Environment): Program {
  const folder = `${env['FIRSTBOOT_TALOS_RELEASES']?.replace(/\/+$/, '') || RELEASES}/${talosVersion}`;
  return {
    name: 'talosctl',
    version: talosVersion.slice(1),
    release: ({ os, arch }) => ({ url: `${folder}/talosctl-${os}-${arch}`, checksumsUrl: `${folder}/sha256sum.txt` }),
  };
}

/** The full path of a talosctl for this Talos, installed if need be. */
export async function ensureTalosctl(talosVersion: string | undefined, env: Environment): Promise<string> {
  if (!needsOwnTalosctl(talosVersion)) return ensureProgram('talosctl', env);
  return (await findTalosctl(talosVersion, env)) ?? ensureCached(releaseOf(talosVersion, env), env);
}
