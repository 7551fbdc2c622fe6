import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { listenRefusal } from '../../src/cli/support/machines.js';
import { type Cli, clis } from '../support/cli.js';
import { until } from '../support/until.js';

const newCli = clis();

function leftBy(cli: Cli): unknown[] {
  return [...cli.services(), ...[cli.env.TMPDIR!, cli.env.HOME!, cli.folder].flatMap((folder) => readdirSync(folder))];
}

test.concurrent(
  "the demo boots five machines, touches nothing that the user's settings name, and leaves nothing",
  async () => {
    let connections = 0;
    const theirs = createServer((socket) => ((connections += 1), socket.destroy()))
      .listen(0, '127.0.0.1')
      .unref();
    await once(theirs, 'listening');
    const address = `127.0.0.1:${(theirs.address() as AddressInfo).port}`;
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
      FIRSTBOOT_NODE_READS: 'bad',
      TALOSCONFIG: `${settings.folder}/talosconfig`,
    });
    const result = await cli.run(['demo', '--json']);
    theirs.close();
    expect(result).toMatchObject({ code: 0, stderr: expect.stringContaining('cp3: healthy') });
    expect(result.json()).toMatchObject({
      healthy: true,
      bootstrap: 'performed',
      received: { configs: 5, bootstraps: 1, etcdClusters: 1 },
    });
    expect(connections).toBe(0);
    expect(existsSync(cli.env.FIRSTBOOT_HOME!)).toBe(false);
    expect(readdirSync(settings.folder)).toEqual(['temporalio']);
    expect(leftBy(cli)).toEqual([]);
  },
  400_000,
);

test.concurrent(
  'on a terminal, beside another demo, it stays up with its web UI until Ctrl-C',
  async () => {
    const cli = newCli();
    const demo = cli.startOnTerminal(['demo']);
    const [, url] = await demo.shows(/See every step at (\S+),/);
    const runs = await (await fetch(`${url}/api/v1/namespaces/default/workflows`)).text();
    expect(runs).toContain('cluster/demo');
    demo.type('\x03');
    expect((await demo.ended).code).toBe(0);
    expect(leftBy(cli)).toEqual([]);
  },
  400_000,
);

test.concurrent(
  'a demo that is killed leaves no process and no folder',
  async () => {
    const cli = newCli();
    const demo = cli.start(['demo']);
    await demo.shows(/DISK TO ERASE/);
    expect(leftBy(cli)).not.toEqual([]);
    await demo.signal('SIGKILL');
    await until(() => leftBy(cli).length === 0);
  },
  400_000,
);

test('where loopback addresses are missing, the message has the command that adds them', () => {
  expect(listenRefusal({ code: 'EADDRNOTAVAIL' }, ['127.0.20.1', '127.0.20.2'])).toMatchObject({
    next: expect.stringContaining('for a in 127.0.20.1 127.0.20.2; do sudo ifconfig lo0 alias'),
  });
});
