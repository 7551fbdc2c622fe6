import { readFile } from 'node:fs/promises';
import { afterAll, expect, test } from '@jest/globals';
import { openCluster } from '../../../src/activities/cluster.js';
import { checkHealth } from '../../../src/activities/gates.js';
import { createTalos } from '../../../src/adapters/talos/talos.js';
import { parseSpec } from '../../../src/domain/spec/parse.js';
import { directStep, problemOf } from '../../activities/direct-step.js';
import { harness } from '../../support/harness.js';
import { nodesListedBy } from '../../support/kubectl.js';
import type { Lab } from '../../support/lab.js';
import { startVault, type TestVault } from '../../support/vault.js';
import { adopted } from '../verify/support.js';

const POLICY = await readFile('deploy/policy.hcl', 'utf8');
let vault: TestVault;
const { lab } = harness(async () => {
  vault = await startVault();
  await vault.putPolicy('worker', POLICY);
  return { env: vault.env(), workerEnv: await vault.createAppRole(['worker'], { token_no_default_policy: true }) };
});
afterAll(() => vault.stop());

async function expectRefusal(it: Lab, type: string, text: RegExp, changes = {}) {
  expect(await it.bootFailure(changes)).toMatchObject({ type, message: expect.stringMatching(text) });
  expect(it.sim.journal.changing).toEqual([]);
}

async function expectRefusalUnder(policy: string, ...refusal: Parameters<typeof expectRefusal>) {
  await vault.putPolicy('worker', policy);
  await expectRefusal(...refusal).finally(() => vault.putPolicy('worker', POLICY));
}

test('five machines become one healthy cluster under the least-privilege policy, with a token that ends mid-run', async () => {
  const it = await lab({ controlPlanes: 3, workers: 2 });
  let ended = false;
  const endToken = async (): Promise<void> => {
    await vault.api('POST', 'sys/leases/revoke-prefix/auth/approle', { sync: true });
    ended = true;
  };
  it.sim.intercept({ method: 'Bootstrap', times: 1, before: endToken });
  expect(await it.boot()).toMatchObject({ bootstrap: 'performed', healthy: true });
  expect(ended).toBe(true);
  expect([it.sim.journal.applies.length, it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([5, 1, 1]);
  const { data } = await vault.api(`GET`, `secret/data/talos/${it.name}/kubeconfig`);
  expect(await nodesListedBy(data.data.kubeconfig)).toHaveLength(5);
  expect(await it.service.store.list(it.path('audit'))).toHaveLength(1);

  await vault.api('DELETE', `secret/metadata/${it.ledgerPath.key}`);
  it.sim.journal.clear();
  expect(await it.boot()).toMatchObject({ bootstrap: 'adopted' });
  expect(it.sim.journal.changing).toEqual([]);

  await vault.api('DELETE', `secret/data/${it.ledgerPath.key}`);
  await expectRefusal(it, 'LedgerConflict', /soft-deleted/);
});

test('denied, sealed and soft-deleted each have their own failure, and none counts as absent', async () => {
  const outside = await lab({ spec: { store: { prefix: 'not/in/the/policy' } } });
  await expectRefusal(outside, 'StoreDenied', /not\/in\/the\/policy/);

  const it = await lab();
  await vault.seal();
  await expectRefusal(it, 'StoreUnavailable', /sealed/, { timeouts: { reach: '1s' } }).finally(() => vault.unseal());

  await it.put('kubeconfig', { kubeconfig: 'was here' });
  await vault.api('DELETE', `secret/data/talos/${it.name}/kubeconfig`);
  await expectRefusal(it, 'SecretMissing', /kubeconfig is soft-deleted/);
  await vault.api('DELETE', `secret/data/talos/${it.name}/nodes/cp1`);
  await expectRefusal(it, 'SecretMissing', /nodes\/cp1 is soft-deleted/);
  expect([await it.get('kubeconfig'), await it.ledger()]).toEqual([undefined, undefined]);
});

test('a worker that may read the ledger but not write it is refused before any disk is erased', async () => {
  const reader = POLICY.replace(/(_ledger.*)\[.*\]/, '$1["read"]');
  await expectRefusalUnder(reader, await lab(), 'StoreDenied', /may not write the ledger/);
});

test('a store that is sealed during health is a store failure, not an unhealthy cluster', async () => {
  const it = await adopted(lab({ running: true, spec: { timeouts: { health: '6s' } } }));
  it.sim.intercept({ method: 'HealthCheck', times: 1, before: () => vault.seal().then(() => 'drop' as const) });
  // Time passes only in the pauses, so the budget cannot end before the store is read again.
  let now = 0;
  const clock = { startedAt: now, now: () => now, sleep: async (ms: number) => void (now += ms) };
  const step = directStep(it.service.store, { ...clock, talos: createTalos() });
  const spec = parseSpec(it.spec);
  const health = checkHealth(openCluster(step, spec), []);
  const failure = await problemOf(health).finally(() => vault.unseal());
  expect(failure).toMatchObject({ type: 'StoreUnavailable', message: expect.stringContaining('sealed') });
});

test('a mount that is missing, or a ledger that is not on KV v2, is StoreMisconfigured before anything is sent', async () => {
  await vault.mountKv('configs');
  const it = await lab({ spec: { store: { mount: 'configs' } } });
  await expectRefusal(it, 'StoreMisconfigured', /nowhere/, { store: { mount: 'nowhere' } });

  await vault.api('DELETE', 'sys/mounts/secret');
  await vault.mountKv('secret', 1);
  await expectRefusalUnder(
    POLICY + POLICY.replaceAll('"secret/', '"configs/'),
    it,
    'StoreMisconfigured',
    /"secret" as KV v1/,
  );
  await vault.api('DELETE', 'sys/mounts/secret');
  await vault.mountKv('secret');
});
