import { expect, test } from '@jest/globals';
import { harness } from '../support/harness.js';

const { lab } = harness();

test("a container's restart after an accepted bootstrap call is ClaimUnresolved, though its boot id stays", async () => {
  const machine = { platform: 'container', faults: { etcdHeld: true } };
  const it = await lab({ configured: true, nodes: { cp1: { machine } }, spec: { timeouts: { etcd: '20s' } } });
  const failure = it.bootFailure();
  await it.statusWhen(({ waitingFor }) => waitingFor?.includes('accepted'));
  it.machine('cp1').reboot();
  expect((await failure).problems).toMatchObject([{ type: 'ClaimUnresolved', node: 'cp1' }]);
  expect(it.sim.journal.bootstraps).toHaveLength(1);
});
