import { readdirSync } from 'node:fs';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { scratchFolders } from '../support/folders.js';
import { failureOf, harness } from '../support/harness.js';
import { backUp, backupsOf } from './support.js';

const { lab } = harness();
const scratch = scratchFolders();

test('a disk that fills up is BackupFailed with that cause, and leaves the older backup and no part', async () => {
  const to = scratch();
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=8m', 'tmpfs', to]);
  try {
    const it = await lab({ running: true, spec: { backup: { to, keep: { last: 1, daily: 0, weekly: 0 } } } });
    it.sim.etcd(it.node('cp1').address).dbSize = 5 * 2 ** 20;
    const { backup } = await backUp(it);
    expect((await failureOf(backUp(it))).message).toMatch(
      /^BackupFailed: .*its disk is full.*Every earlier backup stays/,
    );
    expect(readdirSync(join(to, it.name))).toHaveLength(2);
    expect((await backupsOf(it, { check: 'latest' })).checked).toEqual(backup);
  } finally {
    execFileSync('umount', ['--lazy', to]);
  }
}, 300_000);
