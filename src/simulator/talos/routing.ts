import type { Machine } from '../machine.js';
import { bare, hostPort, isLoopback } from '../network.js';
import { Status } from './status.js';

export const TALOS_PORT = 50000;

export function isSelf(machine: Machine, target: string): boolean {
  return machine.addresses.includes(bare(target)) || machine.hostname === target;
}

function connectionError(description: string): Status {
  return new Status('Unavailable', `connection error: desc = "${description}"`);
}

/** The machine that a control plane reaches when it forwards a call, or why it reaches none. */
export function reach(from: Machine, target: string): Machine | Status {
  if (/^[^:]+:\d+$|\]:\d+$/.test(target)) return new Status('Internal', `invalid target "${target}"`);
  if (isSelf(from, target)) return from;
  const address = bare(target);
  // Hostnames and mesh addresses are never bound, and mean something only within the cluster.
  const machine = isLoopback(address)
    ? from.world.talosPorts.ownerAt(address, TALOS_PORT)
    : [...(from.realm?.machines ?? [])].find((peer) => peer.apid.mode === 'secure' && isSelf(peer, target));
  if (!machine) {
    const dialled = hostPort(address, TALOS_PORT);
    return connectionError(`transport: Error while dialing: dial tcp ${dialled}: connect: connection refused`);
  }
  const handshake = 'transport: authentication handshake failed';
  if (machine.faults.silent) return connectionError(`${handshake}: context deadline exceeded`);
  const trusts = (one: Machine, other: Machine): boolean =>
    one.signer?.accepted.includes(other.signer?.crt ?? '') ?? false;
  if (trusts(from, machine) && trusts(machine, from)) return machine;
  return connectionError(
    `${handshake}: tls: failed to verify certificate: x509: certificate signed by unknown authority`,
  );
}
