import { resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { firstbootCache, firstbootHome } from '../../src/adapters/home.js';

test.each([
  [{}, '/home/u/.local/state/firstboot'],
  [{ XDG_STATE_HOME: '/state' }, '/state/firstboot'],
  [{ XDG_STATE_HOME: 'relative', FIRSTBOOT_HOME: '' }, '/home/u/.local/state/firstboot'],
  [{ XDG_STATE_HOME: '/state', FIRSTBOOT_HOME: '/srv/boot/' }, '/srv/boot'],
  [{ FIRSTBOOT_HOME: '~/boot\r' }, '/home/u/boot'],
  [{ FIRSTBOOT_HOME: 'here' }, resolve('here')],
])('with %j the home is %s', (env, folder) => {
  expect(firstbootHome({ HOME: '/home/u', ...env })).toBe(folder);
});

test('the cache follows its own settings', () => {
  expect(firstbootCache({ HOME: '/home/u', FIRSTBOOT_HOME: '/srv' })).toBe('/home/u/.cache/firstboot');
  expect(firstbootCache({ XDG_CACHE_HOME: '/cache' })).toBe('/cache/firstboot');
  expect(firstbootCache({ XDG_CACHE_HOME: '/cache', FIRSTBOOT_CACHE: '/tools' })).toBe('/tools');
});
