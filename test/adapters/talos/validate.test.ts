import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { clusterConfigs } from '../../support/configs.js';
import { scratchFolders } from '../../support/folders.js';

const scratch = scratchFolders();

test('a config that passed is not validated again, and any other text is', async () => {
  const counting = join(scratch(), 'talosctl');
  writeFileSync(counting, '#!/bin/sh\necho "$1" >> "$0.calls"\nexec talosctl "$@"\n', { mode: 0o755 });
  const talos = createTalos({ talosctl: counting });
  const good = clusterConfigs({ endpoint: '192.0.2.10' }).config({ role: 'worker' });
  const bad = good.replace('token:', 'tokn:');
  await talos.checkTool();
  const verdicts: string[] = [];
  for (const config of [good, good, bad, bad]) verdicts.push((await talos.validate(config, { lane: 'a' })).verdict);
  expect(verdicts).toEqual(['valid', 'valid', 'invalid', 'invalid']);
  expect(readFileSync(`${counting}.calls`, 'utf8')).toBe('version\nvalidate\nvalidate\nvalidate\n');
});
