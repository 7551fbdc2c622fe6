import type { EtcdProgress } from '../../adapters/talos/etcd-progress.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { documentsIfYaml } from '../../adapters/talos/yaml.js';
import { at } from '../../domain/config/tree.js';
import type { Spec } from '../../domain/spec/schema.js';
import { type Member, memberOf, membersOf } from '../../domain/spec/views.js';
import { etcdFindings, type EtcdView } from '../../domain/verify/etcd.js';
import { blockedBy, failed, type Finding, nodeFinding, talosctlOn } from '../../domain/verify/report.js';
import { controlTarget } from '../cluster.js';
import type { ActivityContext } from '../runtime/context.js';
import type { Visit } from './nodes.js';

/** An election between two answers looks like a disagreement, and is over by then. */
const ELECTION_MS = 1500;

const DEFAULT_QUOTA = 2 * 2 ** 30;
/** At its quota etcd takes no more writes. */
const FULL_SHARE = 0.8;

function quotaOf(config = ''): number {
  const given = documentsIfYaml(config)
    ?.map((it) => at(it, 'cluster.etcd.extraArgs.quota-backend-bytes'))
    .find(Boolean);
  return Number(given) || DEFAULT_QUOTA;
}

function upkeepFindings(node: Member, { alarms, dbSizeBytes }: EtcdProgress, quota: number): Finding[] {
  const defragment = `Defragment one member at a time with: ${talosctlOn('etcd defrag', node)}, or raise quota-backend-bytes in cluster.etcd.extraArgs`;
  const full = `has an etcd database that fills ${Math.floor((100 * dbSizeBytes) / quota)}% of its quota`;
  return [
    ...alarms.map((alarm) =>
      failed(
        `etcd has raised the alarm ${alarm}, and takes no writes.`,
        `See which member with: talosctl etcd alarm list. ${alarm === 'NOSPACE' ? 'Defragment it' : 'Replace it'}, then run: talosctl etcd alarm disarm`,
      ),
    ),
    ...(dbSizeBytes >= FULL_SHARE * quota ? [nodeFinding('fail', node, full, defragment)] : []),
  ];
}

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

  const upkeep = new Map<string, Finding[]>();
  const quota = quotaOf(controlPlanes.find(({ pinnedConfig }) => pinnedConfig)?.pinnedConfig);
  const ask = async (node: Member, memberId: string): Promise<EtcdView> => {
    const target = controlTarget(step, spec, node.address, credentials);
    const [members, status] = await Promise.all([step.talos.etcdMembers(target), step.talos.etcdProgress(target)]);
    if (status.ok) upkeep.set(node.name, upkeepFindings(node, status.value, quota));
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
      membersOf(spec).filter(({ role }) => role === 'controlplane'),
      views,
    );
  };
  const first = await look();
  const found = first.length === 0 || absent.length > 0 ? first : await step.sleep(ELECTION_MS).then(look);
  return [...absent, ...found, ...[...upkeep.values()].flat()];
}
