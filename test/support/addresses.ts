import { randomInt } from 'node:crypto';

let nextSubnet = randomInt(250);

export interface AddressRange {
  /** The nth address, from 1. Past 250 it carries on in the next /24. */
  at: (n: number) => string;
  /** The next addresses that `take` has not yet given out. */
  take: (count: number) => string[];
  /** Covers the first 250 addresses. */
  cidr: string;
}

/**
 * A loopback range that nobody else uses. The process id picks it, with a random part, so that runs side by side do
 * not meet: each of the 62,500 subnets is drawn only by processes whose ids agree modulo 250.
 */
export function freshRange(): AddressRange {
  const second = 2 + (process.pid % 250);
  nextSubnet = (nextSubnet + 7) % 250;
  const third = nextSubnet;
  const at = (n: number): string => `127.${second}.${(third + Math.floor((n - 1) / 250)) % 256}.${1 + ((n - 1) % 250)}`;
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
