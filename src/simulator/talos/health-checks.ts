import { STATIC_PODS } from '../kubelet.js';
import type { Kubernetes } from '../kubernetes/state.js';
import { coreDnsRuns } from '../kubernetes/system-pods.js';
import type { Machine } from '../machine.js';
import { reach } from './routing.js';
import { servicesOf } from './services.js';
import { errorList, Status } from './status.js';

export interface Cluster {
  /** The machine that runs the checks. */
  machine: Machine;
  controlPlanes: string[];
  all: string[];
  /** Every address of each of those. A node that was listed has only the one that it was listed by. */
  addresses: Map<string, string[]>;
  admin: boolean;
}

/** A problem, `SKIP`, or nothing when it passes. */
type Check = (cluster: Cluster) => string | undefined;

export const quoted = (items: string[]): string => `[${items.map((item) => `"${item}"`).join(' ')}]`;
const listed = (problem: string, names: string[]): string | undefined =>
  names.length > 0 ? `${problem}: [${names.join(' ')}]` : undefined;

function onEach(
  which: 'controlPlanes' | 'all',
  problemOf: (machine: Machine) => string | undefined = () => undefined,
): Check {
  return (cluster) => {
    const errors = cluster[which].flatMap((address) => {
      const reached = reach(cluster.machine, address);
      const problem = reached instanceof Status ? reached.toString() : problemOf(reached);
      return problem ? [`${address}: ${problem}`] : [];
    });
    return errors.length > 0 ? errorList(errors) : undefined;
  };
}

function serviceHealthy(id: string): Check {
  return onEach('controlPlanes', (machine) => {
    const service = servicesOf(machine).find((candidate) => candidate.id === id);
    if (!service) return 'service not found';
    if (service.state === 'Running') return service.healthy ? undefined : `service is not healthy: ${id}`;
    return `service "${id}" not in expected state "Running": current state [${service.state}] ${service.event}`;
  });
}

const etcdConsistent: Check = ({ machine, controlPlanes }) => {
  let expected: string | undefined;
  for (const address of controlPlanes) {
    const reached = reach(machine, address);
    if (reached instanceof Status) return errorList([`${address}: ${reached.toString()}`]);
    const members = quoted(reached.etcd.data?.cluster.members.map((member) => member.hostname).sort() ?? []);
    expected ??= members;
    if (members !== expected) return `${address}: expected to have ${expected} members, got ${members}`;
  }
  return undefined;
};

const etcdOnControlPlanes: Check = ({ machine, controlPlanes, addresses }) => {
  const known = controlPlanes.flatMap((address) => addresses.get(address) ?? []);
  const ips = machine.etcd.data?.cluster.members.flatMap((member) => member.addresses) ?? [];
  if (ips.every((ip) => known.includes(ip))) return undefined;
  return `etcd member ips ${quoted(ips)} are not subset of control plane node ips ${quoted(known)}`;
};

function inKubernetes(check: (kubernetes: Kubernetes, cluster: Cluster) => string | undefined): Check {
  return (cluster) => {
    if (!cluster.admin) return new Status('PermissionDenied', 'not authorized').toString();
    const { realm, config } = cluster.machine;
    const server = realm?.apiServer();
    if (server?.etcd.healthy && server.etcd.data) return check(server.etcd.data.cluster.kubernetes, cluster);
    const cause = server ? 'etcdserver: no leader' : 'connect: connection refused';
    return `Get "${config?.endpoint}/api/v1/nodes": ${cause}`;
  };
}

/** Each expected node takes one Node, so a machine that is listed by two addresses is one too many. */
const nodesReport = inKubernetes(({ nodes }, { all, addresses }) => {
  const left = new Set(nodes.values());
  for (const address of all) {
    const expected = addresses.get(address) ?? [];
    const found = [...left].find((node) => node.addresses.some((it) => expected.includes(it)));
    if (!found) return `can't find expected node with IPs ${quoted(expected)}`;
    left.delete(found);
  }
  return left.size > 0 ? `unexpected nodes with IPs ${quoted([...left].flatMap((node) => node.addresses))}` : undefined;
});

const staticPods = onEach('controlPlanes', ({ etcd, kubelet }) =>
  listed(
    'missing static pods on node',
    STATIC_PODS.filter((pod) => !etcd.podsRendered || !kubelet.serves(pod)).map((pod) => `kube-system/${pod}`),
  ),
);

/** From 1.13, Talos skips what needs a CNI when it installs none itself, whether or not one runs. */
function needingCni(check: Check): Check {
  return (cluster) => {
    const { version, config } = cluster.machine;
    const skipped = version === '1.13' ? config?.noCni : version === '1.14' && !config?.flannel;
    return skipped ? 'SKIP' : check(cluster);
  };
}

const names = (
  { nodes }: Kubernetes,
  wanted: (node: { ready: boolean; unschedulable: boolean }) => boolean,
): string[] => [...nodes.values()].filter(wanted).map((node) => node.name);

const etcdHealthy: Check = (cluster) =>
  cluster.machine.version === '1.14' && !cluster.admin
    ? new Status('PermissionDenied', 'not authorized').toString()
    : serviceHealthy('etcd')(cluster);

export const CHECKS: { name: string; check: Check; limitMinutes?: number; slow?: boolean }[] = [
  { name: 'etcd to be healthy', check: etcdHealthy },
  { name: 'etcd members to be consistent across nodes', check: etcdConsistent },
  { name: 'etcd members to be control plane nodes', check: etcdOnControlPlanes },
  { name: 'apid to be ready', check: onEach('all') },
  { name: 'all nodes memory sizes', check: onEach('all') },
  { name: 'all nodes disk sizes', check: onEach('all') },
  { name: 'no diagnostics', check: onEach('all'), limitMinutes: 1 },
  { name: 'kubelet to be healthy', check: serviceHealthy('kubelet') },
  {
    name: 'all nodes to finish boot sequence',
    check: onEach('all', ({ stage }) => (stage === 'running' ? undefined : `node is in stage ${stage}`)),
  },
  { name: 'all k8s nodes to report', check: nodesReport, slow: true },
  { name: 'all control plane static pods to be running', check: staticPods },
  { name: 'all control plane components to be ready', check: staticPods },
  {
    name: 'all k8s nodes to report ready',
    limitMinutes: 10,
    check: needingCni(
      inKubernetes((state) =>
        listed(
          'some nodes are not ready',
          names(state, (node) => !node.ready),
        ),
      ),
    ),
  },
  {
    name: 'kube-proxy to report ready',
    check: inKubernetes(({ objects }) => (objects.get('DaemonSet', 'kube-system', 'kube-proxy') ? undefined : 'SKIP')),
  },
  {
    name: 'coredns to report ready',
    check: needingCni(
      inKubernetes((state) => {
        if (!state.objects.get('Deployment', 'kube-system', 'coredns')) return 'SKIP';
        return coreDnsRuns(state) ? undefined : 'no ready pods found for namespace "kube-system"';
      }),
    ),
  },
  {
    name: 'all k8s nodes to report schedulable',
    check: inKubernetes((state) =>
      listed(
        'some nodes are not schedulable',
        names(state, (node) => node.unschedulable),
      ),
    ),
  },
];
