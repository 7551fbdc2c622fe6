// etcd's own conditions for going from 3.6 to 3.7, which Talos 1.14 brings.
import { label, listOf, nodeProblem, type Problem } from '../problems.js';
import { compareReleases, minorOf } from './installer.js';
import type { Named, NodeSoftware } from './software.js';
import type { TalosMove } from './talos-guards.js';

const LEAST_BEFORE = 'v3.6.11';

/** The first release of Talos with each etcd that makes a difference here, newest first. */
const BROUGHT = [
  ['v1.14.0-alpha.0', 'v3.7.0'],
  ['v1.13.1', LEAST_BEFORE],
  ['v1.13.0-alpha.0', 'v3.6.9'],
  ['v1.12.8', LEAST_BEFORE],
] as const;

/** Undefined for a pinned image whose tag names no version. */
function etcdOf({ pinsEtcd, etcd }: Named, talos: string): string | undefined {
  return pinsEtcd ? etcd?.version : (BROUGHT.find(([since]) => compareReleases(talos, since) >= 0)?.[1] ?? 'v3.6.0');
}

export function etcdProblems(software: readonly NodeSoftware[], moves: ReadonlyMap<string, TalosMove>): Problem[] {
  const members = software
    .filter(({ role }) => role === 'controlplane')
    .map((node) => ({
      ...node,
      now: etcdOf(node.live, node.running.version),
      next: etcdOf(node.pinned, moves.get(node.name)?.to ?? node.running.version),
    }));
  const crossing = members.filter(({ now, next }) => minorOf(now) < 7 && minorOf(next) >= 7);
  const flagged = crossing.flatMap((node) => {
    // A config that the old Talos cannot read follows the upgrade, so the new etcd first starts with the live flags.
    const flags = (node.outlook?.takesPin === false ? [node.pinned, node.live] : [node.pinned]).flatMap(
      ({ etcd }) => etcd?.experimental ?? [],
    );
    const evidence = `would get etcd 3.7, which does not start with these flags: ${listOf([...new Set(flags)])}`;
    const next =
      'With the earlier versions in the file, replace them in cluster.etcd.extraArgs and run: firstboot up. Then upgrade.';
    return flags.length > 0 ? nodeProblem('UnsafeUpgrade', node, evidence, next) : [];
  });
  // An upgrade that has brought one member over can only go on.
  const begun = members.some(({ now }) => minorOf(now) >= 7);
  const old = members.filter(({ now }) => now !== undefined && compareReleases(now, LEAST_BEFORE) < 0);
  if (crossing.length === 0 || begun || old.length === 0) return flagged;
  return [
    ...flagged,
    {
      type: 'UnsafeUpgrade',
      message: `etcd 3.7 needs every member at ${LEAST_BEFORE} or later first, and an older one runs on ${listOf(old.map(label))}.`,
      next: `First set talosVersion to the latest patch of the Talos that runs, or any cluster.etcd.image to ${LEAST_BEFORE} or a later 3.6, and run: firstboot up`,
    },
  ];
}
