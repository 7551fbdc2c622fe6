import { mapBounded, NODES_AT_ONCE } from '../adapters/each.js';
import type { KubernetesApi } from '../adapters/kubernetes/api.js';
import { readDaemonSet } from '../adapters/kubernetes/reads.js';
import { groupsOf } from '../domain/group.js';
import { COREDNS_ADVICE, lifterOf, networkTaints } from '../domain/health/network.js';
import { holdOf } from '../domain/hold.js';
import { listOf, ProblemError } from '../domain/problems.js';
import { matchNodes, type NodeMatches, rolloutShortfall } from '../domain/readiness.js';
import { type Core, coreOf, type Member, membersOf } from '../domain/spec/views.js';
import { MOST_NAMED } from '../domain/status.js';
import { askKubernetes, type Cluster, dial } from './cluster.js';
import { KUBECONFIG_IS_STORED } from './gates.js';
import { coreDnsCheck, coreDnsTroubles, daemonSetTroubles } from './health/network.js';
import { awaitedReport, readNodesOf } from './health/nodes.js';
import { type Look, poll } from './runtime/poll.js';

const NEXT = {
  api: 'See why its API server does not answer, with talosctl containers --kubernetes on a control plane.',
  cni: 'Install a CNI (firstboot kubeconfig prints the credentials), or see why its pods do not run.',
  kubelet: 'See why its kubelet does not register, with talosctl logs kubelet.',
  machine: 'Power it on, and look at its console.',
  dns: `${COREDNS_ADVICE}. Where another tool brings DNS, disable CoreDNS in a patch.`,
};

function waiting(reason: string, nodes: [string, string][], next: string): Look<never> {
  return {
    reason,
    nodes: nodes.slice(0, MOST_NAMED),
    timeout: (waited) => ({
      type: 'CniTimeout',
      ...(nodes[0] && { node: nodes[0][0] }),
      message: `Waited ${waited} for ${reason}. ${KUBECONFIG_IS_STORED}`,
      next: `${next} Then start again.`,
    }),
  };
}

function undeclaredMembers({ undeclared }: NodeMatches): Member[] {
  return undeclared.map(({ name, controlPlane, addresses: [address = ''], leftBy }) => ({
    name,
    address: leftBy?.address ?? address,
    clusterAddress: address,
    role: controlPlane ? 'controlplane' : 'worker',
  }));
}

/** `cni` and `dns` say what is missing of each. */
function judge(matches: NodeMatches, cni: string | undefined, dns: string | undefined): Look<Member[]> {
  const notReady = matches.declared.filter(({ node }) => !node?.ready);
  const tainted = matches.declared.flatMap(({ member, node }) =>
    node?.ready ? networkTaints(node).map((taint) => ({ name: member.name, taint })) : [],
  );
  const reasons = [
    ...(cni ? [cni] : []),
    ...(notReady.length > 0 ? [`${listOf(notReady.map(({ member }) => member.name))} to be Ready`] : []),
    ...groupsOf(tainted, ({ taint }) => taint).map(
      (group) => `${listOf(group.map(({ name }) => name))} to lose the taint ${group[0].taint}`,
    ),
    // Without a Ready node it goes without saying.
    ...(dns && notReady.length < matches.declared.length ? [`CoreDNS (${dns})`] : []),
  ];
  if (reasons.length === 0) return { done: undeclaredMembers(matches) };
  const absent = notReady.filter(({ node }) => !node);
  const byNode = [
    ...absent.map(({ member }): [string, string] => [member.name, 'it to register with Kubernetes']),
    ...notReady
      .filter(({ node }) => node)
      .map(({ member }): [string, string] => [member.name, 'Kubernetes to report it Ready, which needs a CNI']),
    ...tainted.map(({ name, taint }): [string, string] => [name, `${lifterOf(taint).who} to lift the taint ${taint}`]),
  ];
  const onReady = tainted[0] ? lifterOf(tainted[0].taint).next : NEXT.dns;
  return waiting(
    reasons.join(', and for '),
    byNode,
    absent[0] ? NEXT.kubelet : cni || notReady[0] ? NEXT.cni : onReady,
  );
}

/** Holds back the Nodes that are only as a snapshot had them. `current` keeps those that have been reported since. */
async function awaitReports(
  cluster: Cluster,
  declared: NodeMatches['declared'],
  current: Set<string>,
): Promise<Look<never> | undefined> {
  const unproved = declared.filter(({ member, node }) => node && !current.has(member.name));
  const looks = await mapBounded(unproved, NODES_AT_ONCE, async ({ member: { name, address, role }, node }) => {
    const boot = await cluster.talos.bootId(await dial(cluster, address, role));
    const awaited = awaitedReport(boot, node);
    if (!awaited) current.add(name);
    return awaited ? { name, awaited, next: boot.ok ? NEXT.kubelet : NEXT.machine } : [];
  });
  const stale = looks.flat();
  const [first] = stale;
  return (
    first &&
    waiting(
      `${listOf(stale.map(({ name }) => name))} to report to the restored Kubernetes`,
      stale.map(({ name, awaited }) => [name, awaited]),
      first.next,
    )
  );
}

async function podReasons(api: KubernetesApi, { cni }: Core): Promise<string[]> {
  const own = cni.daemonSet === undefined ? [] : await daemonSetTroubles(api, cni.daemonSet);
  return own.length > 0 ? own : coreDnsTroubles(api);
}

/**
 * Waits until a pod can run and resolve a name: the CNI has rolled out, every declared node is Ready and free of the
 * CNI's taint, and CoreDNS is available. It asks Kubernetes itself, since from Talos 1.13 `talosctl health` passes
 * without any of that. Returns the nodes that Kubernetes has and the spec does not declare.
 */
export async function awaitCni(cluster: Cluster, { restored = false } = {}): Promise<Member[]> {
  const [core, members] = [coreOf(cluster.spec), membersOf(cluster.spec)];
  const { daemonSet } = core.cni;
  const known = new Map<string, string>();
  const current = new Set<string>();
  const checkDns = coreDnsCheck(cluster, core);

  async function look(api: KubernetesApi): Promise<Look<Member[]>> {
    const [nodes, rollout, dns] = await Promise.all([
      readNodesOf(cluster, core, api, members, known),
      daemonSet === undefined ? undefined : readDaemonSet(api, daemonSet),
      checkDns(api),
    ]);
    if (!nodes.ok) return waiting(`Kubernetes to list its nodes: ${nodes.reason}`, [], NEXT.api);
    const shortfall =
      rollout &&
      (rollout.ok ? rolloutShortfall(rollout.value, cluster.held?.length) : `it cannot be read: ${rollout.reason}`);
    const { declared, undeclared } = matchNodes(members, nodes.value);
    const serving = declared.filter(({ member }) => !holdOf(cluster.held, member));
    const unreported = restored ? await awaitReports(cluster, serving, current) : undefined;
    if (unreported) return unreported;
    return judge(
      { declared: serving, undeclared },
      shortfall && `the DaemonSet ${daemonSet} to roll out (${shortfall})`,
      dns.ok ? dns.value : `it cannot be read: ${dns.reason}`,
    );
  }

  const polling = { budget: core.timeouts.cni, leastMs: Math.max(200, 2 * members.length) };
  try {
    return await poll(cluster, polling, () => askKubernetes(cluster, look));
  } catch (error) {
    if (!(error instanceof ProblemError) || error.type !== 'CniTimeout') throw error;
    const [problem] = error.problems;
    const reasons = await askKubernetes(cluster, (api) => podReasons(api, core)).catch(() => []);
    throw new ProblemError({ ...problem, message: [problem.message, ...reasons].join(' ') });
  }
}
