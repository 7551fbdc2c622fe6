import { mapBounded } from '../../adapters/each.js';
import { rollRecord } from '../../adapters/store/catalog.js';
import type { TalosCredentials } from '../../adapters/talos/port.js';
import type { ClusterReport } from '../../domain/apply/members.js';
import { diffConfigs, MOST_PATHS, summarize } from '../../domain/config/diff.js';
import { factsOf } from '../../domain/config/facts.js';
import type { PeerChanges, PeerRef } from '../../domain/mesh/peers.js';
import type { NodePlan } from '../../domain/plan.js';
import { unreachableProblem } from '../../domain/preflight/node-plan.js';
import { type Problem, ProblemError } from '../../domain/problems.js';
import { judgeChange } from '../../domain/roll/change.js';
import { openPart, pendingAction, sentFor } from '../../domain/roll/record.js';
import type { NodeChange } from '../../domain/roll/types.js';
import type { Spec, SpecNode } from '../../domain/spec/schema.js';
import type { NodeSoftware } from '../../domain/upgrade/software.js';
import { target } from '../node/calls.js';
import { collecting } from '../runtime/poll.js';
import type { Step } from '../runtime/step.js';
import { readPinnedConfig } from '../store/secrets.js';
import { readSoftware } from '../upgrade/software.js';
import { documentsOf, type NodeState, parseBoth, readNodeState } from './node-state.js';

interface Findings {
  problems: Problem[];
  hostnames: ClusterReport['hostnames'];
}

const NAMING_PATHS = /^(HostnameConfig|machine\.network(\.hostname|$)|machine\.kubelet|Kube(let|Node)Config)/;
const NODES_AT_ONCE = 32;
/** Paths and peers over all nodes, which keeps the plan of a thousand well below Temporal's limit on a payload. */
const MOST_ENTRIES = 2000;

function shownPeers({ add, remove, update }: PeerChanges, { nodes }: Spec, most: number): Pick<NodeChange, 'peers'> {
  const shown = <Peer extends PeerRef>(peers: Peer[]): Peer[] =>
    peers
      .slice(0, most)
      .map((peer) => ({ ...peer, name: nodes.find((it) => it.mesh?.publicKey === peer.publicKey)?.name }));
  const lists = [add, remove, update];
  if (lists.every(({ length }) => length === 0)) return {};
  const more = lists.reduce((sum, { length }) => sum + Math.max(0, length - most), 0);
  return { peers: { add: shown(add), remove: shown(remove), update: shown(update), more } };
}

function changeOf(
  spec: Spec,
  node: SpecNode,
  state: NodeState,
  { pinnedText, first }: { pinnedText: string } & Pick<NodeSoftware, 'first'>,
  { problems, hostnames }: Findings,
): NodeChange | undefined {
  const pending = pendingAction(state, node.configDigest);
  if (pending === 'none') return undefined;
  const { record, activeText, savedText, talosVersion, platform } = state;
  const ailing = node.role === 'controlplane' && !state.etcdMember;
  const known = { mode: node.mode, resumed: record?.state === 'open', ...(ailing && { ailing }) };
  if (pending !== 'config') {
    const staged = pending === 'save' && savedText !== undefined && !sentFor(record, node.configDigest);
    const diff = diffConfigs(documentsOf(activeText) ?? [], documentsOf(staged ? savedText : activeText) ?? []);
    return { ...known, ...diff, effect: staged ? 'live' : 'finish', reboot: pending === 'reboot' };
  }
  const { live, pinned } = parseBoth(node, state, pinnedText);
  // The stages are live in any mode, so a node's mode counts only for what it gets before them.
  const before = first && pendingAction(state, first.digest);
  const stagesOnly = first && (!first.changes || before !== 'config');
  const judged = judgeChange({
    node: stagesOnly ? { ...node, mode: 'auto' } : node,
    live,
    pinned,
    talosVersion,
    platform,
    onMesh: spec.mesh?.clusterTraffic ?? false,
    versionsBefore: openPart(record)?.versionsBefore,
  });
  problems.push(...judged.problems);
  hostnames.set(node.name, { live: factsOf(live).hostname, pinned: factsOf(pinned).hostname });
  const most = Math.min(MOST_PATHS, Math.ceil(MOST_ENTRIES / spec.nodes.length));
  return {
    ...known,
    ...summarize(judged.differences, Math.max(5, most)),
    ...shownPeers(judged.peers, spec, Math.ceil(most / 2)),
    effect: judged.effect === 'stage' && state.saved === node.configDigest ? 'staged' : judged.effect,
    reboot: judged.effect === 'reboot' || before === 'reboot',
    rekey: judged.rekey,
    ...(judged.differences.some(({ path }) => NAMING_PATHS.test(path)) && { renames: true }),
  };
}

/** Adds what a roll would do to each configured node. It sends no apply: even a dry run cancels a pending rollback. */
export async function planChanges(
  step: Step,
  spec: Spec,
  credentials: TalosCredentials,
  planned: readonly NodePlan[],
  staged: boolean,
): Promise<Findings & { nodes: NodePlan[]; software: NodeSoftware[] }> {
  const declared = new Map(spec.nodes.map((node) => [node.name, node]));
  const hostnames: Findings['hostnames'] = new Map();
  const found = await mapBounded(planned, NODES_AT_ONCE, async (plan) => {
    const node = declared.get(plan.name);
    const problems: Problem[] = [];
    if (!node || plan.state !== 'configured') return { plan, problems };
    const { change, software } =
      (await collecting(problems, async () => {
        const { value: record } = await rollRecord(step.store, spec, node).read();
        const at = target(step, spec, node.address, credentials);
        const state = await readNodeState(step, at, node.configDigest, record);
        if (state.state !== 'ours') throw new ProblemError(unreachableProblem(node, state.reason));
        const pinnedText =
          state.active === node.configDigest ? state.activeText : await readPinnedConfig(step, spec, node);
        const found = await readSoftware(step, at, node, state, { pinnedText, staged });
        return {
          software: found,
          change: changeOf(spec, node, state, { ...found, pinnedText }, { problems, hostnames }),
        };
      })) ?? {};
    const action = plan.action === 'refuse' || problems.length > 0 ? 'refuse' : change ? 'update' : 'none';
    return { plan: { ...plan, action, change } satisfies NodePlan, problems, software };
  });
  return {
    nodes: found.map(({ plan }) => plan),
    problems: found.flatMap(({ problems }) => problems),
    software: found.flatMap(({ software }) => software ?? []),
    hostnames,
  };
}
