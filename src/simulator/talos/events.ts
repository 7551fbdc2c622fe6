// As much of Talos's event stream as talosctl's --wait follows.
import { at, text, type Fields } from '../data.js';
import type { SequenceEvent } from '../sequencer.js';
import { encode } from './messages.js';
import { READER, type Method } from './method.js';
import { machineStatus } from './resources.js';

export const POLL_MS = 25;
const STAGES = [
  'unknown',
  'booting',
  'installing',
  'maintenance',
  'running',
  'rebooting',
  'shutting down',
  'resetting',
  'upgrading',
];

/** The event and the resource have the same fields. */
export function statusMessage(spec: Fields): { stage: number; status: { ready: boolean } } {
  return { stage: STAGES.indexOf(text(spec, 'stage')), status: { ready: at(spec, 'status.ready') === true } };
}

function event(name: string, fields: Fields, actorId = ''): Fields {
  return { data: { typeUrl: `talos/runtime/machine.${name}`, value: encode(name, fields) }, actorId };
}

export const events: Method = {
  name: 'Events',
  shape: 'stream',
  request: 'EventsRequest',
  reply: 'Event',
  roles: READER,
  async handle({ machine, request, send, sleep }) {
    const status = (): Fields => statusMessage(machineStatus(machine));
    const listener = ({ actorId, ...told }: SequenceEvent): void =>
      send(
        'task' in told
          ? event('TaskEvent', told, actorId)
          : event('SequenceEvent', { sequence: told.sequence, error: { message: told.error } }, actorId),
      );
    send({});
    // Of the past, a caller that asks for it gets the last status alone.
    let last = request['tail'] ? '' : JSON.stringify(status());
    machine.sequencer.listeners.add(listener);
    try {
      for (;;) {
        const now = status();
        if (JSON.stringify(now) !== last) send(event('MachineStatusEvent', now));
        last = JSON.stringify(now);
        await sleep(POLL_MS);
      }
    } finally {
      machine.sequencer.listeners.delete(listener);
    }
  },
};
