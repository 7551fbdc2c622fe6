// What a node's words mean, whether they came over gRPC or through talosctl. Undefined is for unexpected ones.
import { z } from 'zod';
import { addressWithin } from '../../domain/address.js';
import type { EtcdMember } from '../../domain/etcd.js';
import type { EtcdService, EtcdStatus } from './port.js';

export const SERVICE_STATES = 'Initialized Starting Waiting Preparing Running Stopping Finished Failed Skipped'.split(
  ' ',
);

/** Blank for a member that has not started yet. */
export const hostname = z.string().regex(/^[\w.-]*$/);

export function bootIdOf(text: string): string | undefined {
  return /^([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\n?$/.exec(text)?.[1];
}

/** A listing always starts with the directory itself. */
export function directoryOf(names: readonly (string | undefined)[]): 'empty' | 'data' | undefined {
  if (names[0] !== '.' || names.some((name) => !name)) return undefined;
  return names.length === 1 ? 'empty' : 'data';
}

export function serviceOf(state: string, events: readonly string[]): EtcdService | undefined {
  if (!SERVICE_STATES.includes(state)) return undefined;
  const gaveUp = events.some((event) => event.includes('failed to build initial etcd cluster'));
  return { state, gaveUpJoining: state === 'Failed' && gaveUp };
}

export function memberOf(member: { id: string; hostname: string; urls: string[]; learner: boolean }): EtcdMember {
  const { urls, ...rest } = member;
  return { ...rest, peerAddresses: urls.flatMap((url) => addressWithin(url) ?? []) };
}

export function statusOf({ id, leader, learner }: { id: string; leader: string; learner: boolean }): EtcdStatus {
  return { memberId: id, leaderId: /^0+$/.test(leader) ? undefined : leader, learner };
}
