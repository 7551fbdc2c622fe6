import type { Client } from '@temporalio/client';

const CALL_LIMIT_MS = 10_000;
const QUEUE_TYPES = { workflows: 1, activities: 2 };
/** A server lists a poller for minutes after its last poll, and a live one polls at least once a minute. */
export const POLLER_SILENCE_S = 90;

/** The identities that poll a task queue. Undefined where the server does not say. */
export async function pollersOf(
  client: Client,
  name: string,
  tasks: keyof typeof QUEUE_TYPES,
): Promise<string[] | undefined> {
  const request = { namespace: client.options.namespace, taskQueue: { name }, taskQueueType: QUEUE_TYPES[tasks] };
  const asked = client.withDeadline(Date.now() + CALL_LIMIT_MS, () =>
    client.workflowService.describeTaskQueue(request),
  );
  return (await asked.catch(() => undefined))?.pollers
    .filter(({ lastAccessTime }) => Date.now() / 1000 - Number(lastAccessTime?.seconds) < POLLER_SILENCE_S)
    .map(({ identity }) => identity ?? '');
}
