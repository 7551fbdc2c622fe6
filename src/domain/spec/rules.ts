import { ingressIssues } from '../ingress/rules.js';
import { meshIssues } from '../mesh/rules.js';
import { isStoreKey } from './fields.js';
import { MAX_CONTROL_PLANES, type Spec, type SpecIssue } from './schema.js';

function repeatedNames(spec: Spec): SpecIssue[] {
  const seen = new Set<string>();
  return spec.nodes.flatMap(({ name }, index) => {
    const repeated = seen.has(name);
    seen.add(name);
    return repeated
      ? [{ path: ['nodes', index, 'name'], message: `repeats "${name}": give each node its own name` }]
      : [];
  });
}

/** One node's lease may not be another's final address either: the two machines would answer for each other. */
function repeatedAddresses(spec: Spec): SpecIssue[] {
  const owners = new Map<string, number>();
  return (['address', 'maintenanceAddress'] as const).flatMap((field) =>
    spec.nodes.flatMap((node, index) => {
      const address = node[field];
      if (address === undefined) return [];
      const owner = owners.get(address) ?? index;
      owners.set(address, owner);
      const message = `${address} is also an address of ${spec.nodes[owner]?.name}: write each machine's own address`;
      return owner === index ? [] : [{ path: ['nodes', index, field], message }];
    }),
  );
}

function controlPlaneIssues(spec: Spec): SpecIssue[] {
  const names = spec.nodes.filter((node) => node.role === 'controlplane').map((node) => node.name);
  if (names.length === 0)
    return [{ path: ['nodes'], message: 'must hold at least one node whose role is controlplane' }];
  if (names.length > MAX_CONTROL_PLANES) {
    return [{ path: ['nodes'], message: `has ${names.length} control planes; the limit is ${MAX_CONTROL_PLANES}` }];
  }
  if (names.includes(spec.bootstrapNode)) return [];
  return [{ path: ['bootstrapNode'], message: `must name a control plane: ${names.join(', ')}` }];
}

function keyIssues(spec: Spec): SpecIssue[] {
  const issues: SpecIssue[] = spec.nodes.flatMap((node, index) =>
    isStoreKey(node.configKey)
      ? []
      : [
          {
            path: ['nodes', index, 'name'],
            message: 'cannot be part of a store key: rename the node or set configKey',
          },
        ],
  );
  const inputs = [spec.talosconfigKey, 'secrets', spec.cni.manifestKey, ...spec.nodes.map((node) => node.configKey)];
  if (inputs.includes(spec.kubeconfig.key)) {
    issues.push({ path: ['kubeconfig', 'key'], message: 'names a key that holds something else: choose another' });
  }
  if (spec.cni.manifestKey !== undefined && spec.cni.manifestDigest === undefined) {
    issues.push({
      path: ['cni', 'manifestDigest'],
      message: 'is required with manifestKey: only a pinned manifest is applied',
    });
  }
  return issues;
}

/** The rules that span fields. */
export function crossFieldIssues(spec: Spec): SpecIssue[] {
  return [repeatedNames, repeatedAddresses, controlPlaneIssues, keyIssues, meshIssues, ingressIssues].flatMap((rule) =>
    rule(spec),
  );
}
