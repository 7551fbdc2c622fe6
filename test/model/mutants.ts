// Each takes one guard away from the outside, with ports that tell the product what that guard wants to hear.
import type { ActivityContext } from '../../src/activities/runtime/context.js';
import { digestOfValue } from '../../src/adapters/digest.js';
import type { StoreRead } from '../../src/adapters/store/secret-store.js';
import type { Answer, Target } from '../../src/adapters/talos/port.js';
import type { Talos } from '../../src/adapters/talos/talos.js';
import type { LedgerRecord } from '../../src/domain/bootstrap/record.js';
import { LEDGER_KEY } from './inputs.js';
import type { Mutant } from './play.js';
import { bootIdOf } from './ports.js';

/** Makes a node look like one that holds no etcd data, wherever `lies` says so. */
function lookingEmpty(talos: Talos, lies: (target: Target, answer: Answer<unknown>) => boolean): Talos {
  const instead = async <T>(target: Target, asked: Promise<Answer<T>>, value: T): Promise<Answer<T>> => {
    const answer = await asked;
    return lies(target, answer) ? { ok: true, value } : answer;
  };
  return {
    ...talos,
    etcdService: (target) => instead(target, talos.etcdService(target), { state: 'Preparing', gaveUpJoining: false }),
    etcdDirectory: (target) => instead(target, talos.etcdDirectory(target), 'empty'),
    bootId: (target) => instead(target, talos.bootId(target), 'none'),
  };
}

type Fields = Record<string, unknown>;

const isUnsent = (fields: Fields): boolean =>
  fields['state'] === 'claimed' && (fields as LedgerRecord).attempts.at(-1)?.outcome === 'unknown';

/** Keeps the chosen writes of the ledger from the store, and shows them to their writer until it writes another. */
function withholding(
  step: ActivityContext,
  withholds: (fields: Fields, last: Fields | undefined) => boolean,
): ActivityContext {
  let held: { fields: Fields; over: number; version: number } | undefined;
  let last: Fields | undefined;
  return {
    ...step,
    store: {
      ...step.store,
      read: async (at, version) =>
        held && at.key === LEDGER_KEY && (version ?? held.version) > held.over
          ? { state: 'present', fields: held.fields, version: version ?? held.version }
          : step.store.read(at, version),
      async write(at, fields, version) {
        const over = held?.over ?? version;
        held = withholds(fields, last) ? { fields, over, version: version + 1 } : undefined;
        last = fields;
        return held ? { state: 'written', version: held.version } : step.store.write(at, fields, over);
      },
    },
  };
}

/** The last look at the ledger is a plain read. */
export const unconfirmedLook: Mutant = (step) =>
  withholding(step, (fields, last) => isUnsent(fields) && digestOfValue(fields) === digestOfValue(last ?? {}));

export const MUTANTS: Record<string, Mutant> = {
  'the claim before the call': (step) => withholding(step, isUnsent),

  "the peers' disks": (step, { spec }) => {
    const own = spec.nodes.find(({ name }) => name === spec.bootstrapNode)!.address;
    return { ...step, talos: lookingEmpty(step.talos, ({ address }, answer) => address !== own && answer.ok) };
  },

  'unknown is not empty': (step) => {
    const read: Talos['read'] = async (target, names) => {
      const answer = await step.talos.read(target, names);
      if (answer.ok || answer.kind !== 'silent') return answer;
      return { ok: true, value: { resources: Object.fromEntries(names.map((name) => [name, []])) as never } };
    };
    return { ...step, talos: { ...lookingEmpty(step.talos, (_target, answer) => !answer.ok), read } };
  },

  'the fixed target': (step, { spec }, world) => {
    const machine = world.machines.all.find(({ name }) => name === spec.bootstrapNode)!;
    const retargeted = (read: StoreRead): StoreRead => {
      if (read.state !== 'present' || read.fields['state'] !== 'claimed') return read;
      return {
        ...read,
        fields: { ...read.fields, target: { name: machine.name, address: machine.address, bootId: bootIdOf(machine) } },
      };
    };
    return {
      ...step,
      store: { ...step.store, read: async (at, version) => retargeted(await step.store.read(at, version)) },
    };
  },
};

const isUnsentRecovery = (fields: Fields): boolean =>
  (fields as LedgerRecord).restore?.stage === 'recovering' && isUnsent({ ...fields, state: 'claimed' });

export const RESTORE_MUTANTS: Record<string, Mutant> = {
  'the claim before the call': (step) => withholding(step, isUnsentRecovery),
  "the peers' disks": MUTANTS["the peers' disks"]!,
  'unknown is not empty': MUTANTS['unknown is not empty']!,
};
