import { describe, expect, test } from '@jest/globals';
import type { ControlPlaneEvidence } from '../../../src/domain/etcd.js';
import { type ChangeInput, judgeChange } from '../../../src/domain/roll/change.js';
import { batches } from '../../../src/domain/roll/order.js';
import { quorumRisk } from '../../../src/domain/roll/quorum.js';
import { type NodePlan } from '../../../src/domain/plan/plan.js';

const node = { name: 'cp1', address: '192.0.2.1', mode: 'auto' } as const;
const main = (machine: object = {}, cluster: object = {}) => ({
  machine: { type: 'controlplane', ...machine },
  cluster,
});
const judge = (live: unknown[], pinned: unknown[], more: Partial<ChangeInput> = {}) =>
  judgeChange({ node, live, pinned, talosVersion: 'v1.12.6', onMesh: false, ...more });

describe('a change', () => {
  test.each([
    ['machine.files', [main({ files: [{}] })], 'reboot', 'reboot'],
    ['a live feature', [main({ features: { kubePrism: { enabled: true } } })], 'live', 'live'],
    ['another feature', [main({ features: { diskQuotaSupport: true } })], 'reboot', 'reboot'],
    ['cluster', [main({}, { proxy: { disabled: true } })], 'live', 'live'],
    ['the base runtime spec', [main({ baseRuntimeSpecOverrides: { a: 1 } })], 'reboot', 'live'],
    ['an EnvironmentConfig', [main(), { kind: 'EnvironmentConfig' }], 'reboot', 'reboot'],
    ['a SecurityProfileConfig', [main(), { kind: 'SecurityProfileConfig' }], 'reboot', 'reboot'],
    ["etcd's arguments", [main({}, { etcd: { extraArgs: { 'heartbeat-interval': '200' } } })], 'reboot', 'reboot'],
    ["etcd's image", [main({}, { etcd: { image: 'registry.example/etcd:v3.6.7' } })], 'reboot', 'reboot'],
  ])('to %s reboots where that Talos needs it', (_, pinned, older, newer) => {
    expect(['v1.13.9', 'v1.14.0-rc.1'].map((talosVersion) => judge([main()], pinned, { talosVersion }).effect)).toEqual(
      [older, newer],
    );
  });

  test.each([
    ['role', main({ type: 'worker' })],
    ['machine.ca.key', main({ ca: { key: 'b' } })],
    ['cluster.etcd.ca.crt', main({}, { etcd: { ca: { crt: 'b' } } })],
    ['cluster.secretboxEncryptionSecret', main({}, { secretboxEncryptionSecret: 'b' })],
  ])('of %s is refused', (what, pinned) => {
    expect(judge([main()], [pinned]).problems).toMatchObject([
      { type: 'InvalidConfig', message: expect.stringContaining(what) },
    ]);
  });

  test('to the layout of Talos 1.14 is refused only if a secret changes on the way', () => {
    const pem = '-----BEGIN KEY-----\nabc\n-----END KEY-----\n';
    const live = [main({}, { ca: { key: btoa(pem) }, secretboxEncryptionSecret: 'box' })];
    const moved = (secret: string) => [
      main(),
      { kind: 'KubeAPIServerCAConfig', issuingCA: { key: pem } },
      {
        kind: 'KubeEtcdEncryptionConfig',
        config: { resources: [{ providers: [{ secretbox: { keys: [{ name: 'key2', secret }] } }] }] },
      },
    ];
    expect([judge(live, moved('box')).problems.length, judge(live, moved('other')).problems.length]).toEqual([0, 1]);
  });

  test('of Kubernetes may go up but not down, by number', () => {
    const at = (tag: string) => [main({}, { apiServer: { image: `k:${tag}` } })];
    expect([
      judge(at('v1.34.9'), at('v1.34.10')).problems.length,
      judge(at('v1.34.10'), at('v1.34.9')).problems.length,
    ]).toEqual([0, 1]);
  });

  test('that needs a reboot is refused for a container, unless it is only staged', () => {
    const pinned = [main({ files: [{}] })];
    const inMode = (mode: 'auto' | 'staged') =>
      judge([main()], pinned, { platform: 'container', node: { ...node, mode } });
    expect([inMode('auto').problems, inMode('staged').problems]).toMatchObject([[{ type: 'InvalidConfig' }], []]);
  });

  test('of a mesh key that carries cluster traffic must come alone', () => {
    const link = (privateKey: string) => ({ kind: 'WireguardConfig', name: 'wg0', privateKey });
    const live = [main(), link('a')];
    expect(judge(live, [main(), link('b')], { onMesh: true })).toMatchObject({ rekey: 'own', problems: [] });
    expect(judge(live, [main({ env: { A: '1' } }), link('b')], { onMesh: true }).problems).toHaveLength(1);
    expect(judge(live, [main({ env: { A: '1' } }), link('b')]).problems).toEqual([]);
  });
});

describe('the quorum guard', () => {
  /** A letter for each control plane: Healthy, Down, Wiped, Learner, New, Broken, or Mute, which lists no members. */
  function evidenceOf(states: string): ControlPlaneEvidence[] {
    const all = states
      .split('')
      .map((state, index) => ({ state, id: `${index}`, name: `cp${index + 1}`, address: `192.0.2.${index + 1}` }));
    const members = all
      .filter(({ state }) => state !== 'N')
      .map(({ state, id, name, address }) => ({
        id,
        hostname: name,
        peerAddresses: [address],
        learner: state === 'L',
      }));
    return all.map(({ state, id, name, address }) => {
      if (state === 'H' || state === 'M')
        return { name, address, state: 'member', memberId: id, members: state === 'H' ? members : undefined };
      return state === 'D'
        ? { name, address, state: 'unknown', reason: 'no answer' }
        : { name, address, state: state === 'L' || state === 'B' ? 'data' : 'maintenance' };
    });
  }

  test.each([
    ['HHH', true, false, 'go'],
    ['HHD', true, true, 'wait'],
    ['HHD', false, false, 'wait'],
    ['HHW', true, false, 'wait'],
    ['HHM', true, false, 'wait'],
    ['DHH', true, false, 'go'],
    ['HHHN', true, false, 'go'],
    ['HHHD', true, false, 'wait'],
    ['HHHHD', true, false, 'go'],
    ['HHL', true, false, 'refuse'],
    ['HNN', true, false, 'refuse'],
    ['H', false, false, 'go'],
    ['HH', true, true, 'go'],
    ['MDD', true, true, 'wait'],
    ['BBB', true, true, 'go'],
    ['BBB', true, false, 'wait'],
    ['BBD', true, true, 'wait'],
  ])('on %s, with a reboot %s and allowDowntime %s, says of the first: %s', (states, down, allowDowntime, verdict) => {
    const risk = quorumRisk(node, evidenceOf(states), { down, allowDowntime });
    expect(!risk ? 'go' : risk.final ? 'refuse' : 'wait').toBe(verdict);
  });
});

test.each([1, 7, 100])('1,000 workers go in batches of %d, with an unfinished one alone and first', (size) => {
  const workers = Array.from(
    { length: 1000 },
    (_, index) =>
      ({ name: `w${index}`, role: 'worker', action: 'update', change: { resumed: index === 500 } }) as NodePlan,
  );
  const all = batches({ spec: { roll: { workerBatch: size } }, kubernetes: { state: 'unknown' } }, workers);
  expect(all[0]?.map(({ name }) => name)).toEqual(['w500']);
  expect(Math.max(...all.map(({ length }) => length))).toBe(size);
  expect(new Set(all.flat()).size).toBe(1000);
});
