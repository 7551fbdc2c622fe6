import { identityMismatches } from '../identity.js';
import type { NodePlan, Plan } from '../plan.js';
import { describeContents } from '../preflight/disk-contents.js';
import { label, listOf, nodeProblem, type Problem, type ProblemType } from '../problems.js';
import type { Spec } from '../spec/schema.js';
import { talosctlOn } from '../verify/report.js';
import { continues, goneAddresses, markOf, needsWipe, objectionsToWipe, type RestoreSituation } from './decision.js';
import type { RestoreRequest } from './input.js';
import type { RestoreOrder, RestorePlan } from './types.js';
import { etcdVersionProblems, kubernetesWarnings } from './versions.js';

export interface RestoreReport extends Pick<RestorePlan, 'location' | 'snapshot' | 'kubernetesVersion' | 'warnings'> {
  /** Preflight's findings, with the hardware of each control plane. */
  found: Plan;
  /** Why the other control planes could not join the one that recovers. */
  joining: Problem[];
  situation: RestoreSituation;
  hardware: RestoreOrder['hardware'];
  token: string;
  /** False where etcd's data is on a disk, and no control plane gives a snapshot. */
  canSave: boolean;
}

/** Reasons not to bootstrap, which a restore is the answer to or judges by its own rules. */
const OF_THE_BOOTSTRAP: ProblemType[] = [
  'ClusterLost',
  'LedgerMissing',
  'ClaimUnresolved',
  'RestoreFailed',
  'OldClusterPresent',
  'SplitBrain',
  'IncompleteSpec',
];

/** The control planes are judged by their evidence, and a worker that is down does not keep etcd from coming back. */
function stopsRestore({ type, node }: Problem, nodes: readonly NodePlan[]): boolean {
  if (type === 'ForeignNode')
    return nodes.some((it) => it.name === node && it.role === 'worker' && it.state === 'foreign');
  return type !== 'NodeUnreachable' && !OF_THE_BOOTSTRAP.includes(type);
}

function machineProblems(spec: Spec, node: NodePlan, replaceRunning: boolean): Problem[] {
  if (node.role !== 'controlplane') return [];
  const disk = node.disk ?? node.systemDisk;
  if (node.state === 'maintenance' && disk?.contents?.holds === 'talos-data' && !replaceRunning) {
    const evidence = `is in maintenance mode, but ${disk.path} holds ${describeContents(disk.contents)}. That may be newer than the snapshot`;
    const next =
      'Take out its install medium and boot it from its disk, then start again. To give that data up, add: --replace-running';
    return [nodeProblem('DiskHoldsData', node, evidence, next)];
  }
  const declared = spec.nodes.find(({ name }) => name === node.name)?.identity;
  const mismatches = node.hardware
    ? identityMismatches({ ...declared, certFingerprint: undefined }, { ...node.hardware, certFingerprint: '' })
    : [];
  const next = 'Correct its address or its identity in the file, then start again.';
  return mismatches.map((it) => nodeProblem('WrongMachine', node, `is not the declared machine: ${it}`, next));
}

function nodeWarnings(nodes: readonly NodePlan[]): string[] {
  const silent = nodes.filter(({ role, state }) => role === 'worker' && state === 'unreachable').map(label);
  const drifted = nodes.filter(({ action }) => action === 'update').map(label);
  return [
    ...(silent.length > 0
      ? [
          `No answer from ${listOf(silent)}. etcd is restored all the same, but the cluster is not healthy without them.`,
        ]
      : []),
    ...(drifted.length > 0
      ? [`A restore changes no running node's config, so ${listOf(drifted)} will still differ from the pins.`]
      : []),
  ];
}

/** An etcd that has restarted without its quorum serves nothing, and may still have writes that the backup lacks. */
function unsavedWarnings({ declared }: RestoreSituation): string[] {
  return declared
    .filter(({ state }) => state === 'data')
    .map(
      (node) =>
        `${label(node)} holds etcd data and gives no snapshot, so that data cannot be saved. To keep a raw copy, first run: ` +
        talosctlOn('cp /var/lib/etcd/member/snap/db .', node),
    );
}

/** What a restore will do, or the problems that stop it before it does anything. */
export function decideRestore(spec: Spec, request: RestoreRequest, report: RestoreReport): RestorePlan {
  const { found, situation, snapshot, location, kubernetesVersion, hardware } = report;
  const { record, declared } = situation;
  const target = spec.nodes.find(({ name }) => name === spec.bootstrapNode) ?? { name: '', address: '' };
  const resumed = continues(situation, { ...snapshot, ...request }, target) ? record?.restore : undefined;
  const order: RestoreOrder = {
    token: resumed?.token ?? report.token,
    after: markOf(record),
    snapshot: { id: snapshot.id, hash: snapshot.hash, kubeSystemUid: snapshot.kubeSystemUid },
    replaceRunning: request.replaceRunning,
    gone: goneAddresses(request.gone, situation),
    hardware,
  };
  const wiped = new Set(resumed ? [] : declared.filter((it) => needsWipe(it, record)).map(({ address }) => address));
  const inputs = found.problems.filter((problem) => stopsRestore(problem, found.nodes));
  const problems = [
    ...found.nodes.flatMap((node) => machineProblems(spec, node, request.replaceRunning)),
    ...etcdVersionProblems(snapshot, found.nodes),
    ...(resumed ? [] : [...objectionsToWipe(situation, order), ...report.joining]),
  ];
  return {
    ...found,
    // Without sound inputs, the machines cannot be told apart from silent ones.
    problems: inputs.length > 0 ? inputs : problems,
    warnings: [
      ...report.warnings,
      ...kubernetesWarnings(snapshot, kubernetesVersion),
      ...nodeWarnings(found.nodes),
      ...(resumed || report.canSave ? [] : unsavedWarnings(situation)),
    ],
    location,
    snapshot,
    kubernetesVersion,
    mode: resumed ? 'continue' : 'restore',
    wipes: found.nodes
      .filter(({ address }) => wiped.has(address))
      .map(({ name, address, platform }) => ({ name, address, container: platform === 'container' })),
    order,
  };
}
