import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { Client, defaultPayloadConverter } from '@temporalio/client';
import { TemporalRuns } from '../../../src/adapters/temporal/runs.js';
import { temporalClient } from '../../support/temporal.js';
import { until } from '../../support/until.js';

test('a report that is lost on its way is sent again, unless a newer one has replaced it', async () => {
  const { connection, workflow } = await temporalClient();
  const run = await workflow.start('anything', { workflowId: randomUUID(), taskQueue: 'nobody' });
  const report = (node: string, reason: string): void =>
    runs.report({ workflowId: run.workflowId, runId: run.firstExecutionRunId, subject: { node } }, { reason });
  let lost = false;
  const losingOne = new Client({
    connection,
    interceptors: {
      workflow: [
        {
          signal(input, next) {
            if (lost) return next(input);
            lost = true;
            report('cp2', 'newer');
            throw new Error('lost');
          },
        },
      ],
    },
  });
  const runs = new TemporalRuns(losingOne);
  try {
    report('cp1', 'only');
    report('cp2', 'older');
    const payload = await until(async () => {
      const { events } = await run.fetchHistory();
      return events!.flatMap((event) => event.workflowExecutionSignaledEventAttributes?.input?.payloads ?? [])[0];
    });
    expect(defaultPayloadConverter.fromPayload(payload)).toEqual([
      { subject: { node: 'cp2' }, reason: 'newer' },
      { subject: { node: 'cp1' }, reason: 'only' },
    ]);
  } finally {
    await run.terminate();
    await connection.close();
  }
});
