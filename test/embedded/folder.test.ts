import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { ensureProgram } from '../../src/adapters/programs/ensure.js';
import { serverVersionOf, TESTED_SERVER } from '../../src/adapters/temporal/program-version.js';
import { checkTemporal } from '../../src/doctor/temporal.js';
import { startEmbeddedServer } from '../../src/embedded/server.js';
import { pathsIn } from '../../src/embedded/settings.js';
import { clis } from '../support/cli.js';
import { scratchFolders } from '../support/folders.js';

const newCli = clis();
const scratch = scratchFolders();

/** A path of this many bytes. */
function deep(root: string, bytes: number): string {
  return `${root}/${`${'d'.repeat(99)}/`.repeat(10)}`.slice(0, bytes - 1) + 'd';
}

/** A stand-in for an older Temporal CLI, which lacks one of the flags. */
function oldTemporal(folder: string): string {
  const script = `#!/bin/sh
    [ "$1" = --version ] && exec echo 'temporal version 1.1.2 (Server 1.25.2, UI 2.32.0)'
    echo 'Error: unknown flag: --disable-config-file' >&2; exit 1`;
  writeFileSync(join(folder, 'temporal'), script, { mode: 0o755 });
  return join(folder, 'temporal');
}

test('the database is kept in a folder whose path is as long as allowed, and holds %41, ? and #', async () => {
  const root = scratch();
  const paths = pathsIn(deep(join(root, 'a%41?b#c'), 480));
  const server = await startEmbeddedServer(paths, await ensureProgram('temporal'));
  await server.stop();
  expect([existsSync(paths.database), readdirSync(root)]).toEqual([true, ['a%41?b#c']]);
  expect(JSON.parse(readFileSync(paths.server, 'utf8'))).toMatchObject({ version: TESTED_SERVER });
});

test('a FIRSTBOOT_HOME that is too long for SQLite is refused by name, by doctor too, and nothing is made', async () => {
  const cli = newCli();
  const env = { FIRSTBOOT_HOME: deep(join(cli.root, 'state'), 600) };
  const tooLong = expect.stringContaining('FIRSTBOOT_HOME is too long');
  expect(await cli.run(['serve'], { env })).toMatchObject({ code: 3, stderr: tooLong });
  expect(await checkTemporal({ ...cli.env, ...env })).toContainEqual({
    name: 'temporal',
    state: 'fail',
    found: tooLong,
  });
  expect(existsSync(join(cli.root, 'state'))).toBe(false);
});

test('an old Temporal CLI is named with its version, by doctor too', async () => {
  const folder = scratch();
  const path = oldTemporal(folder);
  await expect(startEmbeddedServer(pathsIn(folder), path)).rejects.toThrow(
    /temporal holds Temporal Server 1.25.2.*Upgrade it to the Temporal CLI/,
  );
  const [check] = await checkTemporal({ PATH: folder, FIRSTBOOT_HOME: folder, HOME: folder });
  expect(check).toMatchObject({ state: 'warn', found: expect.stringContaining('1.25.2') });
});

test('a database that a newer server wrote is not opened', async () => {
  const paths = pathsIn(join(scratch(), 'temporal'));
  mkdirSync(paths.folder);
  writeFileSync(paths.database, 'newer');
  writeFileSync(paths.server, JSON.stringify({ port: 1, uiPort: 2, version: '1.99.0' }));
  const path = await ensureProgram('temporal');
  const version = await serverVersionOf(path);
  await expect(startEmbeddedServer(paths, path)).rejects.toThrow(
    `was written by Temporal Server 1.99.0, and ${path} holds the older ${version}`,
  );
  expect(readFileSync(paths.database, 'utf8')).toBe('newer');
});
