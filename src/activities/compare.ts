// What a running node's config and software are beside its pin. It sends no apply: even a dry run cancels a pending rollback.
import { digestOf } from '../adapters/digest.js';
import { documentsIfYaml, documentsIn } from '../adapters/talos/yaml.js';
import { diffConfigs, differencesOf, MOST_PATHS, summarize } from '../domain/config/diff.js';
import { documentNameMask, MASK, problemMask, type Sides, touches } from '../domain/diff/decrypted.js';
import type { Comparison } from '../domain/machine.js';
import type { PeerChanges, PeerRef } from '../domain/mesh/peers.js';
import { stepNode } from '../domain/plan/steps.js';
import { FIX_CONFIG, listOf, nodeProblem, ProblemError } from '../domain/problems.js';
import { judgeChange, type Judgement } from '../domain/roll/change.js';
import { openPart, owedInstaller, pendingAction, sentFor, upgradeToKeep } from '../domain/roll/record.js';
import type { NodeChange } from '../domain/roll/types.js';
import type { Spec, SpecNode } from '../domain/spec/schema.js';
import type { NodeRef } from '../domain/spec/views.js';
import { type Component, heldAfterStages, movingComponents, versionsOf } from '../domain/upgrade/components.js';
import type { RunningImage } from '../domain/upgrade/installer.js';
import { type Held, holdBack, type NodeSoftware } from '../domain/upgrade/software.js';
import { namedBy, type NodeState } from './machine.js';

const NAMING_PATHS = /^(HostnameConfig|machine\.network(\.hostname|$)|machine\.kubelet|Kube(let|Node)Config)/;

/** Paths and peers over all nodes, which keeps the plan of a thousand well below Temporal's limit on a payload. */
const MOST_ENTRIES = 2000;

function shownPeers(
  { add, remove, update }: PeerChanges,
  { spec, sides }: Comparing,
  most: number,
): Pick<NodeChange, 'peers'> {
  const secret = [sides.live, sides.pinned].some((fields) => touches(fields, ['WireguardConfig', 'peers']));
  const shown = <Peer extends PeerRef>(peers: Peer[]): Peer[] =>
    peers.slice(0, most).map((peer) => {
      const name = spec.nodes.find((it) => it.mesh?.publicKey === peer.publicKey)?.name;
      return secret && name === undefined ? { ...peer, publicKey: MASK, address: undefined, name } : { ...peer, name };
    });
  const lists = [add, remove, update];
  if (lists.every(({ length }) => length === 0)) return {};
  const more = lists.reduce((sum, { length }) => sum + Math.max(0, length - most), 0);
  return { peers: { add: shown(add), remove: shown(remove), update: shown(update), more } };
}

function stagesOf(
  node: SpecNode,
  state: NodeState,
  pinnedText: string,
  { live, pinned }: Pick<NodeSoftware, 'live' | 'pinned'>,
): Pick<NodeSoftware, 'first' | 'stages'> {
  const moving = movingComponents(live.images, pinned.images, openPart(state.record)?.versionsBefore);
  if (moving.length === 0) return { stages: [] };
  const textOf = (held: Component[]): string => {
    const text = holdBack(pinnedText, held, live.images);
    if (text !== undefined) return text;
    const evidence = `has a config that takes the image of ${listOf(held)} from an alias, so it cannot be changed in stages`;
    throw new ProblemError(nodeProblem('InvalidConfig', node, evidence, FIX_CONFIG));
  };
  const heldAt = (held: Component[]): Held => ({ held, digest: digestOf(textOf(held)) });
  const firstText = textOf(moving);
  const digest = digestOf(firstText);
  const pending = pendingAction(state, digest);
  const settled = !openPart(state.record) && (state.saved ?? state.active) === state.active;
  // An image that is held at Talos's default is an empty text, which differs from none.
  const differs = (): boolean =>
    differencesOf(documentsIn(state.activeText), documentsIn(firstText)).some(
      (it) => it.live !== undefined || it.pinned !== '',
    );
  const changes = pending === 'config' ? !settled || differs() : pending !== 'none';
  return {
    first: { held: moving, digest, changes },
    stages: heldAfterStages(moving).map((held) => held && heldAt(held)),
  };
}

export interface Comparing {
  spec: Spec;
  node: SpecNode;
  state: NodeState;
  pinnedText: string;
  running: RunningImage;
  /** A cluster that has never run has no API server to keep ahead, so without this a node gets its pin at once. */
  inStages: boolean;
  /** For a restore, which may take Kubernetes back to the version of its snapshot. */
  mayGoBack: boolean;
  /** Where its two configs hold what sops decrypted. */
  sides: Sides;
}

function softwareOf({ node, state, pinnedText, running, inStages }: Comparing): NodeSoftware {
  const named = { live: namedBy(state.activeText, node.role), pinned: namedBy(pinnedText, node.role) };
  const now = versionsOf(named.live.images);
  const moved = Object.entries(openPart(state.record)?.versionsBefore ?? {}).some(
    ([component, version]) => now[component] !== version,
  );
  return {
    ...stepNode(node),
    mode: node.mode,
    running,
    ...named,
    ...(inStages ? stagesOf(node, state, pinnedText, named) : { stages: [] }),
    resumed: upgradeToKeep(state, true) ? 'talos' : moved ? 'kubernetes' : undefined,
    owesRebootFor: owedInstaller(state),
  };
}

function changeOf(comparing: Comparing, { first, pinned }: NodeSoftware): Pick<Comparison, 'change' | 'problems'> {
  const { spec, node, state, pinnedText, mayGoBack, sides } = comparing;
  const pending = pendingAction(state, node.configDigest);
  if (pending === 'none') return { change: undefined, problems: [] };
  const { record, activeText, savedText } = state;
  const ailing = node.role === 'controlplane' && !state.etcdMember;
  const known = { mode: node.mode, resumed: record?.state === 'open', ...(ailing && { ailing }) };
  if (pending !== 'config') {
    const staged = pending === 'save' && savedText !== undefined && !sentFor(record, node.configDigest);
    const [live, saved] = [documentsIn(activeText), documentsIn(staged ? savedText : activeText)];
    const { kind, paths } = diffConfigs(live, saved);
    const diff = { kind, paths: paths.map(documentNameMask(saved, live, { live: 'unknown', pinned: sides.live })) };
    return {
      change: { ...known, ...diff, effect: staged ? 'live' : 'finish', reboot: pending === 'reboot' },
      problems: [],
    };
  }
  // The stages are live in any mode, so a node's mode counts only for what it gets before them.
  const before = first && pendingAction(state, first.digest);
  const stagesOnly = first && (!first.changes || before !== 'config');
  const configs = parseBoth(node, state, pinnedText);
  const mask = documentNameMask(configs.live, configs.pinned, sides);
  const judged = judgeNode(
    { spec },
    stagesOnly ? { ...node, mode: 'auto' } : node,
    state,
    configs,
    mayGoBack ? versionsOf(pinned.images) : undefined,
  );
  const most = Math.min(MOST_PATHS, Math.ceil(MOST_ENTRIES / spec.nodes.length));
  const change: NodeChange = {
    ...known,
    ...summarize(
      judged.differences.map((it) => ({ ...it, path: mask(it.path) })),
      Math.max(5, most),
    ),
    ...shownPeers(judged.peers, comparing, Math.ceil(most / 2)),
    effect: judged.effect === 'stage' && state.saved === node.configDigest ? 'staged' : judged.effect,
    reboot: judged.effect === 'reboot' || before === 'reboot',
    rekey: judged.rekey,
    ...(judged.differences.some(({ path }) => NAMING_PATHS.test(path)) && { renames: true }),
  };
  return { change, problems: judged.problems.map(problemMask(configs.live, configs.pinned, sides)) };
}

/** How a node gets from one config to another, in the plan and again before the call. */
export function judgeNode(
  { spec, rotates }: { spec: Spec; rotates?: boolean | undefined },
  node: SpecNode,
  { talosVersion, platform, partitions, record }: NodeState,
  configs: { live: unknown[]; pinned: unknown[] },
  versionsBefore = openPart(record)?.versionsBefore,
): Judgement {
  return judgeChange({
    node,
    ...configs,
    talosVersion,
    platform,
    partitions,
    acknowledged: spec.acknowledge,
    onMesh: spec.mesh?.clusterTraffic ?? false,
    versionsBefore,
    rotates,
  });
}

export function compareWithPin(comparing: Comparing): Comparison {
  const software = softwareOf(comparing);
  return { converged: comparing.state.convergence.state === 'converged', software, ...changeOf(comparing, software) };
}

/** The config that a node runs and its pinned one, to be compared. */
export function parseBoth(node: NodeRef, state: NodeState, pinnedText: string): { live: unknown[]; pinned: unknown[] } {
  const [live, pinned] = [documentsIfYaml(state.activeText), documentsIfYaml(pinnedText)];
  if (!pinned) throw new ProblemError(nodeProblem('InvalidConfig', node, 'has a config that is not YAML', FIX_CONFIG));
  if (live) return { live, pinned };
  const evidence = 'runs a config that firstboot cannot parse, so the change cannot be checked';
  const next = 'Correct it with talosctl edit machineconfig, then start again.';
  throw new ProblemError(nodeProblem('ConfigDrift', node, evidence, next));
}
