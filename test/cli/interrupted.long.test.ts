import { expect, test } from '@jest/globals';
import type { Intercept } from '../../src/simulator/simulator.js';
import { until } from '../support/until.js';
import { type Site, sites } from './site.js';

const newSite = sites();

/** Starts a command, and returns once its first matching call hangs. `interrupt` is Ctrl-C, after which calls pass. */
async function stuck({ cli, sim }: Site, args: string[], match: Intercept) {
  let came = false;
  const release = sim.intercept({ ...match, before: () => ((came = true), 'hang') });
  const command = cli.start(args);
  const early = await Promise.race([sim.until(() => came), command.ended]);
  if (early) throw new Error(`It ended before any ${match.method}:\n${early.stderr}${early.stdout}`);
  return { interrupt: () => command.signal('SIGINT').finally(release) };
}

async function neighbourOf({ cli }: Site): Promise<Site> {
  return newSite({ env: { FIRSTBOOT_HOME: cli.env['FIRSTBOOT_HOME'] } });
}

test('an interrupted destroy goes on only by destroy, whatever other command has a worker', async () => {
  const site = await newSite();
  const { cli, sim } = site;
  const other = await neighbourOf(site);
  const destroy = ['destroy', '--confirm', site.name];
  await site.up();
  const first = cli.start(['serve']);
  await first.shows(/Serving Temporal/);
  const { interrupt } = await stuck(site, destroy, { method: 'Reset' });
  const follow = cli.start(['status', '--follow', '--json']);
  await follow.shows(/cp1/);
  expect((await interrupt()).code).toBe(130);
  sim.journal.clear();

  await other.up();
  expect(sim.journal.changing).toEqual([]);
  expect((await follow.ended).json()).toMatchObject({ error: { type: 'ClusterBusy' } });
  await first.signal('SIGINT');
  await cli.start(['serve']).shows(/Serving Temporal/);
  const advice = expect.stringContaining('running the same firstboot destroy again');
  expect(await cli.run(['status', '--follow'])).toMatchObject({ code: 1, stderr: advice });
  expect(await cli.run(['up', '--yes'])).toMatchObject({ code: 1, stderr: advice });
  expect(await cli.run(['status'])).toMatchObject({ code: 0, stdout: advice });
  expect((await cli.run(['verify', '--json'])).json()).toMatchObject({ state: 'changing' });
  expect(sim.journal.changing).toEqual([]);

  expect(await cli.run(destroy)).toMatchObject({ code: 0, stderr: expect.stringContaining('Attaching') });
  expect(sim.journal.changing.map(({ method }) => method)).toContain('Reset');
}, 600_000);

test('an interrupted up is left by up of another cluster, and finished by serve', async () => {
  const site = await newSite();
  const { cli, sim } = site;
  const other = await neighbourOf(site);
  await (await stuck(site, ['up', '--yes'], { method: 'ApplyConfiguration' })).interrupt();
  await other.up();
  expect(sim.journal.acceptedApplies).toEqual([]);
  await cli.start(['serve']).shows(/The interrupted run \S+ goes on/);
  await until(() => sim.clustersFormed === 1, 120_000);
}, 600_000);

test('serve runs what the Temporal CLI starts, and no later command resumes an erasing run on that queue', async () => {
  const site = await newSite();
  const { cli, sim, name } = site;
  const start = async (address: string, type: string, input: string): Promise<void> => {
    const flags = ['--address', address, '--task-queue', 'firstboot', '--workflow-id', `cluster/${name}`];
    const started = await cli.spawn('temporal', ['workflow', 'start', ...flags, '--type', type, '--input', input])
      .ended;
    expect(started.code).toBe(0);
  };
  expect((await cli.run(['prepare'])).code).toBe(0);
  const spec = cli.read('cluster.lock.json');
  const serve = cli.start(['serve']);
  await start((await serve.shows(/Serving Temporal at (\S+),/))[1]!, 'firstBoot', spec);
  expect((await cli.run(['status', '--follow', '--json'])).json()).toMatchObject({ state: 'succeeded' });

  // Its question holds the server, and no worker of the shared queue.
  const holder = (await neighbourOf(site)).cli.startOnTerminal(['up']);
  await holder.shows(/\[y\/N\]/);
  const address = (await serve.shows(/Serving Temporal at (\S+),/))[1]!;
  await serve.signal('SIGINT');
  sim.journal.clear();
  await start(address, 'destroyCluster', `{"spec": ${spec}, "confirm": "${name}"}`);
  const refused = cli.start(['serve']);
  await refused.shows(new RegExp(`ClusterBusy.*firstboot cancel ${name}`, 's'));
  expect((await refused.ended).code).toBe(1);
  expect((await cli.run(['cancel', '--json'])).json()).toMatchObject({ state: 'cancelled' });
  await cli.start(['serve']).shows(/Serving Temporal/);
  expect(sim.journal.changing).toEqual([]);
}, 600_000);
