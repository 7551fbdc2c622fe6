import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from '@jest/globals';
import { run } from '../../../src/adapters/process/run.js';
import { scratchFolders } from '../../support/folders.js';

const scratch = scratchFolders();
const { PATH } = process.env;
afterEach(() => void (process.env['PATH'] = PATH));

test.each([
  ['has --pdeathsig', 'shift 3; TIED=yes exec "$@"', 'yes'],
  ['lacks it', 'echo "setpriv: unrecognized option: pdeathsig" >&2; exit 1', 'no'],
])('a program runs where setpriv %s', async (_, script, tied) => {
  const bin = scratch();
  writeFileSync(join(bin, 'setpriv'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  process.env['PATH'] = bin;
  expect(await run('/bin/sh', ['-c', 'printf "${TIED:-no}"'], { timeoutMs: 60_000 })).toMatchObject({
    code: 0,
    stdout: tied,
  });
});
