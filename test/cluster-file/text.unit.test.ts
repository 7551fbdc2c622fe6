import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { openStore } from '../../src/adapters/store/open.js';
import { readClusterFile } from '../../src/cluster-file/read.js';
import { MIB, readText } from '../../src/cluster-file/text.js';
import { scratchFolders } from '../support/folders.js';

const scratch = scratchFolders();

function pipe(): string {
  const path = join(scratch(), 'cluster.yaml');
  execFileSync('mkfifo', [path]);
  return path;
}

test.each([
  ['UTF-16 with no byte order mark', Buffer.from('cluster: lab\n', 'utf16le')],
  ['Windows-1252', Buffer.from('# Zürich\ncluster: lab\n', 'latin1')],
])('%s is not guessed at, and the message says how to save the file', async (_, bytes) => {
  const path = join(scratch(), 'cluster.yaml');
  writeFileSync(path, bytes);
  await expect(readClusterFile(path)).rejects.toThrow(/is not text .*: save it as UTF-8/);
});

test('a pipe that nothing writes to, a device and a folder are each refused by their kind', async () => {
  await expect(readClusterFile(pipe())).rejects.toThrow('is a pipe with nothing to read');
  await expect(readClusterFile('/dev/zero')).rejects.toThrow('is a device');
  await expect(readClusterFile(scratch())).rejects.toThrow('is a folder');
  expect(() => openStore({ BAO_ADDR: 'https://127.0.0.1:1', BAO_TOKEN: 't', BAO_CACERT: pipe() })).toThrow(
    /BAO_CACERT names cannot be read \(not a regular file\)/,
  );
});

test('a pipe is read until its writer closes it, or up to the limit', async () => {
  const path = pipe();
  const writer = openSync(path, constants.O_RDWR);
  writeSync(writer, 'past the limit');
  expect(await readText(path, 4)).toMatchObject({ read: false, why: expect.stringContaining('is past the limit') });
  const reader = openSync(path, constants.O_RDONLY);
  const reading = readText(path, MIB);
  writeSync(writer, 'first, ');
  await sleep(50);
  writeSync(writer, 'and late');
  closeSync(writer);
  expect(await reading).toEqual({ read: true, text: 'first, and late' });
  closeSync(reader);
});
