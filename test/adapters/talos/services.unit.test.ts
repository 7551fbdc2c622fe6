import { expect, test } from '@jest/globals';
import { frame } from '../../../src/adapters/talos/grpc.js';
import { serviceCalls } from '../../../src/adapters/talos/services.js';
import { encode } from '../../../src/simulator/talos/messages.js';

async function statusAfter(lastEvent: string, config?: string) {
  const events = [{ msg: 'Health check successful' }, { msg: lastEvent, ts: { seconds: 2, nanos: 5e6 } }];
  const services = encode('ServicesReply', { services: [{ id: 'etcd', state: 'Failed', events: { events } }] });
  const body = frame(encode('Envelope', { messages: [services] }));
  const grpc = { ask: (...call: unknown[]) => Promise.resolve((call[3] as (body: Buffer) => unknown[])(body)[0]) };
  return serviceCalls(grpc).services({}, config);
}

test("a service's last event is told in firstboot's words", async () => {
  expect(await statusAfter('Failed to run pre stage: failed to pull image "https://me:hunter@registry"')).toEqual({
    id: 'etcd',
    state: 'Failed',
    healthy: undefined,
    cause: 'image-pull',
    reason: 'it cannot pull its image',
    changedAt: 2005,
  });
});

test('an event that firstboot does not know is quoted only where the values of the config can be taken out', async () => {
  const event = 'Failed to create runner: bad variable swordfish';
  expect(await statusAfter(event)).toMatchObject({ cause: 'other', reason: expect.not.stringContaining('variable') });
  expect(await statusAfter(event, 'machine: {env: {PASSWORD: swordfish}}')).toMatchObject({
    reason: 'Failed to create runner: bad variable …',
  });
});
