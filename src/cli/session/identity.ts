import { hostname, userInfo } from 'node:os';

/** A container's user may have no name. */
function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return `uid ${process.getuid?.()}`;
  }
}

/** Who the history says has done something. */
export function identity(): string {
  return `${userName()}@${hostname()}`;
}
