import { mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { FirstbootClient } from '../../src/index.js';
import { harness } from '../support/harness.js';
import { until } from '../support/until.js';
import { type Site, sites } from './site.js';

jest.setTimeout(600_000);
const newSite = sites();
const { service } = harness(async () => ({ workerEnv: { FIRSTBOOT_REQUIRE_PREPARED: 'true' } }));
const SECRET = 'hunter2hunter2';

function setSwappiness(site: Site, value: number): void {
  const inlineManifests = [{ name: 'login', contents: `# ${SECRET}${value}` }];
  site.fields.patches = [{ machine: { sysctls: { 'vm.swappiness': String(value) } }, cluster: { inlineManifests } }];
  site.save();
}

async function running(): Promise<Site> {
  const site = await newSite({ env: service.env });
  setSwappiness(site, 17);
  await site.up();
  site.sim.journal.clear();
  return site;
}

const configOf = (site: Site): string | undefined => site.sim.machine(site.address('cp1')).config;

test('a reviewed plan shows values and no secret, runs exactly as it was saved, and is stale after any change', async () => {
  const site = await running();
  const { cli, sim } = site;
  const lock = cli.read('cluster.lock.json');
  setSwappiness(site, 18);
  const plan = await cli.run(['plan', '--diff', '--markdown', '--out', 'plan.json']);
  expect(plan).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('- machine.sysctls.vm.swappiness: 17\n+ machine.sysctls.vm.swappiness: 18\n'),
  });
  expect(plan.stdout).toContain('+ cluster.inlineManifests[login].contents: (masked)');
  const { workflowId } = await until(async () => {
    for await (const run of service.client.workflow.list({
      query: `WorkflowId STARTS_WITH 'diffCluster/${site.name}'`,
    }))
      return run;
    return undefined;
  });
  const { events } = await service.client.workflow.getHandle(workflowId).fetchHistory();
  const history = JSON.stringify(events, (_, it) =>
    it?.data instanceof Uint8Array ? Buffer.from(it.data).toString() : it,
  );
  expect(`${plan.stdout}${plan.stderr}${cli.read('plan.json')}`).not.toMatch(/hunter2|LS0tLS1/);
  expect(history).not.toContain(SECRET);

  setSwappiness(site, 19);
  const stale = await cli.run(['up', 'plan.json', '--json']);
  expect([stale.code, stale.json().error.type]).toEqual([1, 'PlanStale']);
  expect([sim.journal.changing, cli.read('cluster.lock.json')]).toEqual([[], lock]);

  setSwappiness(site, 18);
  expect(await cli.run(['up', 'plan.json'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Updated cp1.'),
  });
  expect(configOf(site)).toContain(`${SECRET}18`);
  expect(JSON.parse(cli.read('cluster.lock.json'))).toEqual(JSON.parse(cli.read('plan.json')).spec);
});

test('a saved plan runs once on a machine that has only that file', async () => {
  const site = await running();
  const { cli } = site;
  setSwappiness(site, 18);
  await cli.run(['plan', '--out', 'plan.json']);
  const cwd = join(cli.root, 'elsewhere');
  mkdirSync(cwd);
  renameSync(join(cli.folder, 'plan.json'), join(cwd, 'plan.json'));
  expect(await cli.run(['up', 'plan.json'], { cwd })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('cluster.yaml is not here'),
  });
  expect(configOf(site)).toContain(`${SECRET}18`);
  expect((await cli.run(['up', 'plan.json', '--json'], { cwd })).json().error.type).toBe('PlanStale');
  expect((await cli.run(['plan'])).code).toBe(0);
});

test('an up that is declined or interrupted at its question leaves the cluster healthy and free, and one approved from elsewhere goes on', async () => {
  const site = await running();
  const { cli, sim } = site;
  const inUse = async () => [
    cli.read('cluster.lock.json'),
    await service.store.read({ mount: 'secret', key: `talos/${site.name}/nodes/cp1` }),
  ];
  const before = await inUse();
  const asked = async () => {
    const up = cli.startOnTerminal(['up']);
    await up.shows(/Plan: 0 disks erased, 0 reboots, 0 drains[^]*Go ahead/);
    return up;
  };
  setSwappiness(site, 18);
  for (const [typed, code] of [
    ['n\n', 1],
    ['\x03', 130],
  ] as const) {
    const up = await asked();
    up.type(typed);
    expect(await up.ended).toMatchObject({ code });
  }
  expect([await inUse(), sim.journal.changing, (await cli.run(['verify'])).code]).toEqual([before, [], 0]);

  const up = await asked();
  expect(await cli.run(['approve'])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Change the config of cp1.*add --yes/s),
  });
  expect(await cli.run(['approve', '--yes'])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Change the config of cp1'),
  });
  expect(await up.ended).toMatchObject({ code: 0, stdout: expect.stringContaining('wrote cluster.lock.json') });
  expect(configOf(site)).toContain(`${SECRET}18`);
});

test('a run that a program has started is shown by status, answered by reject and approve, and listed by history', async () => {
  const site = await newSite({ env: service.env });
  const { cli, sim, name } = site;
  await cli.run(['prepare']);
  const firstboot = new FirstbootClient(service.stranger, { taskQueue: service.taskQueue, queryTimeoutMs: 60_000 });
  const waiting = async () => {
    const run = await firstboot.apply(JSON.parse(cli.read('cluster.lock.json')));
    await until(async () => (await run.plan()).approval === 'waiting');
    return run;
  };
  const unprepared = { ...JSON.parse(cli.read('cluster.lock.json')), timeouts: { reach: '3m' } };
  await expect(firstboot.diff(unprepared)).rejects.toMatchObject({ type: 'SpecNotPrepared' });
  const first = await waiting();
  expect((await cli.run(['status', name])).stdout).toContain(`firstboot approve ${name}`);
  expect((await cli.run(['approve', name, '--digest', 'another', '--json'])).json().error.type).toBe('PlanStale');
  expect(await cli.run(['reject', name])).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/erase \/dev\/sda \(.*serial .*WWID /),
  });
  await expect(first.result()).rejects.toMatchObject({ type: 'PlanRejected' });
  expect([sim.journal.changing, await firstboot.approve(name)]).toEqual([[], undefined]);

  await waiting();
  expect(await cli.run(['approve', name, '--yes', '--follow'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('is healthy'),
  });
  expect((await firstboot.verify({ cluster: name })).state).toBe('healthy');
  expect((await cli.run(['history'])).stdout).toMatch(/applyCluster +succeeded .*approval: approved by \S+@/);
});

test('a rotation that is declined or would install a node, and a declined talosconfig, leave the store as it was', async () => {
  const site = await newSite({ env: service.env, file: { mesh: { type: 'wireguard' } } });
  const { cli, sim } = site;
  await site.up();
  sim.journal.clear();
  const at = (key: string) => ({ mount: 'secret', key: `talos/${site.name}/${key}` });
  const declining = async (args: string[], question: RegExp) => {
    const command = cli.startOnTerminal(args);
    await command.shows(question);
    command.type('n\n');
    expect(await command.ended).toMatchObject({ code: 1, stdout: expect.stringContaining('not approved') });
  };
  const before = [cli.read('cluster.lock.json'), await service.store.read(at('mesh'))];
  await declining(['mesh', 'rotate', 'cp1'], /Go ahead/);
  await site.addWorker('w1');
  expect(await cli.run(['mesh', 'rotate', 'cp1', '--yes'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('would also install w1'),
  });

  await service.store.write(at('talosconfig'), { talosconfig: 'unusable' }, 1);
  await declining(['up'], /new talosconfig.*Go ahead/);
  expect(await service.store.read(at('talosconfig'))).toMatchObject({ version: 2 });
  expect([cli.read('cluster.lock.json'), await service.store.read(at('mesh'))]).toEqual(before);
  expect(sim.journal.changing).toEqual([]);
});
