import { mapBounded } from '../../adapters/each.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import { diffConfigs, MOST_PATHS, summarize } from '../../domain/config/diff.js';
import type { PeerChanges, PeerRef } from '../../domain/mesh/peers.js';
import { unreachableProblem } from '../../domain/preflight/node-plan.js';
import { listOf, type Problem, ProblemError } from '../../domain/problems.js';
import { inRollOrder } from '../../domain/roll/order.js';
import { quorumRisk } from '../../domain/roll/quorum.js';
import { debtOf, sentFor } from '../../domain/roll/record.js';
import type { NodeChange, RollNodePlan } from '../../domain/roll/types.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import { gatherEvidence } from '../bootstrap/evidence.js';
import { target } from '../node/calls.js';
import { collecting, despiteOutages } from '../runtime/poll.js';
import { readPinnedConfig, readTalosconfig } from '../store/secrets.js';
import type { Step } from '../runtime/step.js';
import { judge } from './judge.js';
import { readRecord } from './records.js';
import { documentsOf, type Sight, sight } from './sight.js';

export interface ForeseeInput {
  /** With the configured nodes only. */
  spec: Spec;
  /** The names of the whole mesh's nodes by public key, those in maintenance mode included. */
  peerNames: Record<string, string>;
  etcdRunning: boolean;
}

export interface Forecast {
  changes: [name: string, change: NodeChange][];
  problems: Problem[];
}

const NODES_AT_ONCE = 32;
/** Paths and peers over all nodes, which keeps the plan of a thousand well below Temporal's limit on a payload. */
const MOST_ENTRIES = 2000;

function shownPeers(
  { add, remove, update }: PeerChanges,
  names: Record<string, string>,
  most: number,
): Pick<NodeChange, 'peers'> {
  const shown = <Peer extends PeerRef>(peers: Peer[]): Peer[] =>
    peers.slice(0, most).map((peer) => ({ ...peer, name: names[peer.publicKey] }));
  const lists = [add, remove, update];
  if (lists.every(({ length }) => length === 0)) return {};
  const more = lists.reduce((sum, { length }) => sum + Math.max(0, length - most), 0);
  return { peers: { add: shown(add), remove: shown(remove), update: shown(update), more } };
}

async function changeOf(
  step: Step,
  { spec, peerNames }: ForeseeInput,
  node: SpecNode,
  seen: Sight,
  problems: Problem[],
): Promise<NodeChange | undefined> {
  const debt = debtOf(seen, node.configDigest);
  if (debt === 'none') return undefined;
  const ailing = node.role === 'controlplane' && !seen.etcdMember;
  const known = { mode: node.mode, resumed: seen.record?.state === 'open', ...(ailing && { ailing }) };
  if (debt !== 'config') {
    const staged = debt === 'save' && seen.savedText !== undefined && !sentFor(seen.record, node.configDigest);
    const diff = diffConfigs(
      documentsOf(seen.activeText) ?? [],
      documentsOf((staged && seen.savedText) || seen.activeText) ?? [],
    );
    return { ...known, ...diff, effect: staged ? 'live' : 'finish', reboot: debt === 'reboot' };
  }
  const judged = judge(node, seen, await readPinnedConfig(step, spec, node), spec.mesh?.clusterTraffic ?? false);
  problems.push(...judged.problems);
  const most = Math.min(MOST_PATHS, Math.ceil(MOST_ENTRIES / spec.nodes.length));
  return {
    ...known,
    ...summarize(judged.differences, Math.max(5, most)),
    ...shownPeers(judged.peers, peerNames, Math.ceil(most / 2)),
    effect: judged.effect === 'stage' && seen.saved === node.configDigest ? 'staged' : judged.effect,
    reboot: judged.effect === 'reboot',
    rekey: judged.rekey,
  };
}

/** What the guard would say now. Only the first control plane meets the cluster as it is: the rest meet it mended. */
async function quorumProblems(
  step: Step,
  input: ForeseeInput,
  credentials: TalosCredentials,
  changes: Map<string, NodeChange>,
): Promise<Problem[]> {
  const { spec } = input;
  const controlPlanes = spec.nodes.filter(({ role }) => role === 'controlplane');
  const plans = controlPlanes.map(({ name, address, role }): RollNodePlan => ({
    name,
    address,
    role,
    state: 'configured',
    action: 'update',
    change: changes.get(name),
  }));
  const ordered = inRollOrder(plans, 'controlplane');
  const rekeyed = ordered.filter(({ change }) => change?.rekey === 'own').map(({ name }) => name);
  if (rekeyed.length > 1) {
    const message = `The mesh keys of ${listOf(rekeyed)} would change together, which cuts etcd's members off from each other.`;
    return [
      { type: 'QuorumAtRisk', message, next: "Rotate one control plane's key at a time, with: firstboot mesh rotate" },
    ];
  }
  const guarded = ordered.flatMap((node, index) => {
    const { reboot, rekey, effect, resumed } = node.change ?? {};
    const down = reboot === true || (rekey === 'own' && controlPlanes.length > 1);
    const live = (effect === 'live' || effect === 'try') && !rekey && input.etcdRunning;
    return down || live ? [{ node, down, first: index === 0 && !resumed }] : [];
  });
  if (guarded.length === 0) return [];
  const evidence = await gatherEvidence(step, spec, credentials, controlPlanes);
  return guarded.flatMap(({ node, down, first }) => {
    const risk = quorumRisk(node, evidence, { down, allowDowntime: spec.roll.allowDowntime });
    return risk && (risk.final || first) ? [risk.problem] : [];
  });
}

/** What a roll would do to each configured node. It sends no apply: even a dry run cancels a pending rollback. */
export function foreseeRoll(step: Step, input: ForeseeInput): Promise<Forecast> {
  const { spec } = input;
  return despiteOutages(step, spec.timeouts.reach, async () => {
    const { credentials } = await readTalosconfig(step, spec);
    const found = await mapBounded(spec.nodes, NODES_AT_ONCE, async (node) => {
      const problems: Problem[] = [];
      const change = await collecting(problems, async () => {
        const { record } = await readRecord(step, spec, node);
        const seen = await sight(step, target(step, spec, node.address, credentials), node.configDigest, record);
        if (seen.state !== 'ours') throw new ProblemError(unreachableProblem(node, seen.reason));
        return changeOf(step, input, node, seen, problems);
      });
      return { name: node.name, change, problems };
    });
    const changes = new Map(found.flatMap(({ name, change }) => (change ? [[name, change] as const] : [])));
    const problems = [
      ...found.flatMap((it) => it.problems),
      ...(await quorumProblems(step, input, credentials, changes)),
    ];
    return { changes: [...changes], problems };
  });
}
