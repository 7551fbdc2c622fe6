// Configs that would not make one cluster of distinct nodes.
import { label, listOf } from '../../problems.js';
import { argumentOf } from '../config-settings.js';
import { keysLacking, keyTitle } from '../encryption.js';
import { controlPlanesOf, type Fault, rule, type Rule, type RuleNode, when } from './rule.js';

const machineType = rule('machine-type', 'always', ({ role, facts: { type } }) => {
  if (type === 'init')
    return [{ what: 'has machine.type init, which bootstraps etcd by itself', remedy: 'Write controlplane there' }];
  const found = type === 'join' ? 'worker' : type === 'worker' || type === 'controlplane' ? type : undefined;
  return when(found !== role, {
    what: `has the machine type ${found ?? 'unknown'}, where the role is ${role}`,
    remedy: `The node is declared as ${role}, but has ${found ? `a ${found} config` : 'no valid machine.type'}: make the two agree`,
  });
});

const secondEtcd = rule('second-etcd-cluster', 'always', ({ facts }) => {
  const value = facts.etcdArguments.find((name) => /^-*(initial-cluster|force-new-cluster)/.test(name));
  return when(value, {
    what: 'sets initial-cluster or force-new-cluster, which can form a second etcd cluster',
    remedy: 'Take that argument out',
    field: 'cluster.etcd.extraArgs',
    value,
  });
});

const incomplete = rule('cluster-identity-missing', 'always', ({ role, facts }) => {
  const remedy = 'Put back what talosctl generated';
  return [
    ...when(facts.clusterId === undefined, { what: 'has no cluster id', remedy, field: 'cluster.id' }),
    ...when(role === 'controlplane' && facts.endpoint === undefined, {
      what: 'has no cluster endpoint',
      remedy,
      field: 'cluster.controlPlane.endpoint',
    }),
  ];
});

const otherSecrets = rule('other-secrets', 'always', (node, { reference }) => {
  const remedy = "Make every node's config from one secrets bundle";
  if (node.declared)
    return when(!node.declared.isOfBundle, { what: "was made with other secrets than this cluster's", remedy });
  if (!reference) return [];
  const differs = (field: 'clusterId' | 'machineCa'): boolean => {
    const [own, other] = [node.facts[field], reference.facts[field]];
    return own !== undefined && other !== undefined && own.trim() !== other.trim();
  };
  const part = differs('clusterId') ? 'cluster id' : differs('machineCa') ? 'machine CA' : undefined;
  return when(part, { what: `has another ${part} than ${label(reference)}: they come from different secrets`, remedy });
});

const encryptionKeys = rule('encryption-keys-differ', 'refuse', (node, cluster) => {
  if (node.role !== 'controlplane') return [];
  const own = node.settings.encryptionKeys;
  const remedy =
    'Give every control plane the keys that the cluster runs with, under the same providers and names: patch ' +
    'cluster.secretboxEncryptionSecret and cluster.aescbcEncryptionSecret, or KubeEtcdEncryptionConfig. ' +
    'A control plane that runs takes other keys only through firstboot replace';
  return controlPlanesOf(cluster)
    .filter(({ facts, settings }) => facts.clusterId === node.facts.clusterId && settings.encryptionKeys.length > 0)
    .flatMap((peer): Fault[] => {
      const theirs = peer.settings.encryptionKeys;
      const lacking = keysLacking(own, theirs).map(keyTitle);
      const extra = keysLacking(theirs, own).map(keyTitle);
      const what =
        lacking.length > 0
          ? `lacks the encryption key ${listOf(lacking)} of ${label(peer)}, so its API server cannot read the Secrets written there`
          : `has the encryption key ${listOf(extra)}, which ${label(peer)} needs to read the Secrets written with it`;
      return when(lacking.length + extra.length > 0, { what, remedy });
    })
    .slice(0, 1);
});

/** For each node, the first one before it that has the same name. */
function earlierTwins(
  nodes: readonly RuleNode[],
  nameOf: (node: RuleNode) => string | undefined,
): Map<RuleNode, RuleNode> {
  const [firsts, twins] = [new Map<string, RuleNode>(), new Map<RuleNode, RuleNode>()];
  for (const node of nodes) {
    const name = nameOf(node);
    if (name === undefined) continue;
    const first = firsts.get(name);
    if (first) twins.set(node, first);
    else firsts.set(name, node);
  }
  return twins;
}

const firstLabel = ({ facts }: RuleNode): string | undefined => facts.hostname?.toLowerCase().split('.')[0];

function nodeName(node: RuleNode): string | undefined {
  const override = argumentOf(node.settings, 'kubelet', 'hostname-override')?.values[0];
  const whole = node.settings.registerWithFqdn[0]?.value === 'true';
  return (override ?? (whole ? node.facts.hostname : firstLabel(node)))?.toLowerCase();
}

function twinFault(node: RuleNode, what: string): Fault[] {
  const remedy = 'Give each node a name that differs before the first dot';
  return [{ what, remedy, ...node.settings.hostname[0] }];
}

const sameHostname: Rule = {
  name: 'duplicate-hostname',
  level: 'always',
  check(cluster) {
    // etcd knows a member by the first label of its hostname.
    const twins = earlierTwins(controlPlanesOf(cluster), firstLabel);
    return (node) => {
      const twin = twins.get(node);
      return twin ? twinFault(node, `has the same hostname as ${label(twin)}, and would evict it from etcd`) : [];
    };
  },
};

const sameNodeName: Rule = {
  name: 'duplicate-node-name',
  level: 'refuse',
  check(cluster) {
    const [twins, inEtcd] = [earlierTwins(cluster.nodes, nodeName), earlierTwins(controlPlanesOf(cluster), firstLabel)];
    return (node) => {
      const twin = inEtcd.has(node) ? undefined : twins.get(node);
      return twin
        ? twinFault(node, `gives it the same Kubernetes name as ${label(twin)}, so the two would be one Node`)
        : [];
    };
  },
};

const addressIsVip: Rule = {
  name: 'address-is-vip',
  level: 'always',
  check({ nodes }) {
    const vips = new Set(nodes.flatMap(({ facts }) => facts.vips));
    return (node) =>
      [node.address, node.maintenanceAddress].flatMap((address) =>
        when(address !== undefined && vips.has(address), {
          what: `is to go to ${address}, which the configs use as the VIP. A VIP moves between machines, and is down until etcd runs`,
          remedy: "Write the machine's own address for the node, and keep the VIP for the endpoint",
        }),
      );
  },
};

/** Nodes in two stages of a rotation break these. */
export const SAME_SECRETS = [otherSecrets, encryptionKeys];

export const IDENTITY_RULES = [
  machineType,
  secondEtcd,
  incomplete,
  otherSecrets,
  encryptionKeys,
  sameHostname,
  sameNodeName,
  addressIsVip,
];
