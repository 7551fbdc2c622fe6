import { expect, test } from '@jest/globals';
import { freshRange } from '../../support/addresses.js';
import { harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { failureOf } from '../../support/service.js';
import { apply } from '../apply/support.js';
import { planOf } from '../upgrade/support.js';

const { lab } = harness();

/** Resolves once the open run shows this reason, for itself or for a node. */
const expectShown = (it: Lab, reason: RegExp) =>
  it.statusWhen(({ waitingFor, nodes }) => reason.test([waitingFor, ...nodes.map((node) => node.waitingFor)].join()));

test.concurrent(
  'a medium that comes first is warned of, and named when its machine halts at a power cycle',
  async () => {
    const it = await lab({ workers: 1, nodes: { w1: { machine: { medium: 'first' } } } });
    const w1 = it.machine('w1');
    const warning = expect.stringContaining("Talos's install medium is attached to w1.");
    expect(await it.boot()).toMatchObject({ healthy: true });
    expect((await planOf(it)).warnings).toEqual([warning]);

    w1.reboot();
    await it.sim.until(() => w1.stage === 'halted');
    const { problems } = await it.bootFailure({ timeouts: { reach: '1s' } });
    expect(problems).toMatchObject([
      { node: 'w1', next: expect.stringMatching(/^Talos's ISO halts.*take out the install medium/) },
    ]);

    w1.ejectMedium();
    w1.reboot();
    expect(await it.boot()).toMatchObject({ healthy: true });
    expect((await planOf(it)).warnings).toEqual([]);
  },
);

test.concurrent('a release and a start say why a machine is not back, while they wait', async () => {
  const it = await lab({ workers: 1, running: true });
  const w1 = it.machine('w1');
  const comeBack = async (run: { result(): Promise<unknown> }) => {
    await expectShown(it, /w1 reports that its clock is not in sync/);
    w1.setFaults({ clockUnsynced: false });
    await run.result();
  };
  await it.boot();
  await it.service.run('holdNode', { spec: it.spec, node: 'w1', shutdown: true }, it.id);
  w1.setFaults({ clockUnsynced: true });
  w1.powerOn();
  await comeBack(await it.service.start('releaseNode', { spec: it.spec, node: 'w1' }, it.id));

  await it.service.run('shutdownCluster', { spec: it.spec, confirm: it.spec.cluster }, it.id);
  w1.setFaults({ clockUnsynced: true });
  for (const name of ['w1', 'cp1']) it.machine(name).powerOn();
  await comeBack(await it.service.start('startCluster', it.spec, it.id));
});

test.concurrent(
  "an install that fails after partitioning ends the run at once, with the installer's error",
  async () => {
    const faults = { install: 'fails-late', installHeld: true } as const;
    const it = await lab({ version: '1.13', nodes: { cp1: { machine: { faults } } } });
    const failure = it.bootFailure();
    await it.sim.until(() => it.sim.journal.calls.some(({ method }) => method === 'Dmesg'));
    it.machine('cp1').setFaults({ installHeld: false });
    expect((await failure).problems).toMatchObject([
      {
        type: 'InstallFailed',
        message: expect.stringContaining('failed to install bootloader: no space left on device'),
        next: expect.stringContaining('Reset system disk'),
      },
    ]);
    await it.sim.until(() => it.machine('cp1').stage === 'halted');
    expect(it.machine('cp1').savedConfig).toBe(it.texts.get('cp1'));
  },
);

test.concurrent('a missing installer is named while Talos tries it again, and in the failure', async () => {
  const it = await lab({ version: '1.13', nodes: { cp1: { machine: { faults: { installHeld: true } } } } });
  it.sim.registry.remove('installer');
  const failure = it.bootFailure();
  const cause = /it cannot pull the image \S+installer:v\S+: its registry does not have it/;
  await expectShown(it, cause);
  it.machine('cp1').setFaults({ installHeld: false });
  expect(await failure).toMatchObject({ type: 'InstallFailed', message: expect.stringMatching(cause) });
});

test.concurrent(
  "a reboot that loses DHCP's time server says so while it waits, and naming the server mends it",
  async () => {
    const range = freshRange();
    const documents = [{ kind: 'LinkConfig', name: 'eth0', addresses: [{ address: `${range.at(12)}/24` }] }];
    const w1 = { machine: { timeServers: [range.at(123)] }, config: { documents } };
    const it = await lab({ range, workers: 1, nodes: { w1 }, spec: { acknowledge: ['no-time-server'] } });
    expect((await planOf(it, { acknowledge: [] })).problems).toMatchObject([
      { node: 'w1', next: expect.stringContaining('no-time-server') },
    ]);
    expect(await it.boot()).toMatchObject({ healthy: true });

    const spec = { ...it.spec, timeouts: { converge: '8s' } };
    const reboot = await it.service.start('rebootCluster', { spec, nodes: ['w1'] }, it.id);
    await expectShown(
      it,
      /its Node to be Ready. w1 reports that its clock is not in sync with its time servers \(time.cloudflare.com/,
    );
    expect((await failureOf(reboot.result())).message).toContain(
      'its service kubelet is Waiting (it waits for time sync)',
    );

    await it.pin('w1', it.config('w1', { documents, patch: { machine: { time: { servers: [range.at(123)] } } } }));
    expect(await apply(it)).toMatchObject({ healthy: true });
  },
);

test.concurrent.each([
  ['kubelet', { machine: { kubelet: { extraArgs: { 'no-such': 'swordfish' } } } }],
  ['kube-apiserver-cp1', { cluster: { apiServer: { extraArgs: { 'no-such': 'swordfish' } } } }],
])('the wait for the Kubernetes API has the last words of %s', async (name, patch) => {
  const it = await lab({ nodes: { cp1: { config: { patch } } } });
  it.sim.rejectedFlags.add('no-such');
  await it.start();
  await expectShown(
    it,
    new RegExp(`the Kubernetes API at .*cp1 reports that .*${name} .*last said: .*unknown flag: --no-such`),
  );
});

test.concurrent("a wait has a volume's error and Talos's own diagnostics", async () => {
  const provisioning = { diskSelector: { match: 'disk.transport == "nvme"' }, minSize: '1GB' };
  const it = await lab({
    workers: 1,
    running: true,
    nodes: {
      w1: {
        machine: { faults: { nodeNotReady: true, diagnostic: 'kubelet-csr' } },
        config: { documents: [{ kind: 'UserVolumeConfig', name: 'data', provisioning }] },
      },
    },
  });
  await it.start();
  await expectShown(
    it,
    /w1 reports that its volume u-data is not ready \(no disks matched.*; nothing approves its kubelet's/,
  );
});

test.concurrent("a worker's wait for the Kubernetes API has the last words of the API server", async () => {
  const it = await lab({ workers: 1, running: true });
  await apply(it);
  await it.pin('w1', it.config('w1', { patch: { machine: { sysctls: { 'vm.swappiness': '7' } } } }));
  it.sim.rejectedFlags.add('no-such');
  const crash = it.config('cp1', { patch: { cluster: { apiServer: { extraArgs: { 'no-such': 'x' } } } } });
  it.sim.intercept({ method: 'ApplyConfiguration', times: 1, before: () => it.machine('cp1').editConfig(() => crash) });
  await it.service.start('rollConfig', it.spec, it.id);
  await expectShown(it, /the Kubernetes API: .*cp1 reports that .*unknown flag: --no-such/);
});
