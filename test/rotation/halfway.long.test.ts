// A rotation that stops, and what happens to its cluster meanwhile.
import { expect, test } from '@jest/globals';
import { parseTalosconfig } from '../../src/adapters/credentials/talosconfig.js';
import { createTalos } from '../../src/adapters/talos/talos.js';
import { stagesFor } from '../../src/domain/rotation/stages.js';
import { parseSpec } from '../../src/domain/spec/parse.js';
import { commitSpec } from '../../src/prepare/prepare.js';
import { cluster, declareNew, destroy, lab, replace, verify } from '../removal/support.js';
import { failureOf } from '../support/harness.js';
import type { Lab } from '../support/lab.js';
import { inNewLayout } from '../support/new-layout.js';
import { until } from '../support/until.js';
import { apply } from '../workflows/apply/support.js';
import { keepCalling, liveConfig, rotate, rotationOf, startRotation, storeNewKeys, tokenSecrets } from './support.js';

/** Ends the run once this many nodes have had the stage. */
async function stopIn(it: Lab, stage: string, nodes = 1): Promise<void> {
  const { replaces } = (await rotationOf(it))!;
  let [sent, stopped] = [0, false];
  let ending: Promise<unknown> | undefined;
  it.sim.intercept({
    method: 'ApplyConfiguration',
    async before() {
      if (stopped || stagesFor(replaces)[(await rotationOf(it))!.begun - 1] !== stage || sent++ < nodes)
        return undefined;
      await (ending ??= it.service.client.workflow.getHandle(it.id).terminate());
      return 'drop';
    },
  });
  const run = await startRotation(it);
  await expect(run.result()).rejects.toThrow('terminated');
  expect([stage, ending !== undefined]).toEqual([stage, true]);
  await ending;
  stopped = true;
}

const finish = async (it: Lab) => (await startRotation(it)).result();
const restore = (it: Lab, snapshot: string) =>
  it.service.run('restoreCluster', { spec: it.spec, snapshot, replaceRunning: true }, it.id);

test.concurrent('it goes on from the middle of every stage, and other commands name it meanwhile', async () => {
  const it = await cluster({ controlPlanes: 3, workers: 1 });
  await storeNewKeys(it);
  const stop = keepCalling(it);
  for (const stage of stagesFor((await rotationOf(it))!.replaces)) {
    await stopIn(it, stage);
    for (const other of [apply, destroy])
      expect(await failureOf(other(it))).toMatchObject({
        type: 'ClusterBusy',
        message: expect.stringContaining('firstboot rotate'),
      });
  }
  expect(await failureOf(verify(it))).toMatchObject({
    type: 'ClusterDegraded',
    message: expect.stringContaining('half done'),
  });
  await finish(it);
  expect([(await stop()).refused, (await verify(it)).state]).toEqual([[], 'healthy']);
  expect(it.sim.journal.changing.filter(({ method }) => method === 'Reboot').length).toBe(4);
});

test.concurrent.each([
  ['issue-talos', 'cp3'],
  ['restart', 'w1'],
  ['issue-kubernetes', 'w1'],
])('in the stage %s, the dead %s is replaced at another address, and the rotation then ends', async (stage, name) => {
  const it = await cluster({ controlPlanes: 3, workers: 1, spec: { timeouts: { reach: '5s' } } });
  await storeNewKeys(it);
  await stopIn(it, stage);
  it.machine(name).powerOff();
  expect((await failureOf(finish(it))).problems[0]).toMatchObject({
    node: name,
    next: expect.stringContaining(`firstboot replace ${name}`),
  });
  await declareNew(it, name, { config: { patch: { machine: { sysctls: { 'vm.swappiness': '7' } } } } });
  await commitSpec(it.service.store, parseSpec(it.spec));
  await replace(it, name);
  await finish(it);
  expect((await verify(it)).state).toBe('healthy');
  expect(liveConfig(it, name)[0].machine).toMatchObject({
    token: liveConfig(it, 'cp1')[0].machine.token,
    sysctls: { 'vm.swappiness': '7' },
  });
});

test.concurrent(
  'a worker that reboots by itself once the control planes have the new token is not locked out',
  async () => {
    const it = await cluster({ workers: 2, spec: { roll: { allowDowntime: true } } });
    let reboots = 0;
    it.sim.intercept({ method: 'Reboot', before: () => (++reboots === 2 ? it.machine('w2').reboot() : undefined) });
    await rotate(it, 'talos');
    expect([reboots >= 2, (await verify(it)).state]).toEqual([true, 'healthy']);
  },
);

test.concurrent(
  'a backup from before restores, with the new CAs and without the old token; so does one halfway',
  async () => {
    const it = await cluster({ workers: 1, spec: { roll: { allowDowntime: true } } });
    await storeNewKeys(it);
    await stopIn(it, 'issue-kubernetes');
    const { backup } = await it.service.run('backupCluster', { cluster: it.name });
    await restore(it, backup.id);
    await finish(it);
    const [tokens, [{ cluster: after }]] = [tokenSecrets(it), liveConfig(it, 'cp1')];
    const { backups } = await it.service.run('listBackups', { cluster: it.name });
    await restore(it, backups.find(({ note }) => note === 'before the rotation').id);
    expect([tokenSecrets(it), liveConfig(it, 'cp1')[0].cluster.ca, (await verify(it)).state]).toEqual([
      tokens,
      after.ca,
      'healthy',
    ]);
    expect(tokens.length).toBe(1);
  },
);

test.concurrent(
  'on Talos 1.14 it replaces three more keys, outwaits the tokens, and keeps an old key only for a backup',
  async () => {
    const config = { edit: inNewLayout };
    const it = await lab({
      running: true,
      version: '1.14',
      workers: 1,
      nodes: { cp1: { config }, w1: { config } },
      spec: { roll: { allowDowntime: true } },
    });
    // An older talosctl cannot validate these configs, so `start` stores the kubeconfig in place of `up`.
    await it.service.run('startCluster', it.spec, it.id);
    const state = it.sim.kubernetes();
    // However long the stage has taken, the pod's token has 4 s left until the wait has been seen.
    let [expirationSeconds, seen] = [0, false];
    it.sim.intercept({
      method: 'GET',
      when: ({ subject }) => !seen && subject.includes('/pods'),
      async before() {
        expirationSeconds = Math.ceil((Date.now() - ((await rotationOf(it))?.since ?? Date.now())) / 1000) + 4;
        const volumes = [{ name: 'token', projected: { sources: [{ serviceAccountToken: { expirationSeconds } }] } }];
        state.put({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'app' }, spec: { volumes } }, 'default');
      },
    });
    state.put(
      { apiVersion: 'v1', kind: 'Secret', type: 'kubernetes.io/service-account-token', metadata: { name: 'ci' } },
      'default',
    );
    const of = (kind: string) => liveConfig(it, 'cp1').find((document) => document.kind === `Kube${kind}Config`);
    const keyNames = () =>
      of('EtcdEncryption').config.resources[0].providers.map(({ secretbox }) => secretbox.keys[0].name);
    const before = [of('AggregatorCA'), of('ServiceAccount')];
    const atRewrite: string[][] = [];
    it.sim.intercept({
      method: 'PATCH',
      when: ({ subject }) => subject.endsWith('/secrets/ci'),
      before: () => void atRewrite.push(keyNames()),
    });

    await storeNewKeys(it);
    const run = await startRotation(it);
    await until(async () => (await run.query('status')).phase === 'tokens', 240_000);
    seen = true;
    expect(of('ServiceAccount').accepted.publicKeys.length).toBe(1);
    const { since } = (await rotationOf(it))!;
    await until(() => of('ServiceAccount').accepted === undefined);
    expect(Date.now() - since).toBeGreaterThanOrEqual(expirationSeconds * 1000);
    expect(await run.result()).toMatchObject({
      replaced: expect.arrayContaining(['aggregatorCa', 'serviceAccountKey', 'encryptionKey']),
      warnings: expect.arrayContaining([expect.stringContaining('default/ci')]),
    });
    expect([of('AggregatorCA'), of('ServiceAccount')].map(Object.keys)).toEqual(before.map(Object.keys));
    expect(of('AggregatorCA').issuingCA.key).not.toBe(before[0].issuingCA.key);
    expect(of('ServiceAccount').issuer.privateKey).not.toBe(before[1].issuer.privateKey);
    expect([atRewrite[0], keyNames()]).toEqual([
      ['rotated1', 'key2'],
      ['rotated1', 'key2'],
    ]);
  },
);

test.concurrent("it asks for each container's restart once the API server of the one before serves", async () => {
  const machine = { platform: 'container' };
  const it = await cluster({ controlPlanes: 2, nodes: { cp1: { machine }, cp2: { machine } } });
  await storeNewKeys(it, 'talos');
  const run = await startRotation(it, { only: 'talos' });
  it.machine('cp1').setTimes({ apiServer: 3000 });
  for (const name of ['cp1', 'cp2']) {
    await it.statusWhen(({ waitingFor }) => waitingFor?.includes(`restart the container ${name}`));
    expect(it.machine('cp1').etcd.apiServerUp).toBe(true);
    it.machine(name).reboot();
  }
  expect(await run.result()).toMatchObject({ replaced: ['talosCa', 'talosToken'], rebooted: [] });
});

test.concurrent('no stage begins while a node has fallen back out of the one before', async () => {
  const it = await cluster({ workers: 2, spec: { roll: { allowDowntime: true }, timeouts: { reach: '3s' } } });
  const { credentials } = parseTalosconfig(it.configs.talosconfig);
  const target = { address: it.node('w1').address, credentials, timeoutMs: 20_000, lane: 'test' };
  const before = () =>
    createTalos()
      .apply(target, it.texts.get('w1'), { mode: 'no-reboot' })
      .then(() => {});
  it.sim.intercept({ method: 'ApplyConfiguration', machine: it.node('w2').address, times: 1, before });
  expect(await failureOf(rotate(it, 'talos'))).toMatchObject({
    type: 'RotationFailed',
    message: expect.stringMatching(/w1 .* to show the stage before/),
  });
  expect([(await rotationOf(it))!.begun, (await it.get('talosconfig')).talosconfig]).toEqual([
    1,
    it.configs.talosconfig,
  ]);
});
