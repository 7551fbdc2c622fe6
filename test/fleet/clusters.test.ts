import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, jest, test } from '@jest/globals';
import { Connection } from '@temporalio/client';
import { Worker } from '@temporalio/worker';
import { openStore } from '../../src/adapters/store/open.js';
import { listClusters } from '../../src/fleet/list.js';
import { clis } from '../support/cli.js';
import { harness } from '../support/harness.js';
import { sharedTemporal } from '../support/temporal.js';
import { until } from '../support/until.js';
import { startVault } from '../support/vault.js';
import { adopted, verify } from '../workflows/verify/support.js';
import { putCluster } from './records.js';

jest.setTimeout(300_000);
const newCli = clis();
const INT = 3;

/** A namespace in which firstboot cannot have its attributes, since one of the names is taken. */
async function closedNamespace(): Promise<string> {
  const namespace = `closed-${randomUUID()}`;
  const connection = await Connection.connect({ address: sharedTemporal().address });
  await connection.workflowService.registerNamespace({
    namespace,
    workflowExecutionRetentionPeriod: { seconds: 86_400 as never },
  });
  const searchAttributes = { TalosCluster: INT };
  await until(() => connection.operatorService.addSearchAttributes({ namespace, searchAttributes }));
  await connection.close();
  return namespace;
}

const { lab, service } = harness(async () => ({ env: { TEMPORAL_NAMESPACE: await closedNamespace() } }));

test('verify leaves its result for `clusters`, which dials no machine', async () => {
  const it = await adopted(lab({ workers: 1, running: true, spec: { store: { prefix: `teams/${randomUUID()}` } } }));
  const cli = newCli({ FIRSTBOOT_HOME: service.home });
  const listed = async () =>
    (await listClusters({ env: service.env })).clusters.find(({ cluster }) => cluster === it.name);

  await verify(it);
  it.sim.journal.clear();
  expect(await listed()).toMatchObject({
    state: 'healthy',
    versions: { talos: ['v1.12.6'], kubernetes: [expect.stringMatching(/^v1\.\d+\.\d+$/)] },
    nextExpiry: { credential: 'kubeconfig' },
  });
  expect(it.sim.journal.calls).toEqual([]);

  it.machine('w1').powerOff();
  await verify(it, { timeouts: { call: '2s' } });
  const { code, stdout } = await cli.run(['clusters']);
  expect(code).toBe(0);
  expect(stdout).toMatch(new RegExp(`^${it.name} \\(secret/teams/.*degraded .* ago .*kubeconfig in 9\\dd`, 'm'));
  expect(stdout).toContain(`${it.name}: w1 (`);
});

test("a waiting run is found by cluster and phase without firstboot's attributes, shows in the list, and replays", async () => {
  const it = await lab();
  const found = async (filter: string): Promise<number> =>
    (await service.client.workflow.count(`TemporalChangeVersion = 'cluster:${it.name}' AND ${filter}`)).count;
  const inPhase = (phase: string): Promise<number> =>
    found(`TemporalChangeVersion = 'phase:${phase}' AND TemporalChangeVersion != 'past:${phase}'`);
  const openRun = async () =>
    (await listClusters({ env: service.env })).clusters.find(({ cluster }) => cluster === it.name)?.openRun;

  const run = await it.service.start('applyCluster', it.spec, it.id);
  await until(() => inPhase('approval'));
  expect(await inPhase('preflight')).toBe(0);
  expect(await found("TemporalChangeVersion = 'phase:preflight'")).toBe(1);
  expect(await openRun()).toMatchObject({ workflow: 'applyCluster', waitsForApproval: true });

  await run.signal('reject');
  await until(() => inPhase('failed'));
  expect(await inPhase('approval')).toBe(0);
  expect(await openRun()).toBeNull();
  await Worker.runReplayHistory(
    { workflowBundle: { codePath: 'dist/workflow-bundle.js' } },
    await run.fetchHistory(),
    it.id,
  );
});

test("the operator's policy lists the fleet, and the worker's is told what it lacks", async () => {
  const vault = await startVault();
  const store = openStore(vault.env());
  try {
    await putCluster(store, 'lab');
    await putCluster(store, 'aside', {}, { prefix: 'teams/aside' });
    const login = async (name: string) => {
      await vault.api('POST', `sys/policies/acl/${name}`, { policy: readFileSync(`deploy/${name}.hcl`, 'utf8') });
      return { env: vault.env(await vault.createToken([name])) };
    };
    const { clusters, warnings } = await listClusters(await login('operator-policy'));
    expect(clusters.map(({ cluster, state }) => `${cluster} ${state}`)).toEqual(['aside unknown', 'lab healthy']);
    expect(warnings).toEqual([expect.stringContaining('permission to list secret/')]);
    await expect(listClusters(await login('policy'))).rejects.toThrow('permission to list secret/talos');
  } finally {
    await store.close();
    await vault.stop();
  }
});
