import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, expect, test } from '@jest/globals';
import { harness } from '../../support/harness.js';
import { relay } from '../../support/relay.js';
import { until } from '../../support/until.js';
import { startVault, type TestVault } from '../../support/vault.js';

const servers: TestVault[] = [];
let alive: TestVault[] = [];
let turn = 0;
/** A load balancer that takes the servers in turn, standbys included. */
const balancer = createServer((request, response) => relay(alive[turn++ % alive.length]!.address)(request, response));

const { lab } = harness(async () => {
  const first = await startVault('raft');
  servers.push(first);
  await first.api('POST', 'sys/storage/raft/autopilot/configuration', { server_stabilization_time: '1s' });
  while (servers.length < 3) servers.push(Object.assign(await first.addStandby(), { rootToken: first.rootToken }));
  type Raft = { data: { config: { servers: { voter: boolean }[] } } };
  await until(async () => {
    const { data } = await first.api<Raft>('GET', 'sys/storage/raft/configuration');
    return data.config.servers.filter(({ voter }) => voter).length === 3;
  });
  alive = [...servers];
  await once(balancer.listen(0, '127.0.0.1'), 'listening');
  const VAULT_ADDR = `http://127.0.0.1:${(balancer.address() as AddressInfo).port}`;
  await first.putPolicy('worker', await readFile('deploy/policy.hcl', 'utf8'));
  return { env: { ...first.env(), VAULT_ADDR }, workerEnv: { ...(await first.createAppRole(['worker'])), VAULT_ADDR } };
});
afterAll(async () => {
  balancer.close().closeAllConnections();
  await Promise.all(servers.map((server) => server.stop()));
});

function leader(): Promise<TestVault> {
  return until(async () => {
    for (const server of alive) {
      if ((await server.api<{ is_self: boolean }>('GET', 'sys/leader').catch(() => {}))?.is_self) return server;
    }
    return undefined;
  });
}

test('a first boot makes one cluster while the leader of three Raft servers steps down, and the next one dies', async () => {
  const it = await lab({ controlPlanes: 3, workers: 1 });
  const leaders: TestVault[] = [];
  const stepDown = async (): Promise<void> => {
    leaders.push(await leader());
    await leaders[0]!.api('POST', 'sys/step-down');
  };
  // The claim is written by then, and the call's outcome is not.
  const kill = async (): Promise<void> => {
    const next = await leader();
    leaders.push(next);
    await next.kill();
    alive = alive.filter((server) => server !== next);
  };
  it.sim.intercept({ method: 'ApplyConfiguration', times: 1, before: stepDown });
  it.sim.intercept({ method: 'Bootstrap', times: 1, before: kill });

  expect(await it.boot()).toMatchObject({ bootstrap: 'performed', healthy: true });
  expect([it.sim.journal.applies.length, it.sim.journal.bootstraps.length, it.sim.clustersFormed]).toEqual([4, 1, 1]);
  expect([leaders.length, new Set(leaders).size]).toEqual([2, 2]);
  expect(await it.ledger()).toMatchObject({ state: 'confirmed', kubeSystemUid: expect.any(String) });
  expect(await it.boot()).toMatchObject({ bootstrap: 'already' });
}, 600_000);
