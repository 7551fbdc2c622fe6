import { mkdirSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { clis } from '../support/cli.js';
import { CLI } from '../support/worker.js';

const newCli = clis();
const FILL = 'cat /dev/zero > "$FIRSTBOOT_HOME/filler" 2> /dev/null';
const FULL = /The disk of \S+\/state\/temporal is full: it has 0.0 MiB left/;

/** Runs a script whose FIRSTBOOT_HOME is a small disk that no other process sees. "$@" is the command line. */
function onSmallDisk(script: string) {
  const cli = newCli();
  mkdirSync(cli.env['FIRSTBOOT_HOME']!);
  const mounted = `mount -t tmpfs -o size=32m tmpfs "$FIRSTBOOT_HOME" || exit 99\n${script}`;
  return cli.spawn('unshare', ['--mount', 'sh', '-c', mounted, 'sh', process.execPath, CLI]);
}

test('a disk that is full is named before the server starts, and the command works once there is room', async () => {
  const run = await onSmallDisk(`${FILL}
    "$@" serve; echo "exit $?"; rm "$FIRSTBOOT_HOME/filler"; "$@" status lab --json`).ended;
  expect(run.stderr).toMatch(FULL);
  expect(run.stdout).toMatch(/^exit 3\n[^]*"state": ?"none"/);
}, 300_000);

test.each([
  ['as the server starts', 'temporal.db'],
  ['under a server that runs', 'server.json'],
])(
  'a disk that fills up %s ends the command, and is named',
  async (_, file) => {
    const run = await onSmallDisk(`
      (until [ -e "$FIRSTBOOT_HOME/temporal/${file}" ] || ! kill -0 $$; do sleep 0.02; done; ${FILL}) &
      exec "$@" serve`).ended;
    expect(run).toMatchObject({ code: 3, stderr: expect.stringMatching(FULL) });
  },
  300_000,
);
