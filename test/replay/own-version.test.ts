// A command replays a run whose query is not answered in time, and ends it if the replay fails.
import { expect, test } from '@jest/globals';
import { execa } from 'execa';
import { harness } from '../support/harness.js';

const { lab, service } = harness();

/** In a process of its own, since the replay installs Temporal's runtime and reads the built workflows. */
async function failsToReplay(workflowId: string, replayedAs: string): Promise<string> {
  const script = `
    import { Client, Connection } from '@temporalio/client';
    import { failsToReplay } from './dist/embedded/observer.js';
    const [address, workflowId, replayedAs] = process.argv.slice(1);
    const client = new Client({ connection: await Connection.connect({ address }) });
    console.log(await failsToReplay(await client.workflow.getHandle(workflowId).fetchHistory(), replayedAs));`;
  const args = [service.env['TEMPORAL_ADDRESS']!, workflowId, replayedAs];
  return (await execa(process.execPath, ['--input-type=module', '--eval', script, ...args])).stdout;
}

test("a run of this version is not taken for another version's, since it is replayed under its own id", async () => {
  const it = await lab();
  const run = await it.service.start('applyCluster', it.spec, it.id);
  await it.statusWhen(({ phase }) => phase === 'approval');

  expect(await failsToReplay(it.id, it.id)).toBe('false');
  expect(await failsToReplay(it.id, 'fake')).toBe('true');
  await run.terminate();
});
