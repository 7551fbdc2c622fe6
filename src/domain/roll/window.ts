// When a roll may change nodes.
import { Cron } from 'croner';
import { toMs } from '../duration.js';
import type { Window } from '../spec/roll.js';
import type { SpecIssue } from '../spec/schema.js';

export interface Opening {
  opensAt: number;
  closesAt: number;
}

/** Windows that keep overlapping are followed this far, which is further than any node's turn lasts. */
const HORIZON_MS = toMs('14d');
const MOST_JOINS = 1000;

function cronOf({ start, timezone = 'UTC' }: Window): Cron {
  return new Cron(start, { timezone, mode: '5-part' });
}

/** The first opening of any of these that ends after `time`. */
function openingsAfter(windows: readonly Window[], time: number): Opening[] {
  return windows.flatMap((window) => {
    const ms = toMs(window.duration);
    const opensAt = cronOf(window)
      .nextRun(new Date(time - ms))
      ?.getTime();
    return opensAt === undefined ? [] : { opensAt, closesAt: opensAt + ms };
  });
}

/** The opening that `now` is in, or else the next. Windows that overlap or touch are one. */
export function openingAt(windows: readonly Window[], now: number): Opening | undefined {
  const [first] = openingsAfter(windows, now).toSorted((a, b) => a.opensAt - b.opensAt);
  if (!first) return undefined;
  let { closesAt } = first;
  for (let joins = 0; joins < MOST_JOINS && closesAt < now + HORIZON_MS; joins += 1) {
    const joined = openingsAfter(windows, closesAt).filter(({ opensAt }) => opensAt <= closesAt);
    if (joined.length === 0) break;
    closesAt = Math.max(...joined.map((it) => it.closesAt));
  }
  return { ...first, closesAt };
}

/** The first opening in which work of this length can end. The next one counts whatever its length, so a run gets on. */
export function openingFor(windows: readonly Window[], now: number, workMs: number): Opening | undefined {
  const present = openingAt(windows, now);
  const tooLate = present && present.opensAt <= now && now + workMs > present.closesAt;
  return tooLate ? openingAt(windows, present.closesAt) : present;
}

function fires(window: Window): boolean {
  try {
    return cronOf(window).nextRun() !== null;
  } catch {
    return false;
  }
}

export function windowIssues(windows: readonly Window[] = []): SpecIssue[] {
  return windows.flatMap((window, index) => {
    const path = ['roll', 'window', index];
    if (!fires({ ...window, start: '0 0 * * *' }))
      return { path: [...path, 'timezone'], message: 'must be a time zone, such as Europe/Zurich' };
    const message = 'must be a cron expression of five fields that names a time to come, such as "0 2 * * 0"';
    return window.start.includes(':') || !fires(window) ? { path: [...path, 'start'], message } : [];
  });
}
