import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { listenRefusal } from '../../src/cli/simulated-machines.js';
import { type Cli, clis } from '../support/cli.js';
import { until } from '../support/until.js';
import { gates } from './gate.js';

const newCli = clis();
const newGate = gates();

function leftBy(cli: Cli): unknown[] {
  return [...cli.services(), ...[cli.env.TMPDIR!, cli.env.HOME!, cli.folder].flatMap((folder) => readdirSync(folder))];
}

test("on a terminal the demo stays up until Ctrl-C, touches nothing that the user's settings name, and leaves nothing, nor does a second that is killed", async () => {
  const theirs = await newGate();
  const { address } = theirs;
  const settings = newCli();
  settings.write(
    'temporalio/temporal.toml',
    `[profile.default]\naddress = "${address}"\nnamespace = "production"\napi_key = "k"\n`,
  );
  const urls = [
    'VAULT_ADDR',
    'BAO_ADDR',
    'http_proxy',
    'https_proxy',
    'HTTP_PROXY',
    'HTTPS_PROXY',
    'ALL_PROXY',
    'grpc_proxy',
  ];
  const cli = newCli({
    ...Object.fromEntries(urls.map((name) => [name, `http://${address}`])),
    XDG_CONFIG_HOME: settings.folder,
    TEMPORAL_ADDRESS: address,
    TEMPORAL_TLS: 'perhaps',
    VAULT_TOKEN: 'theirs',
    FIRSTBOOT_METRICS_ADDRESS: address,
    FIRSTBOOT_LEDGER_PATH: 'bad',
    FIRSTBOOT_REQUIRE_PREPARED: 'bad',
    TALOSCONFIG: `${settings.folder}/talosconfig`,
  });
  const demo = cli.startOnTerminal(['demo']);
  const [, url] = await demo.shows(/See every step at (\S+),/);
  await demo.shows(/took 5 configs and 1 bootstrap call, and formed 1 etcd cluster/);

  const beside = newCli();
  const killed = beside.start(['demo']);
  await killed.shows(/DISK TO ERASE/);
  expect(leftBy(beside)).not.toEqual([]);
  await killed.signal('SIGKILL');
  await until(() => leftBy(beside).length === 0);

  expect(await (await fetch(`${url}/api/v1/namespaces/default/workflows`)).text()).toContain('cluster/demo');
  demo.type('\x03');
  expect((await demo.ended).code).toBe(0);
  expect(theirs.connections).toBe(0);
  expect(existsSync(cli.env.FIRSTBOOT_HOME!)).toBe(false);
  expect(readdirSync(settings.folder)).toEqual(['temporalio']);
  expect(leftBy(cli)).toEqual([]);
}, 600_000);

test('where loopback addresses are missing, the message has the command that adds them', () => {
  expect(listenRefusal({ code: 'EADDRNOTAVAIL' }, ['127.0.20.1', '127.0.20.2'])).toMatchObject({
    next: expect.stringContaining('for a in 127.0.20.1 127.0.20.2; do sudo ifconfig lo0 alias'),
  });
});
