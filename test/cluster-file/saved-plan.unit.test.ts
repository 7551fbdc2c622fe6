import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { kindOfFile } from '../../src/cluster-file/lock.js';
import { checkPlanPath, readSavedPlan, writeSavedPlan } from '../../src/cluster-file/saved-plan.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();
const nodes = [{ name: 'cp1', role: 'controlplane', address: '192.0.2.11', configDigest: 'a'.repeat(64) }];
const plan = {
  digest: 'b'.repeat(64),
  source: 'cluster.yaml',
  steps: ['1. A step'],
  spec: parseSpec({ cluster: 'lab', nodes }),
};

async function saved(edit: (text: string) => string | Buffer): Promise<string> {
  const path = join(scratch(), 'plan');
  await writeSavedPlan(path, plan);
  writeFileSync(path, edit(readFileSync(path, 'utf8')));
  expect(await kindOfFile(path)).toBe('plan');
  return path;
}

test.each<[string, (text: string) => string | Buffer]>([
  ['as it was written', (text) => text],
  ['with a byte order mark and CRLF', (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`],
  ['as PowerShell redirects it', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  [
    'on one line, in another order',
    (text) => JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(text)).toReversed())),
  ],
])('a saved plan reads the same %s', async (_, edit) => {
  expect(await readSavedPlan(await saved(edit))).toEqual(plan);
});

test.each<[string, (text: string) => string]>([
  ['is cut short', (text) => text.slice(0, 200)],
  ['is not a saved plan of format 1', (text) => text.replace('"firstbootPlan": 1', '"firstbootPlan": 2')],
  ['field digest is damaged', (text) => text.replace(plan.digest, '')],
  ['field spec is damaged', (text) => text.replace('controlplane', 'hunter2')],
])('a saved plan is refused with "%s"', async (cause, edit) => {
  await expect(readSavedPlan(await saved(edit))).rejects.toThrow(cause);
});

test('--out writes over an earlier plan, and over nothing else', async () => {
  await checkPlanPath(await saved((text) => text));
  const theirs = join(scratch(), 'cluster.yaml');
  writeFileSync(theirs, 'cluster: lab\n');
  for (const path of [theirs, scratch()]) await expect(checkPlanPath(path)).rejects.toThrow('is not a saved plan');
});
