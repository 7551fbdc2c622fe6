import type { TalosCredentials } from '../../adapters/talos/port.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type Member, memberOf } from '../../domain/spec/views.js';
import { etcdFindings, type EtcdView } from '../../domain/verify/etcd.js';
import { blockedBy, type Finding, nodeFinding, talosctlOn } from '../../domain/verify/report.js';
import { controlTarget } from '../cluster.js';
import type { ActivityContext } from '../runtime/context.js';
import type { Visit } from './nodes.js';

/** An election between two answers looks like a disagreement, and is over by then. */
const ELECTION_MS = 1500;

export async function checkEtcd(
  step: ActivityContext,
  spec: Spec,
  credentials: TalosCredentials,
  visits: readonly Visit[],
): Promise<Finding[]> {
  const controlPlanes = visits
    .filter(({ node }) => node.role === 'controlplane')
    .map((visit) => ({ ...visit, member: memberOf(spec, visit.node) }));
  const absent = controlPlanes.flatMap(({ contact, nodes, member, etcdMemberId }) => {
    if (contact !== 'ours') return nodes.map(blockedBy);
    return etcdMemberId === undefined
      ? [nodeFinding('fail', member, 'is not a healthy etcd member', `See: ${talosctlOn('service etcd', member)}`)]
      : [];
  });

  const ask = async (node: Member, memberId: string): Promise<EtcdView> => {
    const target = controlTarget(step, spec, node.address, credentials);
    const [members, status] = await Promise.all([step.talos.etcdMembers(target), step.talos.etcdStatus(target)]);
    return {
      node,
      memberId,
      members: members.ok ? members.value : members.reason,
      status: status.ok ? status.value : status.reason,
    };
  };
  // These calls hang on a node whose etcd is not running, so only healthy members are asked.
  const look = async (): Promise<Finding[]> => {
    const views = await Promise.all(
      controlPlanes.flatMap(({ member, etcdMemberId }) =>
        etcdMemberId === undefined ? [] : [ask(member, etcdMemberId)],
      ),
    );
    return etcdFindings(
      controlPlanes.map(({ member }) => member),
      views,
    );
  };
  const first = await look();
  return [...absent, ...(first.length === 0 || absent.length > 0 ? first : await step.sleep(ELECTION_MS).then(look))];
}
