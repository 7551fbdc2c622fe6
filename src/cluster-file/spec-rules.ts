// The spec's own rules, applied to a file whose pins are not known yet.
import { MESH_KEY } from '../adapters/store/catalog.js';
import { meshLayoutIssues } from '../domain/mesh/rules.js';
import { checkSpec, type SpecCheck } from '../domain/spec/parse.js';
import type { Spec, SpecIssue } from '../domain/spec/schema.js';
import { type ClusterContent, isRendered } from './schema.js';
import { meshEndpointOf, specInputOf } from './to-spec.js';

export const SECRETS_KEY = 'secrets';

const NO_DIGEST = '0'.repeat(64);

/** Stand-ins that break no rule, since the mesh is judged apart, before its keys and addresses exist. */
function draftMesh(index: number): { address: string; publicKey: string; endpoint: string } {
  const address = `100::${(index + 1).toString(16)}`;
  return {
    address,
    publicKey: `${String(index).padStart(42, '0')}A=`,
    endpoint: `[100:0:0:1::1]:${(index % 65_535) + 1}`,
  };
}

/** The spec that the file will become, with stand-ins for its digests and for each node's part of the mesh. */
export function checkDraft(content: ClusterContent): SpecCheck {
  const cni = typeof content.cni === 'string' ? {} : content.cni;
  const wireguard = content.mesh?.type === 'wireguard' ? content.mesh : undefined;
  const indexes = new Map(content.nodes.map((node, index) => [node, index]));
  const input = specInputOf(wireguard ? { ...content, mesh: { ...wireguard, cidr: '100::/64' } } : content, {
    node: (node) => ({ configDigest: NO_DIGEST, mesh: wireguard && draftMesh(indexes.get(node) ?? 0) }),
    cni: {
      daemonSet: cni.daemonSet,
      manifestKey: cni.manifestKey,
      manifestDigest: (cni.manifest ?? cni.chart) ? NO_DIGEST : cni.manifestDigest,
    },
  });
  return checkSpec(input);
}

export function fileMeshIssues({ mesh, nodes }: ClusterContent): SpecIssue[] {
  if (mesh?.type !== 'wireguard') return [];
  const drafts = nodes.map((node) => ({
    ...node,
    address: node.address.address,
    mesh: { address: node.mesh?.address, endpoint: meshEndpointOf(node, mesh) },
  }));
  return meshLayoutIssues(mesh, drafts).map(({ path, message }) => ({
    path: path.at(-1) === 'endpoint' ? [...path.slice(0, 2), 'publicAddress'] : path,
    message: message.replace(/^is lacking/, 'is none'),
  }));
}

/** `prepare` writes to each of these keys, so two uses of one would overwrite each other. */
export function storeKeyIssues(content: ClusterContent, draft: Spec): SpecIssue[] {
  const owners = new Map([
    [SECRETS_KEY, 'the secrets bundle'],
    [MESH_KEY, "the mesh's keys"],
  ]);
  const claim = (key: string | undefined, owner: string, path: PropertyKey[]): SpecIssue[] => {
    if (key === undefined) return [];
    const first = owners.get(key) ?? owner;
    owners.set(key, first);
    return first === owner ? [] : [{ path, message: `names the store key of ${first}: choose another` }];
  };
  return [
    ...claim(draft.talosconfigKey, 'the talosconfig', ['talosconfigKey']),
    ...claim(draft.kubeconfig.key, 'the kubeconfig', ['kubeconfig', 'key']),
    ...claim(draft.cni.manifestKey, 'the CNI manifest', ['cni', 'manifestKey']),
    ...claim(draft.alerts?.webhookKey, 'the webhook', ['alerts', 'webhookKey']),
    ...content.nodes.flatMap((node, index) => {
      const own = isRendered(node) || content.mesh !== undefined;
      const given = node.config === undefined ? 'a stored config' : 'a config file';
      const owner = own ? `${node.name}'s config` : given;
      return claim(draft.nodes[index]?.configKey, owner, ['nodes', index, 'configKey']);
    }),
  ];
}
