import { expect, test } from '@jest/globals';
import { frame } from '../../../src/adapters/talos/grpc.js';
import { serviceCalls } from '../../../src/adapters/talos/services.js';
import { encode } from '../../../src/simulator/talos/messages.js';

function statusAfter(lastEvent: string, config?: string) {
  const events = [{ msg: 'Health check successful' }, { msg: lastEvent, ts: { seconds: 2, nanos: 5e6 } }];
  return statusOf({ id: 'etcd', state: 'Failed', events: { events } }, config);
}

async function statusOf(service: object, config?: string) {
  const services = encode('ServicesReply', { services: [service] });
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

test('a service in a loop is seen as that also while it is starting again', async () => {
  const exit = 'Error running Containerd(etcd), going to restart forever: task "etcd" failed: exit code 1';
  const events = [{ msg: exit }, { msg: 'Started task etcd (PID 7) for container etcd' }];
  const causeOf = async (health: object) => {
    const service = { id: 'etcd', state: 'Running', events: { events }, health };
    return (await statusOf(service)).cause;
  };
  expect([await causeOf({ unknown: true }), await causeOf({ healthy: true })]).toEqual(['restarting', 'starting']);
});

test('a kubelet that passes its health check in each try is in a loop, until it has stayed up', async () => {
  const exit = 'Error running Containerd(kubelet), going to restart forever: task "kubelet" failed: exit code 1';
  const causeAfter = async (exits: number, upSeconds: number) => {
    const ts = { seconds: Math.floor(Date.now() / 1000) - upSeconds };
    const round = [{ msg: exit }, { msg: 'Started task kubelet (PID 7)' }, { msg: 'Health check successful', ts }];
    const events = Array.from({ length: exits }, () => round).flat();
    return (await statusOf({ id: 'kubelet', state: 'Running', events: { events }, health: { healthy: true } })).cause;
  };
  expect(await causeAfter(2, 3)).toBe('restarting');
  expect([await causeAfter(1, 3), await causeAfter(2, 60)]).toEqual(['healthy', 'healthy']);
});

test("a service's last words are those in the event of its exit", async () => {
  const error = 'invalid kernel flag: kernel/panic_on_oops, expected value: 1, actual value: 0';
  const log = [{ msg: 'Failed to start ContainerManager', err: error }, { err: 'node not found' }];
  const quoted = JSON.stringify(log.map((it) => JSON.stringify(it)).join('\n'));
  const event = `Error running Containerd(kubelet), going to restart forever: exit code 1 (last log ${quoted})`;
  expect(await statusAfter(event, 'machine: {}')).toMatchObject({ cause: 'restarting', lastWords: error });
});
