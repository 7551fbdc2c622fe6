import { randomInt } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';

/** A range spans this many /24s, which hold 1,250 addresses. */
const SUBNETS = 5;
const drawn = new Set<string>();

export interface AddressRange {
  /** The nth address, from 1. Past 250 it carries on in the next /24. */
  at: (n: number) => string;
  /** The next addresses that `take` has not yet given out. */
  take: (count: number) => string[];
  /** Covers the first 250 addresses. */
  cidr: string;
}

/** Whether this is the first claim on a name, among all the processes of one `npm test`. */
function claim(name: string): boolean {
  const folder = process.env['FIRSTBOOT_TEST_FOLDER'];
  if (drawn.has(name)) return false;
  drawn.add(name);
  return !folder || mkdirSync(join(folder, `range-${name}`), { recursive: true }) !== undefined;
}

/** A loopback range that no other test has had. It is drawn at random, so that runs side by side seldom meet. */
export function freshRange(): AddressRange {
  const [second, third] = [randomInt(2, 255), SUBNETS * randomInt(255 / SUBNETS)];
  if (!claim(`${second}.${third}`)) return freshRange();
  const at = (n: number): string => `127.${second}.${third + Math.floor((n - 1) / 250)}.${1 + ((n - 1) % 250)}`;
  let taken = 0;
  return {
    at,
    cidr: `127.${second}.${third}.0/24`,
    take: (count) => Array.from({ length: count }, () => at((taken += 1))),
  };
}

export function freshAddresses(count: number): string[] {
  return freshRange().take(count);
}
