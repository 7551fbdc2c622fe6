import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, expect, test } from '@jest/globals';
import { harness } from '../../support/harness.js';
import { nodesListedBy } from '../../support/kubectl.js';
import type { Lab } from '../../support/lab.js';
import { startVault, type TestVault } from '../../support/vault.js';

let vault: TestVault;
const { lab, ownService } = harness(async () => {
  vault = await startVault();
  await vault.putPolicy('worker', await readFile('deploy/policy.hcl', 'utf8'));
  return { env: vault.env(), workerEnv: vault.env(await vault.createToken(['worker'], { no_default_policy: true })) };
});
afterAll(() => vault.stop());

async function expectRefusal(it: Lab, type: string, text: RegExp, changes = {}) {
  expect(await it.bootFailure(changes)).toMatchObject({ type, message: expect.stringMatching(text) });
  expect(it.sim.journal.changing).toEqual([]);
}

test('five machines become one healthy cluster with Vault, under the least-privilege policy', async () => {
  const it = await lab({ controlPlanes: 3, workers: 2 });
  expect(await it.boot()).toMatchObject({ bootstrap: 'performed', healthy: true });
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

test('a mount that is missing or not KV v2 is StoreMisconfigured before anything is sent', async () => {
  await vault.mountKv('old', 1);
  const it = await lab({}, await ownService({ env: { ...vault.env(), FIRSTBOOT_LEDGER_PATH: 'old/ledger' } }));
  await expectRefusal(it, 'StoreMisconfigured', /old/);
  await expectRefusal(it, 'StoreMisconfigured', /nowhere/, { store: { mount: 'nowhere' } });
});

test('a worker that may read the ledger but not write it is refused before any disk is erased', async () => {
  await vault.putPolicy('reader', 'path "secret/data/*" { capabilities = ["read"] }');
  const it = await lab(
    {},
    await ownService({ env: vault.env(), workerEnv: vault.env(await vault.createToken(['reader'])) }),
  );
  await expectRefusal(it, 'StoreDenied', /may not write the ledger/);
});

test('a token that expires in the middle of a run is replaced by a fresh login', async () => {
  const login = await vault.createAppRole(['worker'], { token_ttl: '2s', token_max_ttl: '3s' });
  const it = await lab({}, await ownService({ env: vault.env(), workerEnv: login }));
  it.sim.intercept({ method: 'Bootstrap', before: () => sleep(3500) });
  expect(await it.boot()).toMatchObject({ bootstrap: 'performed', healthy: true });
});

test('a store that is sealed during health is a store failure, not an unhealthy cluster', async () => {
  const it = await lab({ running: true, spec: { timeouts: { health: '6s' } } });
  it.sim.intercept({ method: 'HealthCheck', times: 1, before: () => vault.seal().then(() => 'drop' as const) });
  const failure = await it.bootFailure().finally(() => vault.unseal());
  expect(failure).toMatchObject({ type: 'StoreUnavailable', message: expect.stringContaining('sealed') });
});
