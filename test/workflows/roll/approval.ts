import { expect, test } from '@jest/globals';
import { approvedSpec } from '../../../src/domain/plan/plan.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { failureOf } from '../../support/harness.js';
import { actionsOf, lab, LIVE, plan, repin, roll, sentTo } from './support.js';

const edited = (config: string): string => `# By hand.\n${config}`;

test.concurrent('an approved roll changes no node that has changed since the plan, before or during it', async () => {
  const it = await lab({ workers: 2, running: true });
  const [w1, w2] = [it.machine('w1').config!, it.machine('w2').config!];
  await repin(it, ['cp1', 'w1'], LIVE);
  const approved = approvedSpec(parseSpec(it.spec), await plan(it));

  for (const name of ['w1', 'w2']) it.machine(name).editConfig(edited);
  expect((await failureOf(roll(it, approved))).problems).toMatchObject([
    { type: 'ConfigDrift', node: 'w1', message: expect.stringContaining('it runs another config') },
    { type: 'ConfigDrift', node: 'w2', message: expect.stringContaining('none was approved') },
  ]);
  expect(it.sim.journal.changing).toEqual([]);

  it.machine('w1').editConfig(() => w1);
  it.machine('w2').editConfig(() => w2);
  it.sim.intercept({ method: 'ApplyConfiguration', times: 1, after: () => it.machine('w1').editConfig(edited) });
  expect((await failureOf(roll(it, approved))).problems).toMatchObject([{ type: 'ConfigDrift', node: 'w1' }]);
  expect([sentTo(it, 'cp1'), sentTo(it, 'w1')]).toEqual([['no-reboot'], []]);

  it.machine('w1').editConfig(() => w1);
  expect(actionsOf(await roll(it, approved))).toEqual({ cp1: 'unchanged', w1: 'updated', w2: 'unchanged' });
});
