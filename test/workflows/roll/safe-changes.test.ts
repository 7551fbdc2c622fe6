import { expect, test } from '@jest/globals';
import { replace } from '../../removal/support.js';
import { failureOf } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { until } from '../../support/until.js';
import { startApply } from '../apply/support.js';
import { countOf, lab, repin, runsItsPin, sentTo } from './support.js';

const up = async (it: Lab): Promise<unknown> => (await startApply(it, { yes: true })).result();

test('a node that an MTU cuts off comes back by itself, and reverting the file converges', async () => {
  const it = await lab({ workers: 1, running: true, spec: { roll: { tryTimeout: '2s' } } });
  const before = it.machine('w1').config;
  await repin(it, ['w1'], { machine: { network: { interfaces: [{ interface: 'eth0', dhcp: true, mtu: 9000 }] } } });
  it.sim.intercept({
    machine: it.node('w1').address,
    when: () => it.machine('w1').config?.includes('mtu: 9000') === true,
    before: () => 'drop',
  });
  expect(await failureOf(up(it))).toMatchObject({ type: 'ConvergenceTimeout', problems: [{ node: 'w1' }] });
  await until(() => countOf(it, 'rolled-back', 'w1'));
  await it.pin('w1', before!);
  await up(it);
  expect([sentTo(it, 'w1'), runsItsPin(it, 'w1')]).toEqual([['try'], true]);
});

test('encryption for a used EPHEMERAL reaches no node, and the replace that is advised brings it', async () => {
  const it = await lab({ workers: 2, running: true });
  await up(it);
  const ephemeral = { provider: 'luks2', keys: [{ slot: 0, nodeID: {} }] };
  await repin(it, ['w1', 'w2'], { machine: { systemDiskEncryption: { ephemeral } } });
  expect((await failureOf(up(it))).problems).toMatchObject(
    ['w1', 'w2'].map((node) => ({ node, next: expect.stringContaining(`firstboot replace ${node}`) })),
  );
  expect([sentTo(it, 'w1'), sentTo(it, 'w2')]).toEqual([[], []]);
  await replace(it, 'w1');
  expect([runsItsPin(it, 'w1'), sentTo(it, 'w2')]).toEqual([true, []]);
});

test.each(['state', 'ephemeral'])('the encryption of %s is not turned off', async (volume) => {
  const patch = {
    machine: { systemDiskEncryption: { [volume]: { provider: 'luks2', keys: [{ slot: 0, nodeID: {} }] } } },
  };
  const it = await lab({ workers: 1, running: true, nodes: { w1: { config: { patch } } } });
  await repin(it, ['w1'], { machine: { systemDiskEncryption: {} } });
  expect((await failureOf(up(it))).message).toMatch(new RegExp(`${volume.toUpperCase()}.*encryption off`));
  expect(sentTo(it, 'w1')).toEqual([]);
});

test('a cluster with its own CNI does not get Flannel, and can name its DaemonSet alone', async () => {
  const spec = { cni: { daemonSet: 'kube-system/cilium' } };
  const it = await lab({ running: true, configs: { cni: 'none' }, spec });
  it.sim.kubernetes().installCni(spec.cni.daemonSet);
  const before = it.machine('cp1').config;
  await repin(it, ['cp1'], { cluster: { network: { cni: { name: 'flannel' } } } });
  expect((await failureOf(up(it))).message).toContain('Flannel');
  await it.pin('cp1', before!);
  await up(it);
  expect(sentTo(it, 'cp1')).toEqual([]);
});
