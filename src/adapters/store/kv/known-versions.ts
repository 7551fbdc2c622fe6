import { setTimeout as sleep } from 'node:timers/promises';
import type { StoreRead } from '../secret-store.js';

const PAUSES_MS = [20, 40, 80, 160, 320, 640, 1280];
const MOST_KEYS = 20_000;

/**
 * A standby of OpenBao answers reads from its own copy, which trails the leader's. This gives it time to catch up with
 * what this process has seen. It spares needless failures and proves nothing: a key whose metadata was deleted counts
 * from 1 again, so an answer that stays behind is believed.
 */
export class KnownVersions {
  readonly #latest = new Map<string, number>();

  note(key: string, version: number): void {
    if (this.#latest.size >= MOST_KEYS) this.#latest.clear();
    this.#latest.set(key, Math.max(version, this.#latest.get(key) ?? 0));
  }

  forget(key: string): void {
    this.#latest.delete(key);
  }

  async readLatest(key: string, read: () => Promise<StoreRead>): Promise<StoreRead> {
    const known = this.#latest.get(key) ?? 0;
    const answer = await atLeast(known, read);
    if (versionOf(answer) < known) this.#latest.delete(key);
    this.note(key, versionOf(answer));
    return answer;
  }
}

const versionOf = (read: StoreRead): number => (read.state === 'absent' ? 0 : read.version);

/** Reads again, for up to 2.5 seconds, while the answer is older than a version that is expected to exist. */
export async function atLeast(version: number, read: () => Promise<StoreRead>): Promise<StoreRead> {
  let answer = await read();
  for (const ms of PAUSES_MS) {
    if (versionOf(answer) >= version) break;
    await sleep(ms);
    answer = await read();
  }
  return answer;
}
