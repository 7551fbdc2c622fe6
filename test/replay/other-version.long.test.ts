import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { sites } from '../cli/site.js';
import { harness } from '../support/harness.js';
import { until } from '../support/until.js';

const { service } = harness();
const newSite = sites();
Runtime.install({ logger: new DefaultLogger('ERROR', () => {}) });

test.each(['left open', 'left with a task that keeps failing'])(
  'up ends a run that another version has %s, says so, and finishes its work',
  async (how) => {
    const { cli, name } = await newSite({ env: service.env });
    const { taskQueue } = service;
    await service.worker.signal('SIGTERM');
    const connection = await NativeConnection.connect({ address: service.env['TEMPORAL_ADDRESS']! });
    const workflowsPath = fileURLToPath(new URL('other-version.ts', import.meta.url));
    const other = await Worker.create({ connection, taskQueue, workflowsPath, maxCachedWorkflows: 0 });
    const left = await service.stranger.workflow.start('applyCluster', {
      taskQueue,
      workflowId: `cluster/${name}`,
      args: [{ cluster: name }],
    });
    await other.runUntil(until(async () => (await left.describe()).historyLength > 4));
    if (how !== 'left open') {
      // The worker that meets it first only fails the task, after which no other is asked for its verdict.
      const workflowBundle = { codePath: fileURLToPath(new URL('../../dist/workflow-bundle.js', import.meta.url)) };
      const first = await Worker.create({ connection, taskQueue, workflowBundle, maxCachedWorkflows: 0 });
      await left.signal('wake');
      await first.runUntil(until(async () => (await left.describe()).raw.pendingWorkflowTask?.attempt >= 3));
    }
    await connection.close();
    await service.addWorker();

    expect(await cli.run(['up', '--yes'])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('begun by another version of firstboot'),
    });
    expect(
      (await service.client.workflow.getHandle(left.workflowId, left.firstExecutionRunId).describe()).status.name,
    ).toBe('TERMINATED');
  },
);
