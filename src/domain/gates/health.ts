// What the gates know of a cluster's workloads and storage. None of it is a message that an operator has written.
import { groupsOf } from '../group.js';
import { BUILT_IN_GATES } from '../spec/roll.js';

/** A Deployment, a StatefulSet or a DaemonSet. */
export interface Workload {
  /** Such as "DaemonSet kube-system/cilium". */
  id: string;
  wanted: number;
  available: number;
}

/** An operator's pod, and the Node that it runs on or is tied to. */
export interface Daemon {
  node: string | undefined;
  ready: boolean;
}

export interface CephCluster {
  id: string;
  health: string | undefined;
  /** The names of the checks that it has raised. */
  checks: string[];
  /** Rook asks Ceph once a minute, so only a change in this shows that `health` is newer than a reboot. */
  lastChecked: string | undefined;
  /** Its OSDs and monitors. */
  daemons: Daemon[];
  /** The budgets with which Rook holds the other failure domains until the placement groups are clean. */
  holding: string[];
}

export interface LonghornVolume {
  id: string;
  state: string;
  robustness: string;
  /** A `failed` replica has had the data, and may be all that is left of it. */
  replicas: { node: string; state: 'good' | 'failed' | 'new' }[];
}

/** A CloudNativePG cluster that is not hibernated. */
export interface Database {
  id: string;
  phase: string;
  wanted: number;
  ready: number;
  switching: boolean;
  daemons: Daemon[];
}

export interface Storage {
  ceph: CephCluster[];
  longhorn: LonghornVolume[];
  /** Whether Longhorn's node-drain-policy keeps a drain from ending where a node has a volume's last replica. */
  keepsLastReplica: boolean;
  cnpg: Database[];
}

/** Why a gate is not passed. `reason` is a clause that names the object. */
export interface Objection {
  gate: (typeof BUILT_IN_GATES)[number] | 'own';
  reason: string;
  /** Set where there was no answer. */
  unknown?: true;
  /** Set where only the release of a held node ends it. */
  byHold?: true;
}

export interface Health extends Storage {
  workloads: Workload[];
  /** The user's own gates that are not passed, and each gate whose objects could not be read. */
  others: Objection[];
}

export function nodesWith(
  { replicas }: LonghornVolume,
  ...states: LonghornVolume['replicas'][number]['state'][]
): string[] {
  return replicas.flatMap(({ node, state }) => (states.includes(state) ? node : []));
}

/** By Node, the volumes and clusters of which it holds a copy. */
export function copiesByNode({ ceph, longhorn, cnpg }: Storage): Map<string, string[]> {
  const copies = [
    ...[...ceph, ...cnpg].flatMap(({ id, daemons }) => daemons.map(({ node = '' }) => ({ id, node }))),
    ...longhorn.flatMap(({ id, replicas }) => replicas.map(({ node }) => ({ id, node }))),
  ];
  return new Map(groupsOf(copies, ({ node }) => node).map((own) => [own[0].node, own.map(({ id }) => id)]));
}

/** The volumes that would be lost with this Node. */
export function lastCopiesOn({ longhorn }: Pick<Storage, 'longhorn'>, node: string): string[] {
  return longhorn.flatMap((volume) => {
    const good = nodesWith(volume, 'good');
    const left = good.length > 0 ? good : nodesWith(volume, 'failed');
    const isLast = good.length > 0 ? left.every((it) => it === node) : left.includes(node);
    return isLast && volume.state !== 'deleting' ? volume.id : [];
  });
}

export interface Budget {
  id: string;
  /** As the disruption controller counts them. Missing until it has. */
  expectedPods: number | undefined;
  desiredHealthy: number | undefined;
}

/** A pod that a drain would evict, and that some budget covers. */
export interface CoveredPod {
  name: string;
  labels: Record<string, string>;
  budgets: Budget[];
}

export function databaseId(namespace: string | undefined, name: string | undefined): string {
  return `the CloudNativePG cluster ${namespace}/${name}`;
}
