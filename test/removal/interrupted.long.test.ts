import { expect, jest, test } from '@jest/globals';
import type { Lab } from '../support/lab.js';
import { apply } from '../workflows/apply/support.js';
import { cluster, declareNew, etcdMembers, nodeNames, start, undeclare, verify } from './support.js';

jest.setTimeout(600_000);

/**
 * Starts the run again and again. Each is terminated at the first changing call of a kind that has not been struck:
 * once before the machine has acted, and once after, with the reply lost. Returns the kinds, and the last result.
 */
async function despiteTerminations(it: Lab, type: string, fields: object) {
  const struck: string[] = [];
  for (;;) {
    let hit: Promise<unknown> | undefined;
    const strike =
      (side: string) =>
      async ({ method, machine, api }: { method: string; machine: string; api: string }) => {
        const kind = `${side} ${method}${api === 'talos' && method === 'Reset' ? ` ${machine}` : ''}`;
        if (hit) return 'drop' as const;
        if (struck.includes(kind)) return undefined;
        struck.push(kind);
        await (hit = it.service.client.workflow.getHandle(it.id).terminate());
        return 'drop' as const;
      };
    const run = await start(it, type, fields);
    const stop = it.sim.intercept({
      when: ({ changing }) => changing,
      before: strike('before'),
      after: strike('after'),
    });
    const result = await run.result().catch((error: unknown) => (hit ? undefined : Promise.reject(error)));
    await hit;
    stop();
    if (result) return { result, struck: [...new Set(struck.map((kind) => kind.split(' ')[1]))] };
  }
}

const wipes = (it: Lab): string[] => it.sim.journal.eventsOf('wiped').map(({ machine }) => machine);

test.concurrent('remove finishes although it is terminated at each of its calls', async () => {
  const it = await cluster({ controlPlanes: 3 });
  const cp1 = it.machine('cp1');
  it.sim.kubernetes().addPod({ name: 'web', node: 'cp1' });
  undeclare(it, 'cp1');
  const { struck } = await despiteTerminations(it, 'removeNode', { node: 'cp1' });
  expect(struck).toEqual(
    expect.arrayContaining(['PATCH', 'POST', 'EtcdForfeitLeadership', 'EtcdLeaveCluster', 'Reset', 'DELETE']),
  );
  expect([wipes(it), etcdMembers(it, 'cp2'), nodeNames(it)]).toEqual([[cp1.address], ['cp2', 'cp3'], ['cp2', 'cp3']]);
  expect((await verify(it)).state).toBe('healthy');
});

test.concurrent.each(['dead', 'the same machine'])(
  'replace finishes although it is terminated at each of its calls: %s',
  async (kind) => {
    const it = await cluster({ controlPlanes: 3 });
    if (kind === 'dead') (await declareNew(it, 'cp3')).powerOff();
    const { result, struck } = await despiteTerminations(it, 'replaceNode', { node: 'cp3' });
    expect(struck).toEqual(expect.arrayContaining(['DELETE', 'ApplyConfiguration']));
    expect([result.healthy, etcdMembers(it)]).toEqual([true, ['cp1', 'cp2', 'cp3']]);
    expect([wipes(it).length, it.sim.journal.acceptedApplies.length]).toEqual([kind === 'dead' ? 0 : 1, 1]);
    expect((await verify(it)).state).toBe('healthy');
  },
);

test.concurrent('destroy finishes although it is terminated at each of its calls', async () => {
  const it = await cluster({ controlPlanes: 3, workers: 1, spec: { backup: {} } });
  await despiteTerminations(it, 'destroyCluster', { confirm: it.name });
  expect(wipes(it).toSorted()).toEqual(it.spec.nodes.map(({ address }) => address));
  expect(await it.ledger()).toMatchObject({ state: 'retired', generation: 2 });
  expect(await apply(it)).toMatchObject({ bootstrap: 'performed' });
});
