import { expect, test } from '@jest/globals';
import { publicKeyOf } from '../../../src/adapters/wireguard.js';
import { newPrivateKey } from '../../support/wireguard.js';
import { plannedPeers, wireguardDocument } from '../../../src/domain/mesh/peers.js';
import type { WireguardMesh } from '../../../src/domain/spec/mesh.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { startCaddy } from '../../support/caddy.js';
import { failureOf } from '../../support/harness.js';
import { until } from '../../support/until.js';
import { lab, service } from './shared.js';
import { adopted, booted, editByHand, messages, outcomes, verify } from './support.js';

test.concurrent(
  'a healthy cluster passes, with nothing changed or minted, and an undeclared node is named without talosctl health',
  async () => {
    const it = await booted(
      lab({ controlPlanes: 3, workers: 1, running: true, spec: { cni: { daemonSet: 'kube-system/kube-flannel' } } }),
    );
    const report = await service.run('verifyCluster', it.spec, it.id);

    expect(report.state).toBe('healthy');
    expect(report.checks).toEqual(
      ['nodes', 'config', 'etcd', 'identity', 'kubernetes', 'cni', 'health', 'credentials', 'versions'].map(
        (check) => ({
          check,
          outcome: 'pass',
          findings: [],
        }),
      ),
    );
    expect(report.expiries.map(({ credential }: { credential: string }) => credential)).toEqual([
      'talosconfig',
      'kubeconfig',
      'talos-ca',
      'kubernetes-ca',
      'etcd-ca',
      'aggregator-ca',
    ]);
    expect(
      it.sim.journal.calls.filter(({ changing, method }) => changing || /Kubeconfig|Generate/.test(method)),
    ).toEqual([]);
    expect(it.machine('w1').connections).toBeLessThanOrEqual(1);
    expect(await it.get('state/alerts')).toBeUndefined();

    it.sim.kubernetes().addNode('stranger', it.range.at(200));
    it.sim.journal.clear();
    const failure = await failureOf(service.run('verifyCluster', it.spec));
    expect(failure.type).toBe('ClusterDegraded');
    expect(failure.problems[0]).toMatchObject({
      node: 'stranger',
      message: expect.stringContaining('that the spec does not declare'),
    });
    expect(it.sim.journal.calls.map(({ method }) => method)).not.toContain('HealthCheck');
  },
);

test.concurrent('drift names each node and its changed paths, and never a value', async () => {
  const it = await adopted(lab({ workers: 4, running: true }));
  it.machine('w1').editConfig((config) => editByHand(config, 'hunter2-value'));
  it.machine('w2').editConfig((config) => `# A note.\n${config}`);
  it.machine('w3').editConfig((config) => config.replace(/(kubelet:v1\.\d+)\.\d+/, '$1.99'));
  it.machine('w4').editConfig(editByHand, { staged: true });
  const handle = await service.start('verifyCluster', it.spec);
  const failure = await failureOf(handle.result());

  expect(failure.type).toBe('ClusterDegraded');
  expect(failure.problems.map(({ node, message }) => [node, message])).toEqual([
    ['w1', expect.stringMatching(/differs from its pin at machine\.env\.$/)],
    ['w2', expect.stringContaining('only in comments, order or layout')],
    ['w3', expect.stringMatching(/only in Kubernetes image versions.* machine\.kubelet\.image/)],
    ['w4', expect.stringContaining('has a config that is not its pin staged')],
  ]);
  expect(JSON.stringify([failure, service.log()])).not.toContain('hunter2');
  expect(it.sim.journal.changing).toEqual([]);
});

test.concurrent(
  'a control plane that is back in maintenance mode and a worker that is off are named, and get nothing',
  async () => {
    const it = await adopted(lab({ controlPlanes: 3, workers: 1, running: true }));
    it.machine('cp2').wipe();
    it.machine('w1').powerOff();
    const report = await verify(it);

    expect(report.state).toBe('degraded');
    expect(messages(report, 'nodes')).toMatch(/^cp2 .* is in maintenance mode.*\nw1 .* is unreachable/);
    expect(outcomes(report)).toMatchObject({ nodes: 'fail', config: 'unknown', kubernetes: 'fail' });
    expect([it.sim.journal.changing, it.machine('cp2').stage]).toEqual([[], 'maintenance']);
  },
);

test.concurrent('a cluster that was replaced under the same secrets is noticed by its kube-system UID', async () => {
  const it = await adopted(lab({ running: true }));
  const { kubeSystemUid } = await it.ledger();
  it.machine('cp1').wipeEtcd();
  await until(() => it.machine('cp1').converged);
  expect(messages(await verify(it), 'etcd')).toMatch(/cp1 .* is not a healthy etcd member/);

  await until(() => (it.machine('cp1').bootstrap(), true));
  await until(() => it.machine('cp1').nodeReady && it.machine('cp1').stage === 'running');
  const report = await verify(it);
  expect(outcomes(report)).toEqual({ identity: 'fail' });
  expect(messages(report, 'identity')).toContain(`and the ledger records ${kubeSystemUid}`);
});

test.concurrent("one silent node is a failure, but silence all round is not laid at the nodes' door", async () => {
  const it = await adopted(lab({ workers: 1, running: true }));
  it.machine('w1').setFaults({ silent: true });
  expect(messages(await verify(it), 'nodes')).toMatch(/^w1 .* is unreachable: no answer\.$/);

  it.machine('cp1').setFaults({ silent: true });
  await it.sim.setKubernetesApi('silent');
  const failure = await failureOf(service.run('verifyCluster', { ...it.spec, timeouts: { call: '1s' } }));
  expect(failure.type).toBe('VerifyInconclusive');
  expect(failure.problems[0]?.message).toContain('the service is cut off');
});

test.concurrent('a credential that has expired fails by itself, and no node is blamed for it', async () => {
  const it = await adopted(lab({ running: true }));
  await it.put('talosconfig', { talosconfig: it.configs.talosconfigFor({ lifetimeMs: -1000 }) });
  const failure = await failureOf(service.run('verifyCluster', it.spec));

  expect(failure.problems).toEqual([
    {
      type: 'ClusterDegraded',
      message: expect.stringContaining('The stored talosconfig expired on'),
      next: expect.stringContaining('firstboot renew'),
    },
  ]);
  expect(outcomes(failure.details['report'] as never)).toEqual({
    credentials: 'fail',
    nodes: 'unknown',
    config: 'unknown',
    etcd: 'unknown',
    health: 'unknown',
    versions: 'unknown',
  });
});

test.concurrent(
  'a config that was replaced in the store does not keep a cluster at its pins from passing',
  async () => {
    const it = await adopted(lab({ running: true }));
    await it.put('nodes/cp1', { config: editByHand(it.texts.get('cp1')!) });
    expect(outcomes(await verify(it))).toEqual({});
  },
);

test.concurrent(
  'health without a verdict and a Kubernetes out of reach are unknown, and only a check that Talos fails is a failure',
  async () => {
    const it = await adopted(lab({ running: true }));
    const remove = it.sim.intercept({
      method: 'HealthCheck',
      before: () => ({ code: 'Unavailable', message: 'gone' }),
    });
    expect(outcomes(await verify(it))).toEqual({ health: 'unknown' });

    remove();
    await it.sim.setKubernetesApi('off');
    expect((await verify(it)).state).toBe('inconclusive');

    it.machine('cp1').setFaults({ nodeNotReady: true });
    expect(outcomes(await verify(it, { timeouts: { health: '6s' } }))).toEqual({
      health: 'fail',
      kubernetes: 'unknown',
      identity: 'unknown',
      credentials: 'unknown',
      versions: 'unknown',
    });
  },
);

test.concurrent('a WireGuard peer that was edited by hand is named, and its preshared key is not', async () => {
  const it = await adopted(lab({ workers: 1, running: true }));
  it.spec.mesh = { type: 'wireguard' };
  const keys = it.spec.nodes.map((node, index) => {
    const key = newPrivateKey();
    node.mesh = { address: `10.210.0.${index + 1}`, publicKey: publicKeyOf(key), endpoint: `${node.address}:51820` };
    return key;
  });
  const spec = parseSpec(it.spec);
  for (const [index, node] of spec.nodes.entries()) {
    const link = wireguardDocument(
      spec.mesh as WireguardMesh,
      { address: node.mesh!.address, privateKey: keys[index]! },
      plannedPeers(spec, node),
    );
    const subnets = [`${node.address}/32`];
    const etcd = node.role === 'controlplane' ? { etcd: { advertisedSubnets: subnets } } : {};
    const network = { interfaces: [{ interface: 'eth0', dhcp: true }] };
    const patch = { machine: { network, kubelet: { nodeIP: { validSubnets: subnets } } }, cluster: etcd };
    const config = `${it.config(node.name, { patch })}---\n${link}`;
    await it.pin(node.name, config);
    it.machine(node.name).editConfig(() => config);
  }
  expect((await verify(it)).checks.at(-1)).toEqual({ check: 'mesh', outcome: 'pass', findings: [] });

  const presharedKey = newPrivateKey();
  it.machine('w1').editWireguard((link) => Object.assign(link.peers[0]!, { endpoint: '127.0.0.9:1', presharedKey }));
  const report = await verify(it);
  expect(outcomes(report)).toEqual({ mesh: 'fail' });
  expect(messages(report, 'mesh')).toMatch(/^w1 .* peer cp1 has the endpoint 127\.0\.0\.9:1.* has a preshared key/);
  expect(JSON.stringify(report)).not.toContain(presharedKey);
});

test.concurrent('a KubeSpan peer that is down is named', async () => {
  const configs = { patch: { machine: { network: { kubespan: { enabled: true } } } } };
  const it = await adopted(lab({ workers: 1, running: true, configs, spec: { mesh: { type: 'kubespan' } } }));
  it.machine('w1').setFaults({ kubespanDown: true });
  expect(messages(await verify(it), 'mesh')).toMatch(/^cp1 .* KubeSpan peer w1 is down/);
});

test.concurrent('a Caddy that differs from the plan is a failure, and one that cannot be read is unknown', async () => {
  const [it, caddy] = await Promise.all([adopted(lab({ running: true })), startCaddy()]);
  it.spec.ingress = { ...caddy.ingress, routes: [{ host: 'app.example.com', nodePort: 30_080, tls: 'off' }] };
  try {
    const report = await verify(it);
    expect([outcomes(report), messages(report, 'ingress')]).toEqual([
      { ingress: 'fail' },
      expect.stringContaining('app.example.com'),
    ]);
    await service.run('publishIngress', it.spec);
    expect((await verify(it)).state).toBe('healthy');
  } finally {
    await caddy.stop();
  }
  expect(outcomes(await verify(it))).toEqual({ ingress: 'unknown' });
});
