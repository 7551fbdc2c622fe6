import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';

export type Environment = Readonly<Record<string, string | undefined>>;

export function userHome(env: Environment): string {
  return env['HOME'] || homedir();
}

function folder(env: Environment, setting: string, xdgSetting: string, xdgDefault: string): string {
  const chosen = env[setting]?.trim();
  // An env file or a unit file leaves `~` as it is, where a shell expands it.
  if (chosen) return resolve(chosen.replace(/^~(?=\/|$)/, () => userHome(env)));
  const xdg = env[xdgSetting];
  // The XDG specification has a relative path ignored.
  return join(xdg && isAbsolute(xdg) ? xdg : join(userHome(env), xdgDefault), 'firstboot');
}

/** The folder of the embedded file store and Temporal database. */
export function firstbootHome(env: Environment): string {
  return folder(env, 'FIRSTBOOT_HOME', 'XDG_STATE_HOME', '.local/state');
}

/** The folder of the embedded server's database and log. */
export function temporalFolder(env: Environment): string {
  return join(firstbootHome(env), 'temporal');
}

/** The folder of installed programs, which can be deleted at any time. */
export function firstbootCache(env: Environment): string {
  return folder(env, 'FIRSTBOOT_CACHE', 'XDG_CACHE_HOME', '.cache');
}
