import type { Machine } from '../machine.js';
import { ADMIN, type Method } from './method.js';
import { Status } from './status.js';

const CLOCK_MESSAGE = 'time is not in sync yet';

/** Talos's checks, in its order. None of them looks at another machine. */
export function bootstrapRefusal(machine: Machine): Status | undefined {
  if (!machine.servicesUp || !machine.installed) {
    return new Status('FailedPrecondition', 'bootstrap is not available yet');
  }
  if (!machine.config?.controlPlane) {
    return machine.version === '1.12'
      ? new Status('FailedPrecondition', 'bootstrap can only be performed on a control plane node')
      : new Status('Unimplemented', 'bootstrap is only available on control plane nodes');
  }
  if (!machine.clock.synced) return new Status('FailedPrecondition', CLOCK_MESSAGE);
  return machine.etcd.hasFiles ? new Status('AlreadyExists', 'etcd data directory is not empty') : undefined;
}

export const bootstrap: Method = {
  name: 'Bootstrap',
  shape: 'enveloped',
  request: 'BootstrapRequest',
  reply: 'Bare',
  roles: ADMIN,
  describe: (request) => ({ changing: true, recover: request['recover'] === true }),
  async handle({ machine, request, send, sleep }) {
    if (bootstrapRefusal(machine)?.message === CLOCK_MESSAGE) await sleep(machine.times.timeSync);
    const refusal = bootstrapRefusal(machine);
    if (refusal) throw refusal;
    machine.etcd.bootstrap(request['recover'] ? { skipHashCheck: request['skipHashCheck'] === true } : undefined);
    send({});
  },
};
