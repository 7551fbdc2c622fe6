// Whether the cluster may go to the Kubernetes that the pins name. A downgrade is among the refusals of any roll.
import { defaultKubernetes, refusedKubernetes } from '../config/versions.js';
import { listOf, nodeProblem, type Problem } from '../problems.js';
import { type Component, componentsOf, versionsOf } from './components.js';
import { describeWay, minorOf, releaseOfImage } from './installer.js';
import type { Named, NodeSoftware } from './software.js';
import { UPGRADE_RULES } from './talos-guards.js';

export interface DeprecatedApi {
  group: string;
  version: string;
  resource: string;
  /** Such as 1.32. Empty where no removal is planned. */
  removedRelease: string;
}

function versionIn({ images }: Named, component: Component, talos: string): string | undefined {
  return images[component] === undefined ? defaultKubernetes(talos) : releaseOfImage(images[component]);
}

/** The oldest minor version among the API servers. Infinity where no tag names one. */
function oldestApiServer(nodes: readonly NodeSoftware[], side: 'live' | 'pinned'): number {
  const servers = nodes.filter(({ role }) => role === 'controlplane');
  return Math.min(
    ...servers.map((it) => minorOf(versionIn(it[side], 'kube-apiserver', it.running.version)) || Infinity),
  );
}

/** The versions that would change on a node. */
function movesOn({ live, pinned }: NodeSoftware): [component: string, version: string][] {
  const before = versionsOf(live.images);
  return Object.entries(versionsOf(pinned.images)).filter(([component, version]) => before[component] !== version);
}

/** `talos` is the version that the node runs once its own upgrade is done. */
export function nodeKubernetesProblem(node: NodeSoftware, talos: string): Problem | undefined {
  const { running, live, pinned } = node;
  const refusal = (evidence: string, next: string): Problem => nodeProblem('UnsafeUpgrade', node, evidence, next);
  const upgraded = talos !== running.version;
  const unfit = (versions: string[]): string | undefined => versions.find((it) => refusedKubernetes(talos, it));
  const wanted = unfit(upgraded ? Object.values(versionsOf(pinned.images)) : movesOn(node).map(([, it]) => it));
  if (wanted) {
    return refusal(
      `${upgraded ? 'would run' : 'runs'} Talos ${talos}, which takes Kubernetes ${refusedKubernetes(talos, wanted)}, but its config has ${wanted}`,
      'Set kubernetesVersion within that range, or talosVersion to one that takes it: one edit may raise both. Then run: firstboot up',
    );
  }
  const present = upgraded ? unfit(Object.values(versionsOf(live.images))) : undefined;
  if (present) {
    return refusal(
      `runs Kubernetes ${present}, and would get Talos ${talos} first, which takes ${refusedKubernetes(talos, present)}`,
      'Change kubernetesVersion alone and run: firstboot up. Then change talosVersion.',
    );
  }
  const drifting = componentsOf(node.role).filter((component) => {
    if (component === 'kube-proxy' || pinned.images[component] !== undefined) return false;
    return Math.abs(minorOf(defaultKubernetes(talos)) - minorOf(versionIn(live, component, running.version))) > 0;
  });
  if (drifting.length > 0) {
    return refusal(
      `has a config that names no image for ${listOf(drifting)}, so the default of Talos ${talos} would change Kubernetes's version out of order`,
      'Name the images that it runs now in its config, then run: firstboot up',
    );
  }
  if (node.mode !== 'staged' || !node.first) return undefined;
  return refusal(
    'has the mode staged, so it would get another Kubernetes at its next reboot, out of order',
    'Set its mode to auto, then run: firstboot up',
  );
}

/** One problem for the whole cluster, since its cause is one line of the file. */
export function skewProblem(nodes: readonly NodeSoftware[]): Problem | undefined {
  const moves = nodes.flatMap((node) => movesOn(node).map(([component, version]) => ({ node, component, version })));
  const [now, then] = [oldestApiServer(nodes, 'live'), oldestApiServer(nodes, 'pinned')];
  const far = moves.find(({ version }) => minorOf(version) > now + 1);
  if (far) {
    return {
      type: 'UnsafeUpgrade',
      message: `Kubernetes would go from v1.${now} to ${far.version}, which is more than one minor version.`,
      next: `Go in steps, with the latest patch of each: ${describeWay(now, far.version)}. For each, set kubernetesVersion and run: firstboot up`,
    };
  }
  const ahead = moves.find(({ version }) => minorOf(version) > then);
  return (
    ahead &&
    nodeProblem(
      'UnsafeUpgrade',
      ahead.node,
      `would get ${ahead.component} ${ahead.version}, which is newer than an API server's v1.${then}`,
      'Give every control plane that version too, then run: firstboot up',
    )
  );
}

/** The minor version that the API servers move up to, if they do. */
export function newApiMinor(nodes: readonly NodeSoftware[]): number | undefined {
  const then = oldestApiServer(nodes, 'pinned');
  return Number.isFinite(then) && then > oldestApiServer(nodes, 'live') ? then : undefined;
}

export function removedApiProblem(
  minor: number | undefined,
  requested: readonly DeprecatedApi[],
  acknowledged: readonly string[],
): Problem | undefined {
  const removed = requested.filter(({ removedRelease }) => minorOf(removedRelease) <= (minor ?? 0));
  if (removed.length === 0 || acknowledged.includes(UPGRADE_RULES.apis)) return undefined;
  const names = removed.map(({ group, version, resource }) => `${resource} of ${group && `${group}/`}${version}`);
  return {
    type: 'UnsafeUpgrade',
    message: `Kubernetes v1.${minor} removes APIs that have been requested since the API servers started: ${listOf([...new Set(names)])}.`,
    next: `Move their clients to the newer versions. An API server remembers a request until it restarts, so then write "acknowledge: [${UPGRADE_RULES.apis}]" and run: firstboot up`,
  };
}
