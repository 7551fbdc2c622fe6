import { digestOf } from '../../adapters/digest.js';
import { Limiter } from '../../adapters/limiter.js';
import type { FaultKind, Reading, ResourceName, TalosCredentials } from '../../adapters/talos/port.js';
import { configOf } from '../../adapters/talos/running.js';
import type { HeldNode } from '../../domain/applied.js';
import { textAt } from '../../domain/config/tree.js';
import { holdOf, kubernetesNamesOf } from '../../domain/hold.js';
import { kubeSpanDifferences, linkDifferences } from '../../domain/mesh/verify.js';
import { label } from '../../domain/problems.js';
import { ADOPT_ADVICE } from '../../domain/rotation/record.js';
import { shellWord } from '../../domain/shell-word.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { blockedBy, type Finding, nodeFinding, talosctlOn } from '../../domain/verify/report.js';
import { target } from '../cluster.js';
import { type Observation, observeNode } from '../observe.js';
import { stageOf } from '../resources.js';
import type { ActivityContext } from '../runtime/context.js';
import { attempt } from './attempt.js';
import { DriftCheck } from './drift.js';
import { type NodeVersions, nodeVersions, VERSIONS } from './versions.js';

/** One node, reduced to its findings as soon as it is read: a thousand configs may be 4 GiB. */
export interface Visit extends NodeVersions {
  node: SpecNode;
  /** `silent`: nothing at all came back. `rejects`: it does not take the talosconfig. */
  contact: 'ours' | 'other' | 'silent' | 'rejects';
  nodes: Finding[];
  config: Finding[];
  mesh: Finding[];
  /** Of a control plane whose etcd is healthy. */
  etcdMemberId?: string | undefined;
  /** Of a control plane that runs its pin. It is a secret. */
  pinnedConfig?: string | undefined;
}

const SECOND_LOOK_MS = 1000;
const DOWN: FaultKind[] = ['refused', 'silent', 'dropped'];
const BAD_CERTIFICATE: FaultKind[] = ['wrong-name', 'server-certificate-dates'];
const REJECTS: FaultKind[] = ['client-rejected', 'denied'];

function wanted({ mesh }: Spec, node: SpecNode): ResourceName[] {
  const names: ResourceName[] = ['machineStatus', 'activeConfig', 'persistentConfig', ...VERSIONS];
  if (node.role === 'controlplane') names.push('etcdMember');
  if (mesh) names.push(mesh.type === 'wireguard' ? 'links' : 'kubeSpanPeers');
  return names;
}

function unread(node: SpecNode, contact: Visit['contact'], finding: Finding): Visit {
  return {
    node,
    contact,
    nodes: [finding],
    config: [blockedBy(finding)],
    mesh: [blockedBy(finding)],
    versions: [blockedBy(finding)],
  };
}

function notOurs(node: SpecNode, observed: Exclude<Observation<never>, { state: 'ours' }>): Visit {
  const fail = (evidence: string, next: string): Finding => nodeFinding('fail', node, evidence, next);
  if (observed.state === 'maintenance') {
    return unread(
      node,
      'other',
      fail(
        'is in maintenance mode: it was reset, lost its install, or never had one',
        'See what would install it with: firstboot plan',
      ),
    );
  }
  if (observed.state === 'foreign')
    return unread(
      node,
      'other',
      fail(
        'belongs to another cluster, or has another CA',
        `${ADOPT_ADVICE}. Otherwise check which machine has this address now.`,
      ),
    );
  const { kind, reason } = observed;
  const see = talosctlOn('version', node);
  if (DOWN.includes(kind)) {
    return unread(
      node,
      kind === 'silent' ? 'silent' : 'other',
      fail(
        `is unreachable: ${reason}`,
        `Check its power, network and console, then: ${see}. If it is dead, put a new machine in the file and run: firstboot replace ${shellWord(node.name)}`,
      ),
    );
  }
  if (BAD_CERTIFICATE.includes(kind)) return unread(node, 'other', fail(`cannot be trusted: ${reason}`, `See: ${see}`));
  return unread(
    node,
    REJECTS.includes(kind) ? 'rejects' : 'other',
    nodeFinding('unknown', node, `cannot be read: ${reason}`, `See: ${see}`),
  );
}

function meshFindings(
  spec: Spec,
  node: SpecNode,
  resources: Reading<ResourceName>['resources'],
  held: readonly HeldNode[],
): Finding[] {
  const { mesh } = spec;
  const away = kubernetesNamesOf(held);
  if (!mesh) return [];
  const [differences, next] =
    mesh.type === 'wireguard'
      ? [
          linkDifferences(spec, node, resources.links.find(({ id }) => id === mesh.interface)?.spec),
          'See what differs from the pins with: firstboot plan',
        ]
      : [
          kubeSpanDifferences(
            { ...spec, nodes: spec.nodes.filter((it) => !holdOf(held, it)) },
            node,
            resources.kubeSpanPeers.map((peer) => peer.spec).filter((it) => !away.includes(textAt(it, 'label') ?? '')),
          ),
          `See: ${talosctlOn('get kubespanpeerstatuses', node)}`,
        ];
  return differences.length === 0
    ? []
    : [nodeFinding('fail', node, `differs from the mesh's plan: ${differences.join('; ')}`, next)];
}

async function visit(
  step: ActivityContext,
  spec: Spec,
  node: SpecNode,
  credentials: TalosCredentials,
  { drift, held }: { drift: DriftCheck; held: readonly HeldNode[] },
): Promise<Visit> {
  const look = (): Promise<Observation<ResourceName>> =>
    observeNode(step, target(step, spec, node.address, credentials), wanted(spec, node));
  let observed = await look();
  // One dropped connection is no reason to wake anybody. A silent node has already had its time.
  if (observed.state === 'unknown' && observed.kind !== 'silent')
    observed = await step.sleep(SECOND_LOOK_MS).then(look);
  if (observed.state !== 'ours') return notOurs(node, observed);

  const { resources } = observed;
  const stage = stageOf(resources.machineStatus);
  const active = configOf(resources.activeConfig);
  const controlPlane = node.role === 'controlplane';
  const see = `See: ${talosctlOn('get machinestatus -o yaml', node)}`;
  return {
    node,
    contact: 'ours',
    nodes:
      stage === 'running'
        ? []
        : [
            nodeFinding(
              stage === 'unknown' ? 'unknown' : 'fail',
              node,
              `is in the stage "${stage}", not "running"`,
              see,
            ),
          ],
    config: await drift.findings(node, active, configOf(resources.persistentConfig)),
    mesh: meshFindings(spec, node, resources, held),
    ...nodeVersions(node, active, resources),
    etcdMemberId: controlPlane ? textAt(resources.etcdMember[0]?.spec, 'memberID')?.padStart(16, '0') : undefined,
    pinnedConfig: controlPlane && active !== undefined && digestOf(active) === node.configDigest ? active : undefined,
  };
}

/** Reads every node. One that is slow to answer gives up its turn, so silent nodes do not use up the others' time. */
export function visitNodes(
  step: ActivityContext,
  spec: Spec,
  credentials: TalosCredentials,
  held: readonly HeldNode[],
): Promise<Visit[]> {
  const limiter = new Limiter({ busy: 32, busyMs: 1000, total: 512, perLane: 512 });
  const drift = new DriftCheck(step, spec);
  return Promise.all(
    spec.nodes
      .filter((node) => !holdOf(held, node))
      .map(async (node) => {
        const visited = await attempt(step, label(node), () =>
          limiter.run(node.role, step.signal, () => visit(step, spec, node, credentials, { drift, held })),
        );
        return visited.ok ? visited.value : unread(node, 'silent', { ...blockedBy(visited.finding), node: node.name });
      }),
  );
}

/** For when no node can be asked, or no silence can be laid at a node's door. */
export function unvisited(spec: Spec, why: Finding): Visit[] {
  return spec.nodes.map((node) => unread(node, 'other', blockedBy(why)));
}
