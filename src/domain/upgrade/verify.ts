// verify's check that each node runs the versions that its config names.
import type { Member, NodeRef } from '../spec/views.js';
import { type KubernetesNode, matchNodes } from '../readiness.js';
import { failed, type Finding, nodeFinding } from '../verify/report.js';
import {
  compareReleases,
  describeTalos,
  minorOf,
  parseInstaller,
  releaseOf,
  releaseOfImage,
  type RunningImage,
  runsInstaller,
} from './installer.js';
import type { Named } from './software.js';
import type { StaticPod } from './static-pods.js';

function talosFindings(node: NodeRef, { installer }: Named, running: RunningImage | undefined): Finding[] {
  const wanted = parseInstaller(installer);
  if (!wanted) return [];
  if (!running) return [nodeFinding('unknown', node, 'did not report its Talos', 'Run again: firstboot verify')];
  if (runsInstaller(running, wanted)) return [];
  const evidence = `runs ${describeTalos(running.version, running.schematic)}, and its config names ${describeTalos(wanted.version, wanted.build?.schematic)}`;
  const next =
    compareReleases(running.version, wanted.version) > 0
      ? `Set talosVersion to ${running.version}, or a reinstall gets the older one. Then run: firstboot up`
      : 'See the upgrade with: firstboot plan';
  return [nodeFinding('fail', node, evidence, next)];
}

function lagging(node: NodeRef, component: string, runs: string | undefined, wanted: string | undefined): Finding[] {
  if (!runs || !wanted || runs === wanted) return [];
  const next = 'See whether it can pull the image, in its log. Then run: firstboot up';
  return [nodeFinding('fail', node, `runs ${component} ${runs}, and its config names ${wanted}`, next)];
}

export function versionFindings(
  node: NodeRef,
  named: Named,
  running: RunningImage | undefined,
  pods: readonly StaticPod[],
): Finding[] {
  return [
    ...talosFindings(node, named, running),
    ...pods.flatMap(({ component, image }) =>
      lagging(node, component, releaseOfImage(image), releaseOfImage(named.images[component])),
    ),
  ];
}

/** `wanted` has the kubelet's image by node. A Node that is missing is the `kubernetes` check's to report. */
export function kubeletFindings(
  members: readonly Member[],
  nodes: readonly KubernetesNode[],
  wanted: ReadonlyMap<string, string | undefined>,
): Finding[] {
  return matchNodes(members, nodes).declared.flatMap(({ member, node }) =>
    lagging(member, 'the kubelet', releaseOf(node?.kubeletVersion), releaseOfImage(wanted.get(member.name))),
  );
}

/** Talos never updates the DaemonSet, and an upgrade leaves an image that another tool has set. */
export function proxyFindings(runs: string | undefined, wanted: string | undefined): Finding[] {
  const [has, named] = [releaseOfImage(runs), releaseOfImage(wanted)];
  if (!has || !named || minorOf(has) === minorOf(named)) return [];
  const set = `kubectl -n kube-system set image daemonset/kube-proxy kube-proxy=${wanted} --field-manager=talos`;
  return [failed(`kube-proxy runs ${has}, and the config names ${named}.`, `Run: ${set}`)];
}
