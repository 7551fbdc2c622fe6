// What Kubernetes and the ledger say, against the spec.
import type { LedgerView } from '../bootstrap/record.js';
import { COREDNS_ADVICE, lifterOf, networkTaints } from '../health/network.js';
import { listOf } from '../problems.js';
import { type DaemonSetRollout, type KubernetesNode, matchNodes, rolloutShortfall } from '../readiness.js';
import { CORDON_ANNOTATION } from '../roll/record.js';
import type { Member } from '../spec/views.js';
import { blockedBy, failed, type Finding, nodeFinding, talosctlOn, unknown } from './report.js';

export function kubernetesFindings(members: readonly Member[], nodes: readonly KubernetesNode[]): Finding[] {
  const { declared, undeclared } = matchNodes(members, nodes);
  const absent = declared.flatMap(({ member, node }) => (node ? [] : [member.name]));
  const strangers = undeclared.map(({ name, addresses, leftBy: heir }) => {
    const fail = (evidence: string, next: string): Finding =>
      nodeFinding('fail', { name, address: listOf(addresses, 2) || 'no address' }, evidence, next);
    const remove = `kubectl delete node ${name}`;
    // A machine that does not answer cannot claim a Node at its second address.
    if (!heir && absent.length > 0)
      return fail(
        'is a Kubernetes node that the spec does not declare',
        `It may be the Node of ${listOf(absent, 3)}, so leave its machine as it is until that is settled.`,
      );
    // A new hostname leaves the old Node at the address of a machine that must not be reset.
    return heir
      ? fail(
          `is a second Kubernetes node at the address of ${heir.name}, as after a new hostname`,
          `Leave the machine as it is. If this is its old name, run: ${remove}`,
        )
      : fail(
          'is a Kubernetes node that the spec does not declare',
          `Add it to the cluster file; or take it out with: firstboot remove ${name}`,
        );
  });
  const own = declared.flatMap(({ member, node }) => {
    const fail = (evidence: string, next: string): Finding[] => [nodeFinding('fail', member, evidence, next)];
    if (!node) return fail('is not a Kubernetes node', `See: ${talosctlOn('logs kubelet', member)}`);
    if (!node.ready) return fail('is not Ready in Kubernetes', `See: kubectl describe node ${node.name}`);
    const taints = networkTaints(node);
    if (taints[0]) return fail(`keeps the taint ${listOf(taints)}, so no new pod runs on it`, lifterOf(taints[0]).next);
    if (!node.cordoned) return [];
    return CORDON_ANNOTATION in node.annotations
      ? fail('is cordoned by a roll that did not finish', 'Finish that roll with: firstboot up')
      : fail('is cordoned', `Once work on it is over, run: kubectl uncordon ${node.name}`);
  });
  return [...strangers, ...own];
}

/** Where no node is Ready and uncordoned, the findings on the nodes say it all. */
export function coreDnsFindings(shortfall: string | undefined, nodes: readonly KubernetesNode[]): Finding[] {
  if (!shortfall || !nodes.some(({ ready, cordoned }) => ready && !cordoned)) return [];
  return [failed(`CoreDNS does not serve, so no pod resolves a name: ${shortfall}.`, COREDNS_ADVICE)];
}

export function cniFindings(daemonSet: string, rollout: DaemonSetRollout, absent = 0): Finding[] {
  const shortfall = rolloutShortfall(rollout, absent);
  if (!shortfall) return [];
  const [namespace, name] = daemonSet.split('/');
  return [
    failed(
      `The CNI's DaemonSet ${daemonSet} has not rolled out: ${shortfall}.`,
      `See: kubectl -n ${namespace} describe daemonset ${name}`,
    ),
  ];
}

/** `uid` is that of the namespace kube-system, or why it could not be read. */
export function identityFindings(
  ledger: Exclude<LedgerView, { state: 'unreadable' }>,
  uid: string | Finding,
): Finding[] {
  const record = 'If this is the cluster that you mean, record it with: firstboot up';
  if (ledger.state === 'conflict')
    return [failed(`The ledger record ${ledger.reason}.`, 'Restore its last good version in the store.')];
  if (ledger.state === 'absent') {
    return [failed('The ledger has no record of this cluster.', `Check FIRSTBOOT_LEDGER_PATH. ${record}`)];
  }
  const { state, kubeSystemUid, restore } = ledger.record;
  if (state === 'restoring')
    return [
      failed(
        `A restore of the backup ${restore?.snapshot} is unfinished.`,
        `Finish it with: firstboot restore --snapshot ${restore?.snapshot}`,
      ),
    ];
  if (state !== 'confirmed')
    return [
      failed(
        `The ledger record of this cluster is ${state}, not confirmed.`,
        'Finish its first boot with: firstboot up',
      ),
    ];
  if (typeof uid !== 'string') return [blockedBy(uid)];
  if (kubeSystemUid === undefined)
    return [unknown('The ledger record holds no kube-system UID to compare with.', record)];
  if (kubeSystemUid === uid) return [];
  return [
    failed(
      `The cluster was replaced under the same secrets: its kube-system UID is ${uid}, and the ledger records ${kubeSystemUid}.`,
      'If this store is from before a rebuild, bring in a newer export with firstboot store import. To keep the cluster that runs, run: firstboot up. For the recorded one, run: firstboot restore',
    ),
  ];
}
