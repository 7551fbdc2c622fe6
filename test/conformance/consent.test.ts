import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { freshAddresses } from '../support/addresses.js';
import { scratchFolders } from '../support/folders.js';
import { parseNodesFile } from './nodes-file.js';

const scratch = scratchFolders();
const controlPlanes = freshAddresses(3).map((address, index) => ({ name: `cp${index + 1}`, address }));
const file = { talosVersion: '1.13.9', kubernetesVersion: '1.34.3', controlPlanes };

test.each([
  [[], 'add: --confirm erase'],
  [['--confirm', 'yes'], 'No node was contacted.'],
])('given %j it shows what it would erase, and runs nothing', async (flags, ending) => {
  const path = join(scratch(), 'nodes.yaml');
  writeFileSync(path, JSON.stringify({ ...file, install: { disk: '/dev/vdb', image: 'installer.test/installer' } }));
  const { exitCode, stderr } = await execa('tsx', ['test/conformance/main.ts', path, ...flags], {
    preferLocal: true,
    reject: false,
  });
  expect(stderr).toContain(`cp3 (${controlPlanes[2]?.address}): /dev/vdb`);
  expect([exitCode, stderr.slice(-ending.length)]).toEqual([1, ending]);
});

test.each([
  [{ platform: 'container' }, 'name a command'],
  [{ controlPlanes: controlPlanes.slice(1) }, 'must list three nodes'],
  [{ worker: controlPlanes[0] }, 'the same name or address'],
  [{ talosVersion: 'v1.11.6' }, 'from 1.12 to 1.14'],
  [{ instal: {} }, 'instal'],
])('a file with %j is refused', (changes, reason) => {
  expect(() => parseNodesFile(JSON.stringify({ ...file, ...changes }))).toThrow(reason);
});
