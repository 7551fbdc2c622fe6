import { describe, expect, test } from '@jest/globals';
import { readDeprecatedApis } from '../../src/adapters/kubernetes/deprecated-apis.js';
import { manifestsOf, RUNNING_IMAGE, runningImageOf, staticPodsOf } from '../../src/adapters/talos/running.js';
import { upgradeFlowOf } from '../../src/adapters/talos/upgrades.js';
import { failsWith, startLab, talosctl, type Lab } from './lab.js';
import { expectSameRequest, talos, to, valueOf, withKubernetes } from './port.js';

const SCHEMATIC = 'c'.repeat(64);
const installer = (tag: string, kind = 'metal-installer') => `factory.talos.dev/${kind}/${SCHEMATIC}:${tag}`;
const on = (lab: Lab, n: number) => lab.sim.machine(lab.at(n));
const runningOn = async (lab: Lab, n: number) =>
  runningImageOf(valueOf(await talos.read(to(lab, n), RUNNING_IMAGE)).resources);
const podsOn = async (lab: Lab) =>
  staticPodsOf(valueOf(await talos.read(to(lab, 1), ['staticPods'])).resources.staticPods);

async function rebootedBy(lab: Lab, n: number, act: () => unknown): Promise<void> {
  const { bootId } = on(lab, n);
  await act();
  await lab.sim.until(() => on(lab, n).bootId !== bootId && on(lab, n).nodeReady);
}

describe('the legacy upgrade', () => {
  test('is followed by talosctl to its end, changes how the node behaves, and can be rolled back', async () => {
    const lab = await startLab({ workers: 2, running: true });
    const image = installer('v1.13.9');
    lab.sim.registry.addSchematic(SCHEMATIC, ['iscsi-tools']);
    expect(await talos.installUpgrade(to(lab, 3), image)).toMatchObject({ outcome: 'refused', why: 'unsupported' });
    expect(await talos.rollback(to(lab, 3))).toMatchObject({ outcome: 'refused', why: 'no-fallback' });
    expect(await lab.on(2, `upgrade --image ${image}`)).toMatchObject({ code: 0 });
    expect(await lab.get(2, 'extensions')).toMatchObject([
      { metadata: { name: 'iscsi-tools' } },
      { metadata: { version: SCHEMATIC } },
    ]);
    await rebootedBy(lab, 3, () => talos.upgrade(to(lab, 3), image));
    expect(await runningOn(lab, 3)).toEqual({
      version: 'v1.13.9',
      schematic: SCHEMATIC,
      extensions: [{ name: 'iscsi-tools', version: 'v1.13.9' }],
      platform: 'metal',
      secureBoot: false,
      bootedWithUki: true,
    });
    expect(await talos.installUpgrade(to(lab, 3), image)).toMatchObject({ outcome: 'refused', why: 'not-pulled' });

    await rebootedBy(lab, 2, () => lab.on(2, 'rollback'));
    await rebootedBy(lab, 3, () => talos.rollback(to(lab, 3)));
    expect([2, 3].map((n) => on(lab, n).talos)).toMatchObject(
      Array(2).fill({ running: 'v1.12.6', fallback: 'v1.13.9' }),
    );
    for (const method of ['Upgrade', 'Rollback']) expectSameRequest(lab, method);
  });

  test('is refused for a missing image, two members or a sick one', async () => {
    const lab = await startLab({ controlPlanes: 3, running: true });
    lab.sim.registry.remove(':v1.13.99');
    const missing = installer('v1.13.99');
    expect(await lab.on(1, `image pull --namespace system ${missing}`)).toMatchObject(failsWith('NotFound'));
    expect(await talos.pullImage(to(lab, 1), missing, { namespace: 'system', flow: 'legacy' })).toMatchObject({
      why: 'not-found',
    });
    expectSameRequest(lab, 'ImagePull');
    expect(await talos.upgrade(to(lab, 1), missing)).toMatchObject({ outcome: 'refused', why: 'image' });
    const { memberId } = valueOf(await talos.etcdStatus(to(lab, 3)));
    on(lab, 3).powerOff();
    expect(await talos.upgrade(to(lab, 1), installer('v1.13.9'))).toMatchObject({
      why: 'etcd',
      reason: expect.stringContaining('healthy'),
    });
    await talos.removeMember(to(lab, 1), memberId);
    expect(await talos.upgrade(to(lab, 1), installer('v1.13.9'))).toMatchObject({
      why: 'etcd',
      reason: expect.stringContaining('two'),
    });
    expect(lab.sim.journal.eventsOf('cordoned')).toEqual([]);
  });

  test('overrides a disruption budget, and lifts only its own cordon', async () => {
    const lab = await startLab({ workers: 2, running: true });
    const kubernetes = lab.sim.kubernetes();
    kubernetes.addPod({ name: 'db', node: 'w2', labels: { app: 'db' } });
    kubernetes.setDisruptionBudget('db', { app: 'db' }, 0);
    kubernetes.node('w3').unschedulable = true;
    await Promise.all([2, 3].map((n) => rebootedBy(lab, n, () => talos.upgrade(to(lab, n), installer('v1.12.9')))));
    expect(lab.sim.journal.eventsOf('budget-overridden')).toMatchObject([{ detail: 'default/db' }]);
    expect(['w2', 'w3'].map((name) => kubernetes.node(name).unschedulable)).toEqual([false, true]);
  });

  test.each(['install-fails', 'reverts'] as const)(
    'is accepted, and ends on the old version when it %s',
    async (upgrade) => {
      const lab = await startLab({ running: true, machine: { faults: { upgrade } } });
      await rebootedBy(lab, 1, async () =>
        expect(await talos.upgrade(to(lab, 1), installer('v1.13.9'))).toEqual({ outcome: 'accepted' }),
      );
      expect(await runningOn(lab, 1)).toMatchObject({ version: 'v1.12.6' });
    },
  );

  test('to an image without SecureBoot leaves a machine that has it down, until the other slot is chosen', async () => {
    const lab = await startLab({ running: true, machine: { secureBoot: true } });
    await talos.upgrade(to(lab, 1), installer('v1.13.9'));
    await lab.sim.until(() => on(lab, 1).stage === 'off');
    await rebootedBy(lab, 1, () => on(lab, 1).bootFallback());
    await rebootedBy(lab, 1, () => talos.upgrade(to(lab, 1), installer('v1.13.9', 'aws-installer-secureboot')));
    expect(await runningOn(lab, 1)).toMatchObject({ version: 'v1.13.9', secureBoot: true, platform: 'aws' });
  });
});

describe('the lifecycle service', () => {
  async function install(lab: Lab, tag: string) {
    expect(await talos.pullImage(to(lab, 1), installer(tag), { namespace: 'system', flow: 'lifecycle' })).toEqual({
      outcome: 'accepted',
      name: installer(tag),
    });
    return talos.installUpgrade(to(lab, 1), installer(tag));
  }

  test('is the flow from Talos 1.13', () => {
    expect(['v1.12.11', 'v1.13.0', 'v1.14.0-rc.1'].map(upgradeFlowOf)).toEqual(['legacy', 'lifecycle', 'lifecycle']);
  });

  test('installs with no sign of it until a reboot, and a second install loses the fallback', async () => {
    const lab = await startLab({ version: '1.13', running: true });
    expect(await install(lab, 'v1.13.10')).toEqual({ outcome: 'accepted' });
    expect(await runningOn(lab, 1)).toMatchObject({ version: 'v1.13.9' });
    expect(on(lab, 1).talos).toEqual({ running: 'v1.13.9', next: 'v1.13.10', fallback: 'v1.13.9' });
    await install(lab, 'v1.13.10');
    await rebootedBy(lab, 1, () => on(lab, 1).reboot());
    expect(on(lab, 1).talos).toEqual({ running: 'v1.13.10', next: 'v1.13.10', fallback: 'v1.13.10' });
  });

  test('goes on when its caller has gone, and is busy meanwhile', async () => {
    const lab = await startLab({ version: '1.13', running: true, machine: { faults: { installHeld: true } } });
    await talos.pullImage(to(lab, 1), installer('v1.14.0'), { namespace: 'system', flow: 'lifecycle' });
    const controller = new AbortController();
    const first = talos.installUpgrade({ ...to(lab, 1), signal: controller.signal }, installer('v1.14.0'));
    await lab.sim.until(() => lab.sim.journal.calls.some(({ method }) => method === 'lifecycle.Upgrade'));
    controller.abort(new Error('cancelled'));
    await expect(first).rejects.toThrow('cancelled');
    expect(await talos.installUpgrade(to(lab, 1), installer('v1.14.0'))).toMatchObject({ why: 'busy' });
    on(lab, 1).setFaults({ installHeld: false });
    await lab.sim.until(() => on(lab, 1).talos.next === 'v1.14.0');
  });

  test("gives the installer's reason, and etcd does not start after a downgrade across its minor version", async () => {
    const lab = await startLab({ version: '1.14', running: true });
    expect(await install(lab, 'v1.12.6')).toMatchObject({ outcome: 'failed', why: 'version' });
    await install(lab, 'v1.13.9');
    on(lab, 1).reboot();
    await lab.sim.until(() => on(lab, 1).converged);
    expect(valueOf(await talos.services(to(lab, 1)))).toContainEqual(
      expect.objectContaining({ id: 'etcd', cause: 'restarting' }),
    );
  });

  test("is what talosctl takes from 1.13 on, and the legacy call what 1.12 takes, with firstboot's requests", async () => {
    const lab = await startLab({ version: '1.13', workers: 1, running: true });
    const flow = upgradeFlowOf(/v\d+\.\d+\.\d+/.exec((await talosctl(['version', '--client'])).stdout)?.[0] ?? '');
    const image = installer('v1.13.10');
    expect(await lab.on(2, `upgrade --image ${image}${flow === 'lifecycle' ? ' --drain=false' : ''}`)).toMatchObject({
      code: 0,
    });
    expect(on(lab, 2).talos.running).toBe('v1.13.10');
    await (flow === 'lifecycle' ? install(lab, 'v1.13.10') : talos.upgrade(to(lab, 1), image));
    for (const method of flow === 'lifecycle' ? ['image.Pull', 'lifecycle.Upgrade'] : ['Upgrade'])
      expectSameRequest(lab, method);
  });
});

describe('a change of Kubernetes', () => {
  const change = (lab: Lab, patch: object) => on(lab, 1).editConfig(() => lab.config(1, { patch }));

  test('reaches a static pod late, while the old one is ready, and the kubelet shows on its Node', async () => {
    const lab = await startLab({ running: true });
    const before = await podsOn(lab);
    expect(before?.map(({ component, ready }) => [component, ready])).toEqual(
      ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((name) => [name, true]),
    );
    on(lab, 1).setTimes({ staticPodLag: 600_000 });
    change(lab, { cluster: { scheduler: { image: 'registry.k8s.io/kube-scheduler:v1.35.8' } } });
    expect(await podsOn(lab)).toEqual(before);

    on(lab, 1).setTimes({ staticPodLag: 0 });
    const image = 'registry.k8s.io/kube-apiserver:v1.35.9';
    change(lab, {
      cluster: { apiServer: { image } },
      machine: { kubelet: { image: 'ghcr.io/siderolabs/kubelet:v1.35.7' } },
    });
    await lab.sim.until(() => lab.sim.journal.eventsOf('static-pod-ready').length === 2);
    await lab.sim.until(() => lab.sim.kubernetes().node('cp1').kubeletVersion === 'v1.35.7');
    expect((await podsOn(lab))?.[0]).toMatchObject({ image, ready: true });
    expect(await lab.get(1, 'staticpodstatus kube-system/kube-apiserver-cp1')).toMatchObject([
      { containerStatuses: [{ image }] },
    ]);
    await withKubernetes(lab, async (api) => {
      expect(valueOf(await api.request('/version'))).toMatchObject({ gitVersion: 'v1.35.9' });
      expect(valueOf(await api.request('/api/v1/namespaces/kube-system/pods/kube-apiserver-cp1'))).toMatchObject({
        metadata: { annotations: { 'talos.dev/config-version': '2' } },
        spec: { containers: [{ image }] },
      });
    });
  });

  test('that is harmful is taken, and then fails until it is reverted', async () => {
    const lab = await startLab({ running: true });
    lab.sim.registry.remove(':v1.35.99');
    const scheduler = { image: 'registry.k8s.io/kube-scheduler:v1.35.99' };
    change(lab, { cluster: { apiServer: { extraArgs: { 'insecure-port': '0' } }, scheduler } });
    await lab.sim.until(() => lab.sim.journal.eventsOf('static-pod-failed').length === 2);
    expect((await podsOn(lab))?.map(({ waiting }) => waiting)).toEqual([
      'CrashLoopBackOff',
      undefined,
      'ImagePullBackOff',
    ]);
    await withKubernetes(lab, async (api) =>
      expect(await api.request('/readyz')).toMatchObject({ reason: 'connection refused' }),
    );
    change(lab, {});
    await lab.sim.until(() => lab.sim.journal.eventsOf('static-pod-ready').length === 2);

    change(lab, { machine: { kubelet: { image: 'ghcr.io/siderolabs/kubelet:v1.35.99' } } });
    await lab.sim.until(() => !on(lab, 1).nodeReady);
    expect(valueOf(await talos.services(to(lab, 1)))).toContainEqual(
      expect.objectContaining({ id: 'kubelet', cause: 'image-pull' }),
    );
  });

  test("changes Talos's manifests but not the objects, and the API server tells of deprecated APIs", async () => {
    const lab = await startLab({ running: true });
    const image = 'registry.k8s.io/kube-proxy:v1.35.9';
    change(lab, { cluster: { proxy: { image } } });
    const manifests = manifestsOf(valueOf(await talos.read(to(lab, 1), ['manifests'])).resources.manifests);
    expect(JSON.stringify(manifests?.find(({ id }) => id === '10-kube-proxy'))).toContain(image);
    expect(await lab.get(1, 'manifests')).toEqual(manifests?.map(({ objects }) => objects));
    const live = JSON.stringify(lab.sim.kubernetes().objects.get('DaemonSet', 'kube-system', 'kube-proxy')?.body);
    expect([live.includes('registry.k8s.io/kube-proxy:'), live.includes(image)]).toEqual([true, false]);

    const old = {
      group: 'flowcontrol.apiserver.k8s.io',
      version: 'v1beta3',
      resource: 'flowschemas',
      removedRelease: '1.32',
    };
    await withKubernetes(lab, async (api) => {
      expect(valueOf(await readDeprecatedApis(api))).toEqual([]);
      lab.sim.kubernetes().deprecatedApis.push(old);
      expect(valueOf(await readDeprecatedApis(api))).toEqual([old]);
    });
  });
});
