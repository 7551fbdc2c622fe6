import { expect, test } from '@jest/globals';
import type { Intercept } from '../../src/simulator/simulator.js';
import type { CliProcess } from '../support/cli.js';
import { until } from '../support/until.js';
import { type Site, sites } from './site.js';

const newSite = sites();

/** Holds the calls that match, and resolves with the way to let later ones through once the first has come. */
async function holding(
  { sim }: Site,
  up: CliProcess,
  match: Intercept,
  stage: 'before' | 'after' = 'before',
): Promise<() => void> {
  let came = false;
  const release = sim.intercept({ ...match, [stage]: () => ((came = true), 'hang') });
  const early = await Promise.race([sim.until(() => came), up.ended]);
  if (early) throw new Error(`up ended before any ${match.method}:\n${early.stderr}${early.stdout}`);
  return release;
}

test.concurrent(
  'up killed in each phase, and run again, finishes with one config each and one bootstrap',
  async () => {
    const site = await newSite({ controlPlanes: 3, workers: 1, file: { timeouts: { reach: '10m' } } });
    const { cli, sim } = site;
    const phases: [Intercept, ('before' | 'after')?][] = [
      [{ method: 'cosi.List', when: (call) => call.insecure }],
      [{ method: 'ApplyConfiguration', machine: site.address('cp1') }, 'after'],
      [{ method: 'Bootstrap' }, 'after'],
      [{ method: 'Kubeconfig' }],
      [{ method: 'GET', when: (call) => Boolean(call.subject?.includes('/nodes')) }],
      [{ method: 'HealthCheck' }],
    ];
    await cli.run(['prepare']);
    for (const [match, stage] of phases) {
      // The lock file has the same spec, and needs no rendering.
      const up = cli.start(['up', 'cluster.lock.json', '--yes']);
      const release = await holding(site, up, match, stage);
      await up.signal('SIGKILL');
      await until(() => cli.services().length === 0);
      release();
    }
    const { code, stdout, stderr } = await cli.run(['up', '--yes', '--json']);
    expect({ code, stderr }).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('Attaching to the applyCluster run'),
    });
    expect(JSON.parse(stdout)).toMatchObject({ healthy: true, bootstrap: 'performed' });
    expect([sim.journal.acceptedApplies.length, sim.journal.acceptedBootstraps.length, sim.clustersFormed]).toEqual([
      4, 1, 1,
    ]);
    expect((await cli.run(['history', '--json'])).json().records).toMatchObject([{ outcome: 'succeeded' }]);
  },
  600_000,
);

test.concurrent(
  'Ctrl-C interrupts a run, and neither plan, status, up with another file nor cancel lets it install anything',
  async () => {
    const site = await newSite();
    const { cli, sim } = site;
    const up = cli.startOnTerminal(['up', '--yes']);
    const release = await holding(site, up, { method: 'ApplyConfiguration' });
    up.type('\x03');
    expect(await up.ended).toMatchObject({ code: 130, stdout: expect.stringContaining('The run was not cancelled') });
    expect(cli.services()).toEqual([]);
    release();

    site.fields.nameservers = ['127.0.0.53'];
    site.save();
    const other = cli.startOnTerminal(['up']);
    await other.shows(/has another spec[^]*\[y\/N\]/);
    const [plan, status, unasked] = await Promise.all([
      cli.run(['plan', 'cluster.lock.json']),
      cli.run(['status', site.name, '--json']),
      cli.run(['up', '--yes', '--json']),
    ]);
    expect([unasked.code, unasked.json().error.type]).toEqual([1, 'ClusterBusy']);
    other.type('n\n');
    expect(await other.ended).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(`firstboot cancel ${site.name}`),
    });
    expect(plan).toMatchObject({ code: 2, stderr: expect.stringContaining('does not resume it') });
    expect(status.json()).toMatchObject({ state: 'paused', status: { nodes: [{ name: 'cp1', phase: 'applying' }] } });

    expect((await cli.run(['cancel', '--json'])).json()).toMatchObject({ state: 'cancelled' });
    expect(sim.journal.acceptedApplies).toEqual([]);
    expect((await cli.run(['history', '--json'])).json().records).toMatchObject([{ outcome: 'cancelled' }]);
  },
  600_000,
);
