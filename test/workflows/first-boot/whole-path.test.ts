import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { failureOf, harness } from '../../support/harness.js';
import { nodesListedBy } from '../../support/kubectl.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { temporalCli } from '../../support/temporal-cli.js';
import { until } from '../../support/until.js';
import { CLI } from '../../support/worker.js';

const { lab, service, ownService } = harness();

test.concurrent(
  'one start from the Temporal CLI turns five machines into a healthy cluster, and a second changes nothing',
  async () => {
    const it = await lab({
      controlPlanes: 3,
      workers: 2,
      spec: { kubeconfig: { context: 'ops@lab' }, cni: { daemonSet: 'kube-system/kube-flannel' } },
    });
    const file = join(service.home, `${it.name}.json`);
    await writeFile(file, JSON.stringify(it.spec));
    const start = [
      'workflow',
      'start',
      '--task-queue',
      service.taskQueue,
      '--type',
      'firstBoot',
      '--workflow-id',
      it.id,
      '--fail-existing',
      '--input-file',
      file,
    ];
    await promisify(execFile)(process.execPath, [CLI, 'prepare', file], { env: { ...process.env, ...service.env } });
    expect(await temporalCli(service, start)).toMatchObject({ exitCode: 0 });
    const result = await service.client.workflow.getHandle(it.id).result();

    expect(result).toEqual({
      cluster: it.name,
      nodes: it.spec.nodes.map(({ name, address }) => ({ name, address, action: 'applied' })),
      bootstrap: 'performed',
      kubeconfig: {
        key: 'kubeconfig',
        context: 'ops@lab',
        endpoint: it.configs.endpoint,
        caFingerprint: expect.stringMatching(/^[0-9a-f]{64}$/),
        clientFingerprint: expect.stringMatching(/^[0-9a-f]{64}$/),
        notAfter: expect.stringMatching(/^\d{4}-/),
      },
      healthy: true,
    });
    const { journal } = it.sim;
    const received = journal.applies.map(({ machine, digest, insecure }) => `${machine} ${digest} ${insecure}`);
    expect(received.toSorted()).toEqual(
      it.spec.nodes.map((node) => `${node.address} ${node.configDigest} true`).toSorted(),
    );
    expect(journal.bootstraps.map(({ machine, accepted }) => [machine, accepted])).toEqual([
      [it.node('cp1').address, true],
    ]);
    expect(it.sim.clustersFormed).toBe(1);
    const stored = await it.get('kubeconfig');
    expect(parse(stored.kubeconfig)['current-context']).toBe('ops@lab');
    expect(await nodesListedBy(stored.kubeconfig)).toEqual(['cp1', 'cp2', 'cp3', 'w1', 'w2']);
    const ledger = await it.ledger();
    expect(ledger).toMatchObject({
      state: 'confirmed',
      generation: 1,
      kubeSystemUid: it.sim.kubernetes().uid,
      attempts: [{ outcome: 'accepted' }],
    });

    const { events } = await service.client.workflow.getHandle(it.id).fetchHistory();
    const steps = events!.filter(
      (event) =>
        event.activityTaskScheduledEventAttributes ?? event.startChildWorkflowExecutionInitiatedEventAttributes,
    );
    expect(steps.length).toBeGreaterThan(10);
    expect(steps.filter((event) => !event.userMetadata?.summary?.data?.length)).toEqual([]);
    for (const { activityTaskScheduledEventAttributes: scheduled } of steps.filter(
      (event) => event.activityTaskScheduledEventAttributes,
    )) {
      expect(Number(scheduled!.startToCloseTimeout!.seconds)).toBeGreaterThan(0);
      expect(Number(scheduled!.heartbeatTimeout!.seconds)).toBeGreaterThan(0);
      expect(scheduled!.retryPolicy!.maximumAttempts).toBeGreaterThan(0);
    }
    const listed = () => service.client.workflow.count(`TalosCluster = '${it.name}' AND FirstbootPhase = 'done'`);
    expect(await until(async () => (await listed()).count)).toBe(1);

    journal.clear();
    for (const workflowId of [it.id, `any-other-id-${it.name}`]) {
      const again = await service.run('firstBoot', it.spec, workflowId);
      expect(again).toEqual({
        ...result,
        bootstrap: 'already',
        nodes: result.nodes.map((node) => ({ ...node, action: 'unchanged' })),
      });
    }
    expect(journal.changing).toEqual([]);
    expect(await it.get('kubeconfig')).toEqual(stored);
    expect(await it.ledger()).toEqual(ledger);
  },
);

test.concurrent(
  'a single node becomes a cluster, with an empty prefix and the older field name for the talosconfig',
  async () => {
    const own = await ownService();
    const it = await lab({ spec: { store: { prefix: '' } } }, own);
    await it.put('talosconfig', { config: it.configs.talosconfig });
    expect(await it.boot()).toMatchObject({
      bootstrap: 'performed',
      kubeconfig: { context: `admin@${it.name}` },
      healthy: true,
    });
    expect([it.sim.journal.applies.length, it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([1, 1, 1]);
    expect(await nodesListedBy((await it.get('kubeconfig')).kubeconfig)).toEqual(['cp1']);

    expect(await own.worker.signal('SIGTERM')).toBe(0);
    const lines = own
      .log()
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines).toContainEqual(
      expect.objectContaining({ level: 'info', msg: 'Phase', cluster: it.name, phase: 'bootstrap' }),
    );
  },
);

test.concurrent('workers that share one config all get it', async () => {
  const it = await lab({ workers: 2 });
  await it.pin('w1', it.configs.config({ role: 'worker' }));
  Object.assign(it.node('w2'), { configKey: 'nodes/w1', configDigest: it.node('w1').configDigest });
  expect(await it.boot()).toMatchObject({ healthy: true });
  expect(it.machine('w2').config).toBe(it.texts.get('w1'));
});

test.concurrent(
  'a start under another id is ClusterBusy while the lock is held, and cancelling stops every child',
  async () => {
    const it = await lab({ workers: 1, nodes: { cp1: { machine: { faults: { installHeld: true } } } } });
    const first = await it.start();
    const status = await it.statusWhen(
      ({ nodes }) => nodes.every(({ waitingFor }) => waitingFor?.includes('connection refused')) && nodes.length > 0,
    );
    expect(status).toMatchObject({
      cluster: it.name,
      phase: 'nodes',
      nodes: [{ name: 'cp1', phase: 'installing' }, { name: 'w1' }],
    });
    const { stdout } = await temporalCli(service, ['workflow', 'metadata', '--workflow-id', it.id]);
    expect(stdout).toMatch(/\*\*cp1\*\* \(127[\d.]+\): installing, waiting for its Talos API/);

    for (const [type, input] of [
      ['firstBoot', it.spec],
      ['retireBootstrap', { spec: it.spec, expectedGeneration: 0, reason: 'test' }],
    ] as const) {
      expect(await failureOf(service.run(type, input))).toMatchObject({ type: 'ClusterBusy' });
    }

    await first.cancel();
    await expect(first.result()).rejects.toMatchObject({ cause: { name: 'CancelledFailure' } });
    for (const { name } of it.spec.nodes) {
      expect((await service.client.workflow.getHandle(it.childId(name)).describe()).status.name).toBe('CANCELLED');
    }
    expect(await first.query('status')).toMatchObject({ phase: 'cancelled' });

    it.machine('cp1').setFaults({ installHeld: false });
    expect(await it.boot()).toMatchObject({ bootstrap: 'performed' });
    expect(it.sim.journal.applies).toHaveLength(2);
  },
);

describe('a bad spec', () => {
  const node = { name: 'cp1', role: 'controlplane', address: '127.0.0.2', configDigest: 'a'.repeat(64) };
  test.concurrent.each([
    [
      'a host that is declared twice',
      {
        cluster: 'x',
        nodes: [node],
        ingress: {
          caddyAdmin: 'http://127.0.0.1:1',
          routes: ['a.example.com', 'A.example.com'].map((host) => ({ host, nodePort: 30_080 })),
        },
      },
      'ingress.routes[1].host',
    ],
    ['nothing', undefined, 'The input must be a JSON object'],
    ['a misspelt field', { cluster: 'x', nodes: [node], timeout: {} }, 'timeout is not a known field'],
    [
      'a short digest',
      { cluster: 'x', nodes: [{ ...node, configDigest: 'abc' }] },
      'nodes[0].configDigest must be 64 hex digits',
    ],
    [
      'a URL as an address',
      { cluster: 'x', nodes: [{ ...node, address: 'https://127.0.0.2:6443' }] },
      'write "127.0.0.2"',
    ],
    [
      'a duplicate address',
      { cluster: 'x', nodes: [node, { ...node, name: 'cp2' }] },
      "nodes[1].address 127.0.0.2 is also an address of cp1: write each machine's own address",
    ],
  ])('%s fails the run as InvalidSpec, naming the field', async (_, spec, text) => {
    await until(() => service.worker && service.client);
    const failure = await failureOf(service.run('firstBoot', spec));
    expect(failure).toMatchObject({
      type: 'InvalidSpec',
      problems: [{ type: 'InvalidSpec', message: expect.stringContaining(text), next: expect.any(String) }],
    });
  });
});

test('the example spec parses', async () => {
  const spec = parseSpec(JSON.parse(await readFile('examples/spec.json', 'utf8')));
  expect(spec).toMatchObject({ bootstrapNode: 'cp1', store: { mount: 'secret', prefix: 'talos/lab' } });
  expect(spec.nodes.map(({ configKey }) => configKey)).toEqual([
    'nodes/cp1',
    'nodes/cp2',
    'nodes/cp3',
    'nodes/worker',
    'nodes/worker',
  ]);
});
