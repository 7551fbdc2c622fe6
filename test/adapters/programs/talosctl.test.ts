import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { thisPlatform } from '../../../src/adapters/programs/catalog.js';
import { ensureTalosctl } from '../../../src/adapters/programs/talosctl.js';
import { withNewerValidator } from '../../../src/adapters/talos/newer-validator.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { scratchFolders } from '../../support/folders.js';
import { localServers } from '../../support/local-server.js';

const scratch = scratchFolders();
const serve = localServers();
const { os, arch } = thisPlatform();

/** Stands in for a release: it tells its version, and only that of 1.14 finds a config valid. */
const program = (version: string): string =>
  `#!/bin/sh\n[ "$1" = version ] && echo "Tag: ${version}" && exit 0\n` +
  (version.startsWith('v1.14')
    ? 'echo "config is valid for metal mode"\n'
    : 'echo \'"KubeNodeConfig" "v1alpha1": not registered\' >&2; exit 1\n');

let env: { PATH: string; FIRSTBOOT_CACHE: string; FIRSTBOOT_TALOS_RELEASES: string };
let downloads: string[];
beforeEach(async () => {
  downloads = [];
  const address = await serve(
    createServer(({ url = '' }, response) => {
      const [, version = '', file] = url.split('/');
      if (version === 'v1.13.99') return void response.writeHead(404).end();
      const checksum = createHash('sha256').update(program(version)).digest('hex');
      if (file === 'sha256sum.txt') return void response.end(`${checksum}  talosctl-${os}-${arch}\n`);
      downloads.push(url);
      response.end(program(version));
    }),
  );
  env = { PATH: scratch(), FIRSTBOOT_CACHE: scratch(), FIRSTBOOT_TALOS_RELEASES: `http://${address}/` };
  jest.spyOn(process.stderr, 'write').mockImplementation(() => true);
});
afterEach(() => void jest.restoreAllMocks());

function onPath(version: string): string {
  writeFileSync(join(env.PATH, 'talosctl'), program(version), { mode: 0o755 });
  return join(env.PATH, 'talosctl');
}

test('a talosctl on PATH is used for its own minor version and older ones', async () => {
  const path = onPath('v1.13.0');
  for (const version of ['v1.12.6', 'v1.13.9', undefined]) expect(await ensureTalosctl(version, env)).toBe(path);
  expect(downloads).toEqual([]);
});

test("a newer Talos gets its own release's talosctl, once, and that serves older ones too", async () => {
  onPath('v1.12.6');
  const path = await ensureTalosctl('v1.14.1', env);
  expect(await createTalos({ talosctl: path }).checkTool()).toBe('v1.14.1');
  for (const version of ['v1.14.2', 'v1.13.9']) expect(await ensureTalosctl(version, env)).toBe(path);
  expect(downloads).toEqual([`/v1.14.1/talosctl-${os}-${arch}`]);
});

test('a version that was never released is named, with no advice to use conda-forge', async () => {
  await expect(ensureTalosctl('v1.13.99', env)).rejects.toThrow(
    /talosctl 1\.13\.99 is not on PATH.*HTTP 404(?!.*conda)/s,
  );
});

test("a worker's verdict on a config is that of the talosctl for the Talos that it installs", async () => {
  const talos = withNewerValidator(createTalos({ talosctl: onPath('v1.12.6') }), env);
  const verdictFor = async (tag: string) =>
    (await talos.validate(`machine: {install: {image: "example.com/installer:${tag}"}}`, { lane: 'a' })).verdict;
  expect([await verdictFor('v1.12.6'), await verdictFor('latest')]).toEqual(['unknown-kind', 'unknown-kind']);
  expect(downloads).toEqual([]);
  expect(await verdictFor('v1.14.0')).toBe('valid');
});
