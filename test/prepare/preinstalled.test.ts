import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { at } from '../../src/domain/config/tree.js';
import { scratchFolders } from '../support/folders.js';
import { cluster, Workplace } from './support.js';

const scratch = scratchFolders();
const preinstalled = (fields: object = {}) => cluster({ installDisk: undefined, preinstalled: true, ...fields });
const diskOf = async (place: Workplace) => at((await place.config('cp1'))[0], 'machine.install.disk');

test("a preinstalled node's config is valid as the installer validates it on metal", async () => {
  const place = await Workplace.withBundle(scratch());
  await place.prepare(preinstalled());
  const text = (await place.config('cp1')).map((it) => stringify(it)).join('---\n');
  expect(await createTalos().validate(text, { lane: 'test', mode: 'metal' })).toEqual({ verdict: 'valid' });
});

test('one that was prepared without a disk stays so until its installer changes', async () => {
  const place = await Workplace.withBundle(scratch());
  // A cloud's config names no disk, and has the same installer here.
  const installImage = 'registry.test/installer';
  await place.prepare(preinstalled({ installImage, platform: 'nocloud' }));
  await place.prepare(preinstalled({ installImage }));
  expect(await diskOf(place)).toBeUndefined();
  for (const _ of ['upgrade', 'again']) {
    await place.prepare(preinstalled({ installImage, talosVersion: 'v1.12.7' }));
    expect(await diskOf(place)).toBe('/dev/preinstalled');
  }
});
