import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { toMs } from '../../../src/domain/duration.js';
import type { EtcdMember } from '../../../src/domain/etcd.js';
import { CORDON_ANNOTATION } from '../../../src/domain/roll/record.js';
import type { Member } from '../../../src/domain/spec/views.js';
import {
  asDelivered,
  type Change,
  mergeChanges,
  messageOf,
  withFinding,
} from '../../../src/domain/verify/alert-log.js';
import { identityFindings, kubernetesFindings } from '../../../src/domain/verify/cluster.js';
import { etcdFindings, type EtcdView } from '../../../src/domain/verify/etcd.js';
import { isAboutToExpire, nextScheduledRun, renewAt } from '../../../src/domain/verify/lifetimes.js';
import { failed, nodeFinding, problemsIn, reportOf, resultOf, unknown } from '../../../src/domain/verify/report.js';
import { blankRecord } from '../../../src/domain/bootstrap/record.js';

const iso = (ms: number): string => new Date(ms).toISOString();
const seen = (second: number, state: Change['state'], reasons: string[] = []) => ({
  id: `run-${second}`,
  at: iso(second * 1000),
  state,
  reasons,
});

describe('the report', () => {
  test('a failure outweighs an unknown and comes first, and a cause that blocks several checks is told once', () => {
    const sealed = unknown('Sealed.', '');
    const report = reportOf('lab', 0, [
      resultOf('nodes', [sealed]),
      resultOf('etcd', [sealed, failed('No leader.', '')]),
    ]);
    expect([report.state, ...report.checks.map(({ outcome }) => outcome)]).toEqual(['degraded', 'unknown', 'fail']);
    expect(problemsIn(report).map(({ type }) => type)).toEqual(['ClusterDegraded', 'VerifyInconclusive']);
  });

  test('a thousand failing nodes stay a small payload', () => {
    const findings = Array.from({ length: 1000 }, (_, i) =>
      nodeFinding('fail', { name: `w${i}`, address: '192.0.2.1' }, 'is unreachable', 'Look.'),
    );
    const result = resultOf('nodes', findings);
    expect(result.findings.at(-1)?.message).toMatch(/900 more findings, on w100, w101/);
    expect(JSON.stringify(result).length).toBeLessThan(20_000);
  });
});

describe('the alert log', () => {
  test('runs that each know only the last copy and some older one deliver every change once, in order', () => {
    const run = fc.record({
      state: fc.constantFrom('healthy', 'degraded', 'inconclusive'),
      webhookUp: fc.boolean(),
      stale: fc.nat(),
    });
    fc.assert(
      fc.property(fc.array(run, { maxLength: 18 }), (runs) => {
        const copies: Change[][] = [[]];
        const got: string[] = [];
        for (const [second, { state, webhookUp, stale }] of [
          ...runs,
          { state: 'healthy', webhookUp: true, stale: 0 } as const,
        ].entries()) {
          const log = withFinding(mergeChanges(copies[stale % copies.length]!, copies.at(-1)!), seen(second, state));
          if (webhookUp) got.push(...log.filter(({ delivered }) => !delivered).map((change) => change.state));
          copies.push(webhookUp ? log.map(asDelivered) : log);
        }
        const states = ['healthy', ...runs.map(({ state }) => state), 'healthy'];
        expect(got).toEqual(states.filter((state, i) => i > 0 && state !== states[i - 1]));
      }),
      { seed: 5 },
    );
  });

  test('two runs that see one change without knowing of each other make one change', () => {
    const first = withFinding([], seen(1, 'inconclusive'));
    const second = withFinding([], seen(2, 'inconclusive')).map(asDelivered);
    expect(mergeChanges(first, second)).toMatchObject([{ id: 'run-1', delivered: true }]);
  });

  test('a slow run does not overrule one that began after it', () => {
    const log = withFinding([], seen(5, 'degraded'));
    expect(withFinding(log, seen(4, 'healthy'))).toEqual(log);
  });

  test("Slack's mentions and links stay text", () => {
    const [change] = withFinding([], seen(1, 'degraded', ['<!channel> & <http://x|y> is down.']));
    expect(messageOf('lab', change!, 'healthy')).toMatchObject({
      mrkdwn: false,
      text: expect.stringContaining('- &lt;!channel&gt; &amp; &lt;http://x|y&gt; is down.'),
    });
  });
});

describe('etcd', () => {
  const declared = [1, 2, 3].map((n): Member => ({
    name: `cp${n}`,
    role: 'controlplane',
    address: `192.0.2.${n}`,
    clusterAddress: `192.0.2.${n}`,
  }));
  const member = (n: number, learner = false): EtcdMember => ({
    id: `${n}`,
    hostname: `cp${n}`,
    peerAddresses: [`192.0.2.${n}`],
    learner,
  });
  const all = [member(1), member(2), member(3)];
  const judged = (members: EtcdMember[], last: Partial<EtcdView> = {}): string[] => {
    const views = declared.map((node, i) => ({
      node,
      memberId: `${i + 1}`,
      members,
      status: { leaderId: '1' },
      ...(i === 2 && last),
    }));
    return etcdFindings(declared, views).map(({ outcome, message }) => `${outcome}: ${message}`);
  };

  test('agreement passes', () => expect(judged(all)).toEqual([]));

  test.each<[string, EtcdMember[], Partial<EtcdView>, RegExp]>([
    ['a learner', [member(1), member(2), member(3, true)], {}, /^fail: cp3 .* learner/],
    ['an undeclared member', [...all, member(4)], {}, /^fail: etcd has the member cp4/],
    ['a missing member', all.slice(0, 2), {}, /^fail: cp3 .* is not an etcd member/],
    ['a different list', all, { members: all.slice(1) }, /^fail: cp3 .* other etcd members than cp1/],
    ['two clusters', all.slice(0, 2), { members: all.slice(2) }, /^fail: .* separate etcd clusters/],
    ['two leaders', all, { status: { leaderId: '3' } }, /^fail: cp3 .* another etcd leader/],
    ['no leader', all, { status: { leaderId: undefined } }, /^fail: cp3 .* no etcd leader/],
    ['a call without an answer', all, { members: 'no answer' }, /^unknown: cp3 .* no answer/],
  ])('%s is named', (_, members, last, expected) =>
    expect(judged(members, last)).toEqual([expect.stringMatching(expected)]),
  );
});

test("neither a declared machine's old Node nor a roll's cordon gets advice that would do harm", () => {
  const w1: Member = { name: 'w1', role: 'worker', address: '192.0.2.1', clusterAddress: '192.0.2.1' };
  const node = { addresses: [w1.address], controlPlane: false, cordoned: false, bootId: undefined, annotations: {} };
  const findings = kubernetesFindings(
    [w1],
    [
      { ...node, name: 'old', ready: false },
      { ...node, name: 'new', ready: true, cordoned: true, annotations: { [CORDON_ANNOTATION]: 'true' } },
    ],
  );
  expect(findings.map(({ next }) => next)).toEqual([
    'Leave the machine as it is. If this is its old name, run: kubectl delete node old',
    'Finish that roll with: firstboot up',
  ]);
});

test('identity passes only on a confirmed record with the same UID', () => {
  const outcome = (record: object, uid: Parameters<typeof identityFindings>[1] = 'a') =>
    identityFindings(
      { state: 'present', version: 1, record: { ...blankRecord('lab'), kubeSystemUid: 'a', ...record } },
      uid,
    )[0]?.outcome;
  expect([
    outcome({}),
    outcome({}, 'b'),
    outcome({ state: 'retired' }),
    outcome({ kubeSystemUid: undefined }),
    outcome({}, failed('Refused.', '')),
  ]).toEqual([undefined, 'fail', 'fail', 'unknown', 'unknown']);
  expect(identityFindings({ state: 'absent', version: 0 }, 'a')[0]?.outcome).toBe('fail');
});

test.each(['3s', '1h', '365d'])(
  'a kubeconfig that lasts %s is due after two thirds, before verify objects to it',
  (life) => {
    const expiry = { credential: 'kubeconfig', notBefore: iso(-10_000), notAfter: iso(toMs(life)) } as const;
    expect(renewAt(expiry)).toBe((toMs(life) * 2) / 3);
    expect([isAboutToExpire(expiry, renewAt(expiry)), isAboutToExpire(expiry, toMs(life) * 0.95)]).toEqual([
      false,
      true,
    ]);
  },
);

test('a start of the schedule that a closing run could overlap is not counted on', () => {
  expect([nextScheduledRun(10_000, 60_000), nextScheduledRun(58_000, 60_000)]).toEqual([60_000, 120_000]);
});
