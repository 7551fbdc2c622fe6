// The samples are what the real talosctl prints for simulated machines.
import { beforeAll, describe, expect, test } from '@jest/globals';
import type { Cluster } from '../../../src/activities/cluster.js';
import { gatherEvidence } from '../../../src/activities/evidence.js';
import { createTalos, type Talos } from '../../../src/adapters/talos/talos.js';
import { Talosctl, targetArguments } from '../../../src/adapters/talos/talosctl.js';
import { bootIdOf } from '../../../src/adapters/talos/values.js';
import { bootstrapResultOf, type Exit, healthResultOf, validationOf } from '../../../src/adapters/talos/verdicts.js';
import { freshRange } from '../../support/addresses.js';
import { clusterConfigs } from '../../support/configs.js';
import { readDirectory, readMembers, readResources, readService, readStatus } from '../../support/talosctl-output.js';
import { cutsOf, RUNS, simulators, targetAt } from './support.js';
import fc from 'fast-check';

const start = simulators();
const range = freshRange();
const addresses = range.take(3);
const configs = clusterConfigs({ endpoint: range.at(100) });
const target = targetAt(addresses[0]!, configs.talosconfig);
const COMMANDS = {
  list: 'list /var/lib/etcd',
  service: 'service etcd',
  bootId: 'read /proc/sys/kernel/random/boot_id',
  members: 'etcd members',
  status: 'etcd status',
  links: 'get links -o json',
  health: `health --control-plane-nodes=${addresses.join()}`,
  bootstrap: 'bootstrap',
};
const printed = {} as Record<keyof typeof COMMANDS, Exit>;
const exit = (code: number, stderr: string, stdout = '') => ({ ok: true, value: { code, stdout, stderr } }) as const;
let sim: Awaited<ReturnType<typeof start>>;

beforeAll(async () => {
  sim = await start({
    running: true,
    machines: addresses.map((address, i) => ({
      address,
      config: configs.config({ role: 'controlplane', hostname: `cp${i}` }),
    })),
  });
  for (const [name, command] of Object.entries(COMMANDS)) {
    const answer = await new Talosctl('talosctl').run([...command.split(' '), ...targetArguments(target)], target);
    if (!answer.ok) throw new Error(answer.reason);
    printed[name as keyof typeof COMMANDS] = answer.value;
  }
});

/** Noise, and real output of any command with its lines shuffled, dropped or damaged. */
const unexpected = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.gen().map((pick) => {
    const lines = Object.values(printed).flatMap(({ stdout, stderr }) => (stdout + stderr).split('\n').slice(0, 6));
    const line = fc.tuple(fc.constantFrom(...lines), fc.nat(200), fc.constantFrom('\n', '\n', '\r\n', ''));
    return pick(() => fc.array(line, { maxLength: 5 }))
      .map(([text, length, end]) => text.slice(0, length) + end)
      .join('');
  }),
);

describe('output that is cut short', () => {
  test('gives the whole answer or none, for a service, a boot id and a status', () => {
    for (const [read, { stdout }] of [
      [readService, printed.service],
      [bootIdOf, printed.bootId],
      [readStatus, printed.status],
    ] as const) {
      expect(read(stdout)).toBeDefined();
      for (const cut of cutsOf(stdout)) expect([undefined, read(stdout)]).toContainEqual(read(cut));
    }
  });

  test('gives no list when it ends within an entry, and never an entry that was not printed', () => {
    for (const [read, { stdout }, end] of [
      [readMembers, printed.members, /\n$/],
      [readResources, printed.links, /^$|\n\}\n?$/],
    ] as const) {
      const whole: unknown[] = read(stdout) ?? [];
      expect(whole.length).toBeGreaterThan(1);
      for (const cut of cutsOf(stdout).filter((text) => read(text))) {
        expect([end.test(cut), read(cut)]).toEqual([true, whole.slice(0, read(cut)?.length)]);
      }
    }
  });

  test('is never healthy before the last check has passed, and never unhealthy', () => {
    const { code, stderr } = printed.health;
    expect(healthResultOf(exit(code, stderr))).toEqual({ verdict: 'healthy' });
    const verdicts = cutsOf(stderr.trimEnd()).flatMap((cut) =>
      [0, 1, 2].map((status) => healthResultOf(exit(status, cut)).verdict),
    );
    expect(new Set(verdicts)).toEqual(new Set(['none']));
  });

  test('never turns a refused bootstrap into one that was accepted or may be sent again soon', () => {
    const outcomes = [...cutsOf(printed.bootstrap.stderr), printed.bootstrap.stderr].map(
      (cut) => bootstrapResultOf(exit(printed.bootstrap.code, cut)).outcome,
    );
    expect([...new Set(outcomes)]).toEqual(['unknown', 'exists']);
  });
});

describe('a listing of the etcd directory that is cut short', () => {
  test('reads as empty only when it ends exactly after the directory itself', () => {
    for (const stdout of [printed.list.stdout, '.\nmember\n']) {
      expect(readDirectory(stdout)).toBe('data');
      const misread = cutsOf(stdout).filter((cut) => readDirectory(cut) !== undefined);
      expect(misread).toEqual([stdout.slice(0, stdout.indexOf('.\n') + 2)]);
    }
  });

  test('is then still unknown, because a node whose etcd runs is never taken for empty', async () => {
    const real = createTalos();
    const talos: Talos = { ...real, etcdDirectory: () => Promise.resolve({ ok: true, value: 'empty' }) };
    const spec = { cluster: 'lab', timeouts: { call: '1m' } };
    for (const address of addresses.slice(1)) sim.machine(address).powerOff();
    await sim.until(() => !sim.machine(target.address).etcd.healthy);
    const stateWith = async (port: Talos) =>
      (
        await gatherEvidence({ talos: port, spec, credentials: async () => target.credentials } as Cluster, [
          { name: 'cp0', address: target.address },
        ])
      )[0]?.state;
    expect([await stateWith(real), await stateWith(talos)]).toEqual(['data', 'unknown']);
  });
});

describe('unexpected output', () => {
  test('makes no reader throw, and is never an empty directory, a valid config or a healthy cluster', () => {
    const property = fc.property(unexpected, fc.nat(2), (text, code) => {
      for (const read of [readResources, readService, bootIdOf, readMembers, readStatus]) read(text);
      expect(readDirectory(text) === 'empty').toBe(/^(NODE +NAME\n\S+ +)?\.\n$/.test(text));
      expect(readMembers(text)).not.toEqual([]);
      expect(readResources(text)?.length === 0).toBe(text.trim() === '');
      expect(validationOf(exit(code, text, text), 'a: b').verdict).not.toBe('valid');
      expect(healthResultOf(exit(code, text)).verdict).toBe('none');
      expect(['unknown', 'exists']).toContain(bootstrapResultOf(exit(1 + code, text)).outcome);
    });
    fc.assert(property, { ...RUNS, numRuns: 3000 });
  });

  test('is never quoted in a reason', () => {
    const codes = fc.constantFrom(
      'Unavailable',
      'Unknown',
      'Internal',
      'PermissionDenied',
      'FailedPrecondition',
      'DeadlineExceeded',
      'Marked',
    );
    const property = fc.property(
      codes,
      fc.constantFrom('', 'waiting for Marked: x\n', 'waiting for apid to be ready: x\n'),
      fc.nat(2),
      (name, before, code) => {
        const run = exit(code, `${before}rpc error: code = ${name} desc = Marked\n`, 'Marked\n');
        expect(JSON.stringify([bootstrapResultOf(run), healthResultOf(run)])).not.toContain('Marked');
      },
    );
    fc.assert(property, RUNS);
  });
});
