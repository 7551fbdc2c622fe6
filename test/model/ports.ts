// The store and Talos, as one worker process sees them.
import type { ActivityContext } from '../../src/activities/runtime/context.js';
import type { SecretStore } from '../../src/adapters/store/secret-store.js';
import { fault } from '../../src/adapters/talos/faults.js';
import type { Answer, BootstrapResult, Resource, Target } from '../../src/adapters/talos/port.js';
import type { Talos } from '../../src/adapters/talos/talos.js';
import type { LedgerRecord } from '../../src/domain/bootstrap/record.js';
import { ProblemError } from '../../src/domain/problems.js';
import { LEDGER, LEDGER_KEY, TIMEOUTS } from './inputs.js';
import type { Claim } from './judge.js';
import type { Machine } from './machines.js';
import { permissionMs, rowsReached } from './product.js';
import type { Process, World } from './world.js';

export const EPOCH = Date.UTC(2030, 0, 1);

const unavailable = new ProblemError({
  type: 'StoreUnavailable',
  message: 'The store does not answer.',
  next: 'Bring it back, then start again.',
});
const ok = <T>(value: T): Answer<T> => ({ ok: true, value });
const one = (spec: unknown): Resource[] => [{ id: 'one', spec }];

export function bootIdOf({ name, boot }: Machine): string {
  return `${name}-${boot}`;
}

function resource(world: World, machine: Machine, name: string): Resource[] {
  if (name === 'machineStatus') return one({ stage: machine.stage === 'maintenance' ? 'maintenance' : 'booting' });
  if (name === 'etcdMember')
    return world.machines.isHealthy(machine) ? one({ memberID: machine.data!.members.get(machine) }) : [];
  if (name !== 'discoveredMembers' || !world.discovery) return [];
  const listed = world.machines.all.filter(({ configured }) => configured);
  return listed.map(({ name: id, address }) => ({ id, spec: { machineType: 'controlplane', addresses: [address] } }));
}

function recordIn(world: World): LedgerRecord | undefined {
  const read = world.read(LEDGER_KEY);
  return read.state === 'present' ? (read.fields as LedgerRecord) : undefined;
}

/** What tells the ledger's present claim from any other. Empty where it holds none. */
function lastAttempt(world: World): string {
  const record = recordIn(world);
  const claims = record?.state === 'claimed' || record?.restore?.stage === 'recovering';
  const last = claims ? record?.attempts.at(-1) : undefined;
  return last ? `${last.runId} ${last.at}` : '';
}

export function stepFor(world: World, process: Process): ActivityContext {
  const { clock, machines } = world;
  let claim: Claim | undefined;
  let claimedAt = 0;
  /** The last write of the ledger: its place in the judge's order, its time, and the restore that it held. */
  let wrote = { order: 0, at: 0, restore: undefined as string | undefined };
  let attempt = '';
  let claimStood = false;
  let atStandby = false;
  const checkClaim = (): boolean => (claimStood ||= attempt !== '' && lastAttempt(world) === attempt);
  const chooseServer = (): boolean => (atStandby = world.hasStaleStandby && clock.random() < 0.6);
  const looks = new Map<Machine, { at: number; boot: number }>();

  async function storeCall<T>(kind: 'read' | 'write', effect: () => T): Promise<T> {
    const result = await world.call(
      process,
      kind,
      () => (world.storeDownUntil > clock.now ? undefined : effect()),
      undefined,
    );
    if (result === undefined) throw unavailable;
    return result;
  }

  const store: Pick<SecretStore, 'location' | 'read' | 'write'> = {
    location: 'the model',
    read: ({ key }, version) =>
      storeCall('read', () => {
        checkClaim();
        // A load balancer may choose another server for any look at the ledger, and after any write.
        if (key === LEDGER_KEY && version === undefined) chooseServer();
        return world.read(key, version, atStandby);
      }),
    write: ({ key }, fields, version) =>
      storeCall('write', () => {
        checkClaim();
        chooseServer();
        const result = world.write(key, fields, version);
        if (key === LEDGER_KEY && result.state === 'written' && lastAttempt(world) !== attempt)
          [claim, claimedAt, attempt] = [world.claim(), clock.now, lastAttempt(world)];
        if (key === LEDGER_KEY && result.state === 'written')
          wrote = { order: world.judge.next(), at: clock.now, restore: recordIn(world)?.restore?.token };
        return result;
      }),
  };

  function reach({ address, credentials }: Target): Answer<Machine> {
    const machine = machines.at(address);
    if (machine.stage === 'off' || machine.silentUntil > clock.now) return fault('silent');
    if (!credentials) return machine.stage === 'maintenance' ? ok(machine) : fault('certificate-required');
    return machine.stage === 'maintenance' || machine.stage === 'foreign' ? fault('unknown-authority') : ok(machine);
  }

  function ask<T>(target: Target, answer: (machine: Machine) => Answer<T>): Promise<Answer<T>> {
    const effect = (): Answer<T> => {
      const reached = reach(target);
      return reached.ok ? answer(reached.value) : reached;
    };
    return world.call(process, 'read', effect, fault('dropped'));
  }

  function bootstrap(target: Target, restore?: string): Promise<BootstrapResult> {
    const machine = machines.at(target.address);
    const look = looks.get(machine);
    const inTime = look !== undefined && clock.now - look.at <= permissionMs(TIMEOUTS.call);
    const basis = claim ?? world.claim();
    const unknown: BootstrapResult = { outcome: 'unknown', reason: 'no answer' };
    claim = undefined;
    if (!claimStood) world.judge.violations.push({ kind: 'unclaimed', node: machine.name });
    const effect = (): BootstrapResult => {
      const unfenced = process.thawsAt > claimedAt && inTime && look.boot !== machine.boot;
      const result = reach(target).ok ? machines.bootstrap(machine, { ...basis, unfenced, restore }) : unknown;
      world.note(`${process.runId} calls ${machine.name}${restore ? ' to recover' : ''}: ${result.outcome}`);
      return result;
    };
    return world.call(process, 'bootstrap', effect, unknown, machine);
  }

  const reset: Talos['reset'] = (target) => {
    const machine = machines.at(target.address);
    const permit = wrote;
    const lost = { outcome: 'unknown', reason: 'no answer' } as const;
    const effect = (): Awaited<ReturnType<Talos['reset']>> => {
      if (!reach(target).ok) return lost;
      world.note(`${process.runId} resets ${machine.name}`);
      const formedLater = (machine.data?.call.order ?? 0) > permit.order;
      if (formedLater && process.thawsAt > permit.at) world.judge.excuses.add('unfenced');
      else if (formedLater) world.judge.violations.push({ kind: 'erased', node: machine.name });
      machines.reset(machine);
      return { outcome: 'accepted' };
    };
    return world.call(process, 'reset', effect, lost, machine);
  };

  const talos: Partial<Talos> = {
    read: (target, names) =>
      ask(target, (machine) => {
        const resources = Object.fromEntries(names.map((name) => [name, resource(world, machine, name)]));
        return ok({
          resources: resources as Record<(typeof names)[number], Resource[]>,
          certificate: { fingerprint: 'f', notBefore: 0 },
        });
      }),
    etcdService: (target) =>
      ask(target, ({ stage, data }) =>
        ok({ state: stage === 'mounting' ? 'Waiting' : data ? 'Running' : 'Preparing', gaveUpJoining: false }),
      ),
    // The mount point of a volume that is not mounted yet may well list as empty.
    etcdDirectory: (target) => ask(target, ({ stage, data }) => ok(data && stage === 'up' ? 'data' : 'empty')),
    etcdMembers: (target) =>
      ask(target, (machine) => {
        if (!machines.isHealthy(machine)) return fault('silent');
        return ok(
          [...machine.data!.members].map(([{ name, address }, id]) => ({
            id,
            hostname: name,
            peerAddresses: [address],
            learner: false,
          })),
        );
      }),
    bootId: (target) =>
      ask(target, (machine) => {
        claimStood = false;
        looks.set(machine, { at: clock.now, boot: machine.boot });
        return ok(bootIdOf(machine));
      }),
    bootstrap: (target) => bootstrap(target),
    recover: (target) => bootstrap(target, wrote.restore ?? 'none'),
    reset,
    services: (target) =>
      ask(target, ({ recoveryFailed }) => {
        const failed = { id: 'etcd', state: 'Failed', healthy: false, reason: 'no snapshot', changedAt: 0 };
        return ok(recoveryFailed ? [{ ...failed, cause: 'snapshot-unreadable' as const }] : []);
      }),
    async uploadSnapshot(target) {
      const answer = await ask(target, (machine) => ok((machine.uploaded = machine.stage === 'up')));
      return answer.ok && answer.value
        ? { outcome: 'accepted', bytes: 0, hash: '' }
        : { outcome: 'unknown', reason: 'no answer' };
    },
  };

  const step: Partial<ActivityContext> = {
    store: store as SecretStore,
    talos: talos as Talos,
    ledger: LEDGER,
    runId: process.runId,
    startedAt: EPOCH + process.startedAt,
    memo: {},
    now: () => EPOCH + clock.now,
    // A sleep may always take longer than was asked, and long ones keep the looks few.
    sleep: (ms) => new Promise((resolve) => world.later(process, (ms + clock.random() * 12_000) | 0, resolve)),
    // Row 1 is the store's own error, which the polling takes as a reason to wait.
    waiting({ reason }) {
      if (reason.startsWith('the store')) rowsReached.add(1);
    },
  };
  return step as ActivityContext;
}
