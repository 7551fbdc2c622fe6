// Each takes one safeguard away from the outside, with ports that tell the product what it wants to hear.
import type { SecretStore, StoreRead } from '../../../src/adapters/store/secret-store.js';
import type { Talos } from '../../../src/adapters/talos/talos.js';
import { LOCK_KEY } from './ports.js';
import type { Mutant } from './run.js';

/** Gives a process another store, which stays the same object from one activity to the next. */
function withStore(change: (store: SecretStore, runId: string) => Partial<SecretStore>): Mutant {
  return () => {
    let store: SecretStore | undefined;
    return (step) => ({ ...step, store: (store ??= { ...step.store, ...change(step.store, step.runId) }) });
  };
}

export const MUTANTS: Record<string, Mutant> = {
  // Each run has a lock of its own.
  'the lock': withStore((store, runId) => {
    const own = <Path extends { key: string }>(at: Path): Path =>
      at.key === LOCK_KEY ? { ...at, key: `${at.key}/${runId}` } : at;
    return { read: (at) => store.read(own(at)), write: (at, ...rest) => store.write(own(at), ...rest) };
  }),

  // Every member seems to be up and to vote.
  'the guard':
    ({ cluster }) =>
    (step) => {
      const { talos } = step;
      const read: Talos['read'] = async (target, names) => {
        if (!names.some((name) => name === 'discoveredMembers') && names.join() !== 'machineStatus')
          return talos.read(target, names);
        const resources = {
          machineStatus: [{ id: 'one', spec: { stage: 'running' } }],
          etcdMember: [{ id: 'one', spec: { memberID: cluster.at(target.address).id } }],
        };
        return { ok: true, value: { resources: resources as never } };
      };
      const value = cluster.members.map(({ id, name, address }) => ({
        id,
        hostname: name,
        peerAddresses: [address],
        learner: false,
      }));
      return { ...step, talos: { ...talos, read, etcdMembers: async () => ({ ok: true, value }) } };
    },

  // No run sees the calls that another has on record.
  'the record before the call': withStore((store, runId) => ({
    async read(at): Promise<StoreRead> {
      const read = await store.read(at);
      const others = read.state === 'present' && 'sent' in read.fields && read.fields['runId'] !== runId;
      return others ? { ...read, fields: { ...read.fields, sent: undefined } } : read;
    },
  })),

  // A process does not notice the time for which it was frozen.
  'the deadline': (world, process) => {
    let [last, missed] = [world.clock.now, 0];
    return (step) => ({
      ...step,
      now() {
        if (process.thawsAt > last) missed += world.clock.now - last;
        last = world.clock.now;
        return step.now() - missed;
      },
    });
  },
};
