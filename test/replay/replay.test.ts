// One cluster's life through every workflow, whose histories then have to replay: the workflows are deterministic.
import { fileURLToPath } from 'node:url';
import { afterAll, expect, test } from '@jest/globals';
import type { WorkflowHandle } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { digestOf } from '../../src/adapters/digest.js';
import { storeNewKeys } from '../rotation/support.js';
import { startCaddy, type TestCaddy } from '../support/caddy.js';
import { harness } from '../support/harness.js';
import { startApply } from '../workflows/apply/support.js';
import { naming, plainInstaller } from '../workflows/upgrade/support.js';
import { CNI_MANIFEST } from './manifest.js';
import * as workflows from '../../src/workflows/index.js';

const BUNDLE = fileURLToPath(new URL('../../dist/workflow-bundle.js', import.meta.url));
const { lab, service } = harness();
const histories = new Map<string, string>();
const startOf = (text: string) => JSON.parse(text).events[0].workflowExecutionStartedEventAttributes;
let caddy: TestCaddy;
afterAll(() => caddy?.stop());

Runtime.install({
  logger: new DefaultLogger('ERROR', () => {}),
  telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
});

/** Keeps the history of a run and of its children. */
async function keep(starting: WorkflowHandle | Promise<WorkflowHandle>, expected?: string): Promise<void> {
  const handle = await starting;
  const ending = await handle.result().then(
    () => undefined,
    (error) => error.cause?.message,
  );
  const { status, type } = await handle.describe();
  if (expected && status.name !== expected) throw new Error(`${type} ended as ${status.name}: ${ending}`);
  const history = await handle.fetchHistory();
  histories.set(`${type} ${histories.size}`, historyToJSON(history));
  for (const event of history.events!) {
    const { workflowId, runId } = event.childWorkflowExecutionStartedEventAttributes?.workflowExecution ?? {};
    if (workflowId) await keep(service.client.workflow.getHandle(workflowId, runId!));
  }
}

/** The error of each history that does not replay against the built workflows. */
async function replayErrors(all: [name: string, text: string][]): Promise<Record<string, string>> {
  const inputs = all.map(([, text]) => ({ workflowId: startOf(text).workflowId, history: JSON.parse(text) }));
  const errors: Record<string, string> = {};
  let index = 0;
  for await (const { error } of Worker.runReplayHistories({ workflowBundle: { codePath: BUNDLE } }, inputs)) {
    if (error) errors[all[index]![0]] = `${error.name}: ${error.message}`;
    index += 1;
  }
  expect(index).toBe(all.length);
  return errors;
}

test('one cluster is built, changed, upgraded, restored, shrunk, retired and destroyed', async () => {
  caddy = await startCaddy();
  const it = await lab({ workers: 1 });
  const { spec, sim } = it;
  const run = (type: string, input: unknown = spec, id?: string) => keep(service.start(type, input, id), 'COMPLETED');
  await it.put('cni', { manifest: CNI_MANIFEST });
  spec.cni = { manifestDigest: digestOf(CNI_MANIFEST) };
  await run('planCluster');

  for (const { name } of spec.nodes) it.machine(name).setFaults({ installHeld: true });
  const cancelled = await it.start();
  await it.statusWhen(({ nodes }) => nodes.every(({ phase }) => phase === 'installing'));
  await cancelled.cancel();
  await keep(cancelled, 'CANCELLED');

  for (const { name } of spec.nodes) it.machine(name).setFaults({ installHeld: false });
  await sim.until(() => it.machine('cp1').converged && it.machine('w1').converged, 120_000);
  await it.addNode('w2', { machine: { faults: { install: 'fails' } } });
  await keep(it.start(), 'FAILED');
  it.machine('w2').setFaults({ install: undefined });
  await run('firstBoot');
  await run('verifyCluster');
  await run('renewCredentials');
  await run('publishIngress', {
    ...spec,
    ingress: { ...caddy.ingress, routes: [{ host: 'app.example', nodePort: 30_080, tls: 'off' }] },
  });

  await it.pin('w1', it.config('w1', { patch: { machine: { env: { A: 'b' } } } }));
  await run('diffCluster');
  await run('rollConfig', spec, it.id);
  await run('rebootCluster', { spec, nodes: ['w1'] }, it.id);
  await run('holdNode', { spec, node: 'w1' }, it.id);
  await run('releaseNode', { spec, node: 'w1' }, it.id);
  await run('shutdownCluster', { spec, confirm: it.name }, it.id);
  for (const machine of sim.machines) machine.powerOn();
  await run('startCluster', spec, it.id);

  for (const { name } of spec.nodes) {
    const installer = plainInstaller(name === 'w2' ? 'v1.13.9' : 'v1.12.6');
    await it.pin(name, it.config(name, { patch: naming(name, { installer, kubernetes: 'v1.35.3' }) }));
  }
  const upgrading = await startApply(it);
  await it.statusWhen(({ phase }) => phase === 'approval');
  await upgrading.signal('pause');
  await upgrading.executeUpdate('approve');
  await it.statusWhen(({ phase }) => phase === 'paused');
  await upgrading.signal('continue');
  await keep(upgrading, 'COMPLETED');

  spec.roll = { ...spec.roll, allowDowntime: true };
  await storeNewKeys(it, 'talos');
  await run('rotateSecrets', { spec, confirm: it.name, only: 'talos' }, it.id);

  await run('backupCluster');
  await run('listBackups');
  const restore = { spec, snapshot: 'latest', replaceRunning: true };
  await run('planRestore', restore);
  await run('restoreCluster', restore, it.id);
  await run('replaceNode', { spec, node: 'w2' }, it.id);
  const smaller = { ...spec, nodes: spec.nodes.filter(({ name }) => name !== 'w2') };
  await run('planRemoval', { command: 'remove', spec: smaller, node: 'w2' });
  await run('removeNode', { spec: smaller, node: 'w2' }, it.id);
  it.machine('cp1').wipe();
  await run('retireBootstrap', { spec, expectedGeneration: 1, reason: 'The disks were replaced.' }, it.id);
  await run('destroyCluster', { spec, confirm: it.name }, it.id);
  expect(sim.machines.map(({ stage }) => stage)).toEqual(['maintenance', 'maintenance', 'maintenance']);
}, 600_000);

test('each of its histories replays, and they are of every workflow but the groups of a large cluster', async () => {
  const types = new Set([...histories.values()].map((text) => startOf(text).workflowType.name));
  expect(
    Object.keys(workflows)
      .filter((type) => !types.has(type))
      .toSorted(),
  ).toEqual(['changeGroup', 'provisionGroup']);
  expect(await replayErrors([...histories])).toEqual({});
});

test('the replay notices a history in which another step was taken', async () => {
  const text = [...histories.values()].find((it) => it.includes('"checkHealth"') && it.includes('"provisionNode"'))!;
  const changed: [string, string][] = [
    ['activity', text.replace('"checkHealth"', '"awaitCni"')],
    ['child', text.replaceAll('"provisionNode"', '"provisionGroup"')],
  ];
  const violation = expect.stringContaining('DeterminismViolationError');
  expect(await replayErrors(changed)).toEqual({ activity: violation, child: violation });
});
