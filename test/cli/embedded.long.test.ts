import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { type Cli, clis } from '../support/cli.js';
import { until } from '../support/until.js';
import { gates } from './gate.js';
import { sites } from './site.js';

const newCli = clis();
const newGate = gates();
const newSite = sites();
const UI = /Temporal web UI: (\S+)/;

const servers = (cli: Cli) => cli.services().filter(({ command }) => command.includes('start-dev'));

test.concurrent(
  'a second command shares the server and worker, and goes on when the first is killed',
  async () => {
    const site = await newSite();
    const { cli, sim } = site;
    const machine = sim.machine(site.address('cp1'));
    machine.setFaults({ installHeld: true });
    const serve = cli.start(['serve']);
    await serve.shows(/Serving Temporal/);
    const [server] = servers(cli);
    const up = cli.start(['up', '--yes']);
    expect((await up.shows(UI))[1]).toBe((await serve.shows(UI))[1]);
    await up.shows(/cp1: \w+, waiting for/);

    const otherStore = await cli.run(['serve'], { env: { FIRSTBOOT_LEDGER_PATH: 'secret/other' } });
    expect(otherStore).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Another command runs the embedded service'),
    });
    await serve.signal('SIGKILL');
    const follow = cli.start(['status', '--follow', '--json']);
    await follow.shows(/cp1: \w+, waiting for/);
    expect(servers(cli)).toEqual([server]);
    machine.setFaults({ installHeld: false });
    expect((await up.ended).code).toBe(0);
    expect((await follow.ended).json()).toMatchObject({ state: 'succeeded' });
    expect(cli.services()).toEqual([]);
  },
  400_000,
);

test.concurrent(
  'commands that start at once get one server, in a deep folder and behind a proxy, and a killed host is replaced',
  async () => {
    const proxy = `http://${(await newGate()).address}`;
    const cli = newCli({ http_proxy: proxy, https_proxy: proxy, grpc_proxy: proxy });
    const env = { FIRSTBOOT_HOME: join(cli.root, 'a folder with a long name '.repeat(5).trim()) };
    const all = [1, 2, 3].map(() => cli.start(['serve'], { env }));
    await Promise.all(all.map((it) => it.shows(/Serving Temporal/)));
    const addresses = await Promise.all(all.map(async (it) => (await it.shows(UI))[1]));
    expect(new Set(addresses).size).toBe(1);
    expect(servers(cli)).toHaveLength(1);
    expect((await all[0]!.signal('SIGINT')).code).toBe(0);

    const hosts = () => cli.services().filter(({ command }) => command.includes('host-main'));
    const [host] = await until(() => [hosts()].find(({ length }) => length === 1));
    process.kill(host!.pid, 'SIGKILL');
    expect(await all[1]!.ended).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('Run the same command again'),
    });
    const status = await cli.run(['status', 'lab', '--json'], { env });
    expect([status.code, status.json()]).toEqual([3, { cluster: 'lab', state: 'none' }]);
    expect(cli.services()).toEqual([]);
  },
  400_000,
);

test.concurrent('a FIRSTBOOT_HOME that is a file is named', async () => {
  const cli = newCli();
  const result = await cli.run(['serve'], { env: { FIRSTBOOT_HOME: cli.write('file', '') } });
  expect(result).toMatchObject({ code: 3, stderr: expect.stringContaining('Set FIRSTBOOT_HOME') });
});
