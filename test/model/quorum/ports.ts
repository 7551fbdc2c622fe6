// The store, Talos and Kubernetes, as one worker process sees them.
import type { Ports } from '../../../src/activities/runtime/context.js';
import type { SecretStore } from '../../../src/adapters/store/secret-store.js';
import type { ChangeResult } from '../../../src/adapters/talos/change.js';
import { fault } from '../../../src/adapters/talos/faults.js';
import type { Answer, Resource, Target } from '../../../src/adapters/talos/port.js';
import type { Talos } from '../../../src/adapters/talos/talos.js';
import { ProblemError } from '../../../src/domain/problems.js';
import type { Call, Machine } from './cluster.js';
import { CALL_MS, SECRETS } from './inputs.js';
import { legacyUpgrade, lifecycleInstall, talosOf } from './upgrades.js';
import type { Process, World } from './world.js';

export const LOCK_KEY = 'lab/state/lock';

const unavailable = new ProblemError({
  type: 'StoreUnavailable',
  message: 'The store does not answer.',
  next: 'Bring it back, then start again.',
});
const UNKNOWN = { outcome: 'unknown', reason: 'no answer' } as const;
const ok = <T>(value: T): Answer<T> => ({ ok: true, value });
const one = (spec: unknown): Resource[] => [{ id: 'one', spec }];
const bootIdOf = ({ name, boot }: Machine): string => `${name}-${boot}`;

export function storeFor(world: World, process: Process): SecretStore {
  async function call<T>(kind: 'read' | 'write' | 'record', effect: () => T): Promise<T> {
    const reach = (): T | undefined => (world.storeDownUntil > world.clock.now ? undefined : effect());
    const result = await world.call(process, kind, reach, undefined, 5000);
    if (result === undefined) throw unavailable;
    return result;
  }
  const store: Pick<SecretStore, 'location' | 'read' | 'write'> = {
    location: 'the model',
    async read({ key }) {
      const fields = SECRETS.get(key);
      return fields ? { state: 'present', version: 1, fields } : call('read', () => world.read(key));
    },
    write: ({ key }, fields, version) =>
      call(fields['state'] === 'open' ? 'record' : 'write', () => {
        const result = world.write(key, fields, version);
        if (key !== LOCK_KEY) world.note(`${process.name}: ${key} ${result.state} ${JSON.stringify(fields)}`);
        return result;
      }),
  };
  return store as SecretStore;
}

export function talosFor(world: World, process: Process): Talos {
  const { clock, cluster } = world;
  const sawVoting = new Map<Machine, number>();

  function resource(machine: Machine, name: string): Resource[] {
    if (name === 'machineStatus') return one({ stage: machine.stage });
    if (name === 'activeConfig') return one(machine.active);
    if (name === 'persistentConfig') return one(machine.saved);
    if (name === 'version') return one({ version: talosOf(machine) });
    if (name === 'cri') return one({ running: true, healthy: true });
    return name === 'etcdMember' && cluster.votes(machine) ? one({ memberID: machine.id }) : [];
  }

  /** A machine that is down says nothing until the time limit, and so does one for which `answer` has none. */
  function ask<T>({ address, timeoutMs }: Target, answer: (machine: Machine) => T | undefined): Promise<Answer<T>> {
    const machine = cluster.at(address);
    const effect = (): Answer<T> | undefined => {
      const value = cluster.answers(machine) ? answer(machine) : undefined;
      return value === undefined ? undefined : ok(value);
    };
    return world.call(process, 'read', effect, fault('silent'), timeoutMs);
  }

  /** A call that may cost a vote. Its effect hands the Call to the cluster, which judges it. */
  function change<T>(what: string, target: Target, effect: (machine: Machine, call: Call) => T, lost: T): Promise<T> {
    const machine = cluster.at(target.address);
    const [sentAt, connectedIn, seen] = [clock.now, machine.boot, new Map(sawVoting)];
    const arrive = (): T | undefined => {
      const unfenced = clock.now - sentAt > (what === 'upgrade' ? target.timeoutMs : CALL_MS);
      // A connection does not outlive a reboot, but a process that has frozen connects once it wakes.
      if (!cluster.answers(machine) || (!unfenced && machine.boot !== connectedIn)) return undefined;
      return effect(machine, { what: `${process.name}'s ${what}`, sawVoting: seen, unfenced });
    };
    return world.call(process, 'change', arrive, lost, target.timeoutMs);
  }

  const removed = (through: Machine, machine: Machine, call: Call): ChangeResult =>
    cluster.votes(through) && cluster.remove(machine, call) ? { outcome: 'accepted' } : UNKNOWN;

  const talos: Partial<Talos> = {
    async read(target, names) {
      const answer = await ask(target, (machine) => {
        const resources = Object.fromEntries(names.map((name) => [name, resource(machine, name)]));
        const certificate = machine.stage === 'maintenance' ? { fingerprint: '', notBefore: 0 } : undefined;
        return { resources: resources as Record<(typeof names)[number], Resource[]>, certificate };
      });
      return answer.ok && answer.value.certificate && target.credentials ? fault('unknown-authority') : answer;
    },
    bootId: (target) => ask(target, bootIdOf),
    etcdService: (target) =>
      ask(target, ({ stage, data }) => ({
        state: stage === 'booting' ? 'Waiting' : data ? 'Running' : 'Finished',
        gaveUpJoining: false,
      })),
    etcdDirectory: (target) => ask(target, ({ data }) => (data ? 'data' : 'empty')),
    etcdStatus: (target) =>
      ask(target, (machine) =>
        cluster.votes(machine) ? { memberId: machine.id, leaderId: cluster.members[0]?.id, learner: false } : undefined,
      ),
    etcdMembers: (target) =>
      ask(target, (machine) => {
        if (!cluster.votes(machine)) return undefined;
        sawVoting.set(machine, clock.now);
        return cluster.members.map(({ id, name, address }) => ({
          id,
          hostname: name,
          peerAddresses: [address],
          learner: false,
        }));
      }),
    async apply(target, config, { mode }) {
      const answer = await ask(target, (machine) => {
        if (machine.stage === 'maintenance') cluster.install(machine);
        machine.saved = config;
        if (mode !== 'staged') machine.active = config;
        return mode === 'staged' ? ('staged' as const) : ('live' as const);
      });
      return answer.ok ? { outcome: 'accepted', effect: answer.value } : UNKNOWN;
    },
    reboot: (target) =>
      change('reboot', target, (machine, call) => ok(cluster.restart(machine, call)), fault('silent')),
    upgrade: (target, image, { force = false } = {}) =>
      change('upgrade', target, (machine, call) => legacyUpgrade(world, machine, call, image, force), UNKNOWN),
    pullImage: async (_, name) => ({ outcome: 'accepted', name }),
    installUpgrade: (target, image) =>
      change('install', target, (machine, call) => lifecycleInstall(world, machine, call, image), UNKNOWN),
    reset: (target) =>
      change<ChangeResult>(
        'reset',
        target,
        (machine, call) => {
          cluster.erase(machine, call);
          return { outcome: 'accepted' };
        },
        UNKNOWN,
      ),
    forfeitLeadership: async () => ({ outcome: 'accepted' }),
    leaveEtcd: (target) =>
      change(
        'leave',
        target,
        (machine, call) => {
          const result = removed(machine, machine, call);
          machine.data &&= result.outcome !== 'accepted';
          return result;
        },
        UNKNOWN,
      ),
    removeMember: (target, id) =>
      change('removal', target, (through, call) => removed(through, cluster.all[Number(id) - 1]!, call), UNKNOWN),
  };
  return talos as Talos;
}

/** Every Node is Ready in its machine's present boot, so Kubernetes holds no run back. */
export function kubernetesFor({ cluster }: World): Ports['kubernetes'] {
  return () => ({
    async request(path) {
      const machine = cluster.all.find(({ name }) => path.endsWith(`/nodes/${name}`));
      if (!machine) return { ok: true, value: { metadata: {}, items: [] } };
      const status = { conditions: [{ type: 'Ready', status: 'True' }], nodeInfo: { bootID: bootIdOf(machine) } };
      return { ok: true, value: { metadata: { name: machine.name, resourceVersion: '1' }, status } };
    },
    async close() {},
  });
}
