import { entryOf, type EtcdMember, judgeEtcd } from '../etcd.js';
import { listOf } from '../problems.js';
import type { Member } from '../spec/views.js';
import { failed, type Finding, nodeFinding, talosctlOn } from './report.js';

/** What one control plane says of its own etcd. Text in place of an answer says why there is none. */
export interface EtcdView {
  node: Member;
  memberId: string;
  members: EtcdMember[] | string;
  status: { leaderId: string | undefined } | string;
}

function membershipFindings(declared: readonly Member[], views: readonly EtcdView[]): Finding[] {
  const health = judgeEtcd(
    views.flatMap(({ node, memberId, members }) =>
      typeof members === 'string' ? [] : [{ ...node, state: 'member', memberId, members }],
    ),
  );
  const { split, witnesses, dissenters } = health;
  const [reference] = witnesses;
  if (!reference) return [];
  const see = `See: ${talosctlOn('etcd members', reference)}`;
  if (split) {
    return [
      failed(
        `The control planes form separate etcd clusters: ${split}.`,
        `Choose the one to keep, and reset the others' nodes. ${see}`,
      ),
    ];
  }

  const findings = dissenters.map((node) =>
    nodeFinding(
      'fail',
      node,
      `reports other etcd members than ${reference.name}`,
      `See: ${talosctlOn('etcd members', node)}`,
    ),
  );
  const unclaimed = new Set(health.members);
  for (const node of declared) {
    const entry = entryOf(health, { ...node, memberId: views.find((view) => view.node.name === node.name)?.memberId });
    if (entry) unclaimed.delete(entry);
    if (!entry) findings.push(nodeFinding('fail', node, 'is not an etcd member', see));
    else if (entry.learner) findings.push(nodeFinding('fail', node, 'is an etcd learner, and has no vote', see));
  }
  for (const { id, hostname, peerAddresses } of unclaimed) {
    const message = `etcd has the member ${hostname || id} (${listOf(peerAddresses)}), which is no control plane of the spec.`;
    findings.push(
      failed(
        message,
        `Declare it; or take it out, adding --gone if it is gone for good, with: firstboot remove ${peerAddresses[0] ?? id}`,
      ),
    );
  }
  return findings;
}

function leaderFindings(views: readonly EtcdView[]): Finding[] {
  const known = views.flatMap(({ node, status }) =>
    typeof status === 'string' ? [] : [{ node, leaderId: status.leaderId }],
  );
  const reference = known.find(({ leaderId }) => leaderId !== undefined);
  return known.flatMap(({ node, leaderId }) => {
    if (leaderId !== undefined && leaderId === reference?.leaderId) return [];
    const evidence =
      leaderId === undefined ? 'has no etcd leader' : `follows another etcd leader than ${reference?.node.name}`;
    return [nodeFinding('fail', node, evidence, `See: ${talosctlOn('etcd status', node)}`)];
  });
}

/** Whether the control planes that could be asked agree on one leader and on exactly the declared voting members. */
export function etcdFindings(declared: readonly Member[], views: readonly EtcdView[]): Finding[] {
  const unread = views.flatMap(({ node, members, status }) => {
    const reason = [members, status].find((answer) => typeof answer === 'string');
    if (reason === undefined) return [];
    return [
      nodeFinding(
        'unknown',
        node,
        `did not tell the state of its etcd: ${reason}`,
        `See: ${talosctlOn('service etcd', node)}`,
      ),
    ];
  });
  return [...membershipFindings(declared, views), ...leaderFindings(views), ...unread];
}
