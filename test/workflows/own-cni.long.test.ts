import { expect, test } from '@jest/globals';
import { digestOf } from '../../src/adapters/digest.js';
import { failureOf, harness } from '../support/harness.js';

const { lab } = harness();

const MANIFEST = `
apiVersion: cni.example.com/v1
kind: Pool
metadata: {name: main}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cilium, namespace: net}
---
apiVersion: v1
kind: Namespace
metadata: {name: net}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.cni.example.com}
spec: {group: cni.example.com, scope: Cluster, names: {kind: Pool, plural: pools}, versions: [{name: v1}]}
`;

const options = {
  running: true,
  configs: { cni: 'none' as const },
  spec: { cni: { daemonSet: 'net/cilium', manifestDigest: digestOf(MANIFEST) } },
};

test.concurrent(
  'the pinned manifest goes in before health, through an outage, and a second run sends nothing',
  async () => {
    const it = await lab(options);
    await it.put('cni', { manifest: MANIFEST });
    const recover = it.sim.intercept({
      method: 'PATCH',
      when: ({ subject }) => subject?.includes('daemonsets') === true,
      before: () => ({ status: 503, message: 'etcd is slow' }),
    });
    const run = await it.start();
    await it.statusWhen(({ waitingFor }) => waitingFor?.includes('DaemonSet net/cilium (HTTP 503)'));
    recover();
    expect(await run.result()).toMatchObject({ healthy: true });
    const methods = it.sim.journal.calls.map(({ method }) => method);
    expect(methods.indexOf('HealthCheck')).toBeGreaterThan(methods.lastIndexOf('PATCH'));
    expect(it.sim.kubernetes().objects.get('Pool', '', 'main')).toBeDefined();

    it.sim.kubernetes().objects.delete('Pool', '', 'main');
    it.sim.journal.clear();
    await it.boot();
    expect(it.sim.journal.changing).toEqual([]);
    expect(await it.get('state/cni')).toMatchObject({
      state: 'applied',
      kubeSystemUid: it.sim.kubernetes().uid,
      version: 2,
    });
  },
);

test.concurrent(
  'a manifest that differs from its pin is never sent, also when it is swapped after preflight',
  async () => {
    const it = await lab(options);
    const swap = () => it.put('cni', { manifest: MANIFEST.replace('main', 'other') });
    await swap();
    expect(await it.bootFailure()).toMatchObject({
      type: 'ConfigDigestMismatch',
      message: expect.stringContaining('The CNI manifest'),
    });

    await it.put('cni', { manifest: MANIFEST });
    it.sim.intercept({ method: 'Kubeconfig', times: 1, before: swap });
    const failure = await failureOf(it.boot());
    expect(failure.type).toBe('ConfigDigestMismatch');
    expect(await it.get('kubeconfig')).toBeDefined();
    expect(it.sim.journal.changing).toEqual([]);
  },
);
