import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { fromBase64, issue, toBase64, YEAR_MS } from '../../../src/simulator/pki.js';
import { harness } from '../../support/harness.js';
import type { Lab } from '../../support/lab.js';
import { talosctlsFor } from '../../support/processes.js';
import { until } from '../../support/until.js';

const { lab, service } = harness();

const healthCalls = (it: Lab) => it.sim.journal.calls.filter(({ method }) => method === 'HealthCheck');
const CILIUM = { daemonSet: 'kube-system/cilium' };

test.concurrent(
  'with no CNI the run ends in CniTimeout although talosctl health passes, and the same start succeeds once there is one',
  async () => {
    const it = await lab({ version: '1.13', workers: 1, configs: { cni: 'none' }, spec: { timeouts: { cni: '4s' } } });
    expect((await it.bootFailure()).problems).toMatchObject([
      { type: 'CniTimeout', message: expect.stringContaining('cp1, w1 to be Ready') },
    ]);
    expect(healthCalls(it)).toEqual([]);
    const stored = await it.get('kubeconfig');
    expect(stored).toBeDefined();

    const talosconfig = join(service.home, `${it.name}.talosconfig`);
    await writeFile(talosconfig, it.configs.talosconfig);
    const [cp, worker] = it.spec.nodes.map(({ address }) => address);
    const health = await execa('talosctl', [
      'health',
      '--talosconfig',
      talosconfig,
      '-e',
      cp!,
      '-n',
      cp!,
      '--control-plane-nodes',
      cp!,
      '--worker-nodes',
      worker!,
    ]);
    expect(health.exitCode).toBe(0);

    it.sim.kubernetes().installCni('kube-system/cilium');
    expect(await it.boot()).toMatchObject({ bootstrap: 'already', healthy: true });
    expect(await it.get('kubeconfig')).toEqual(stored);
  },
);

const daemonSet = { apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: 'cilium', namespace: 'kube-system' } };

test.concurrent.each([
  ['the default', { configs: {}, cni: { daemonSet: 'kube-system/kube-flannel' } }],
  [
    'an inline manifest',
    {
      configs: {
        cni: 'none',
        patch: { cluster: { inlineManifests: [{ name: 'cni', contents: JSON.stringify(daemonSet) }] } },
      },
      cni: CILIUM,
    },
  ],
  ['someone else', { configs: { cni: 'none' }, cni: CILIUM }],
])(
  'health starts only after a CNI that comes late from %s, and the wait names the nodes',
  async (source, { configs, cni }) => {
    const it = await lab({
      workers: 1,
      configs,
      spec: { cni },
      times: { cni: 2000 },
      nodes: { w1: { machine: { faults: { nodeNotReady: true } } } },
    });
    const result = it.boot();
    const status = await it.statusWhen(({ waitingFor }) => waitingFor?.includes('w1 to be Ready'));
    expect(status.phase).toBe('cni');
    expect(status.nodes[1]!.waitingFor).toMatch(/Kubernetes/);
    if (source === 'someone else') it.sim.kubernetes().installCni(cni.daemonSet);
    await it.sim.until(() => it.machine('cp1').nodeReady, 120_000);
    expect(healthCalls(it)).toEqual([]);
    it.machine('w1').setFaults({ nodeNotReady: false });
    expect(await result).toMatchObject({ healthy: true });
    expect(healthCalls(it)).toHaveLength(1);
  },
);

test.concurrent('Ready nodes do not pass the gate while the named DaemonSet is missing', async () => {
  const it = await lab({ running: true, spec: { cni: CILIUM, timeouts: { cni: '2s' } } });
  expect(await it.bootFailure()).toMatchObject({
    type: 'CniTimeout',
    message: expect.stringContaining('kube-system/cilium to roll out (it does not exist)'),
  });
});

test.concurrent('a cluster with kube-proxy and CoreDNS disabled passes', async () => {
  const it = await lab({ configs: { patch: { cluster: { proxy: { disabled: true }, coreDNS: { disabled: true } } } } });
  expect(await it.boot()).toMatchObject({ healthy: true });
});

test.concurrent(
  'a check that Talos reports as failing is ClusterUnhealthy, naming the check and the node',
  async () => {
    const it = await lab({ workers: 1, running: true, spec: { timeouts: { health: '15s' } } });
    it.sim.intercept({ method: 'HealthCheck', before: () => it.machine('w1').setFaults({ nodeNotReady: true }) });
    expect((await it.bootFailure()).problems).toMatchObject([
      { type: 'ClusterUnhealthy', node: 'w1', message: expect.stringContaining('all k8s nodes to report ready') },
    ]);
  },
);

/** Sends SIGTERM to the talosctl that is making each such call, which then exits 0. */
function signalEach(it: Lab, method: string, command: string): void {
  it.sim.intercept({
    method,
    async before() {
      const { pid } = await until(() =>
        talosctlsFor(it.node('cp1').address).find((process) => process.command.includes(` ${command} `)),
      );
      process.kill(pid, 'SIGTERM');
      return 'hang';
    },
  });
}

test.concurrent('a talosctl health that is signalled and exits 0 gives no verdict', async () => {
  const it = await lab({ running: true, spec: { timeouts: { health: '1s' } } });
  signalEach(it, 'HealthCheck', 'health');
  expect(await it.bootFailure()).toMatchObject({
    type: 'HealthInconclusive',
    message: expect.stringContaining('interrupted'),
  });
});

test.concurrent(
  'a stored kubeconfig keeps its key when the context is renamed, and is replaced once it has expired',
  async () => {
    const it = await lab({ running: true });
    const first = await it.boot();
    const renamed = await it.boot({ kubeconfig: { context: 'no' } });
    expect(renamed.kubeconfig).toEqual({ ...first.kubeconfig, context: 'no' });

    const stored = parse((await it.get('kubeconfig')).kubeconfig);
    const { k8s } = parse(it.configs.secrets).certs;
    const ca = { crt: fromBase64(k8s.crt), key: fromBase64(k8s.key) };
    const { crt, key } = issue(ca, {
      usage: 'client',
      organizations: ['system:masters'],
      notBefore: Date.now() - 2 * YEAR_MS,
    });
    stored.users[0].user = { 'client-certificate-data': toBase64(crt), 'client-key-data': toBase64(key) };
    await it.put('kubeconfig', { kubeconfig: stringify(stored) });
    const { kubeconfig } = await it.boot();
    expect(kubeconfig.clientFingerprint).not.toBe(first.kubeconfig.clientFingerprint);
    expect(Date.parse(kubeconfig.notAfter)).toBeGreaterThan(Date.now());
  },
);
