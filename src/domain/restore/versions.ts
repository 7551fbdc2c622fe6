import type { BackupSummary } from '../backup/manifest.js';
import { compareVersions, parseVersion } from '../config/versions.js';
import type { NodePlan } from '../plan/plan.js';
import { nodeProblem, type Problem } from '../problems.js';

function compareMinors(a: string | undefined, b: string | undefined): number {
  const [x, y] = [parseVersion(a), parseVersion(b)];
  return x && y ? compareVersions([x[0], x[1], 0], [y[0], y[1], 0]) : 0;
}

/** Talos 1.14 brings etcd 3.7, whose data no earlier etcd opens. That would show only after the wipe. */
export function etcdVersionProblems({ id, versions }: BackupSummary, nodes: readonly NodePlan[]): Problem[] {
  if (compareMinors(versions.etcd, '3.7') < 0 || versions.etcd === undefined) return [];
  return nodes
    .filter(
      ({ role, state, talosVersion }) =>
        role === 'controlplane' &&
        state === 'configured' &&
        compareMinors(talosVersion, versions.talos) < 0 &&
        compareMinors(talosVersion, '1.14') < 0,
    )
    .map((node) =>
      nodeProblem(
        'SnapshotInvalid',
        node,
        `runs Talos ${node.talosVersion}, whose etcd cannot open the backup ${id}, which is from etcd ${versions.etcd}`,
        `Install Talos ${versions.talos} on the control planes, or choose an older backup from: firstboot backups`,
      ),
    );
}

export function kubernetesWarnings({ id, versions }: BackupSummary, pinned: string | undefined): string[] {
  const then = versions.kubernetes;
  if (then === undefined || pinned === undefined || then === pinned) return [];
  const steps = compareMinors(pinned, then);
  const meaning =
    steps < 0
      ? 'An older Kubernetes may not read its objects.'
      : steps > 1
        ? 'Kubernetes supports only one minor version at a time.'
        : 'The restore works as an upgrade does.';
  return [
    `The backup is from Kubernetes ${then}, and the pins have ${pinned}. ${meaning} To take the nodes back too, set kubernetesVersion to ${then} and run: firstboot prepare. For all ` +
      `the pins of that time, run: firstboot backups --spec --snapshot ${id} > then.json, and: firstboot restore then.json --snapshot ${id}`,
  ];
}
