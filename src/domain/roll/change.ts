import { cniRefusals, TWO_CNIS } from '../config/cnis.js';
import { type Difference, differencesOf } from '../config/diff.js';
import { type PeerChanges, peerChanges } from '../mesh/peers.js';
import { listOf, nodeProblem, type Problem } from '../problems.js';
import type { SpecNode } from '../spec/schema.js';
import { mayCutOff } from './network.js';
import { loginsNeedReboot, modulesNeedReboot, needsReboot } from './reboot.js';
import { refusalsOf } from './refusals.js';
import type { NodeChange } from './types.js';
import { judgeVolumes, type Partition } from './volumes.js';

export interface ChangeInput {
  node: Pick<SpecNode, 'name' | 'address' | 'mode'>;
  live: readonly unknown[];
  pinned: readonly unknown[];
  talosVersion: string | undefined;
  platform?: string | undefined;
  /** Whether etcd and the kubelets talk over a WireGuard mesh. */
  onMesh: boolean;
  /** Of a node that an earlier roll stopped at: the versions of Kubernetes that it may go back to. */
  versionsBefore?: Record<string, string> | undefined;
  /** The config is a stage of a rotation, which alone may change a secret. */
  rotates?: boolean | undefined;
  /** The spec's `acknowledge`. */
  acknowledged?: readonly string[] | undefined;
  /** Those on the node's disks. Without them, each volume is taken to be as the live config has it. */
  partitions?: readonly Partition[] | undefined;
}

export interface Judgement {
  effect: 'live' | 'try' | 'reboot' | 'stage';
  differences: Difference[];
  peers: PeerChanges;
  rekey: NodeChange['rekey'];
  problems: Problem[];
}

export function rebootRefusal(node: ChangeInput['node'], paths: readonly string[]): Problem {
  const evidence = `has the mode ${node.mode}, but its change needs a reboot${paths.length > 0 ? ` (${listOf(paths)})` : ''}`;
  return nodeProblem('InvalidConfig', node, evidence, 'Set its mode to auto, reboot or staged, then run: firstboot up');
}

export function containerRefusal(node: ChangeInput['node']): Problem {
  const next = 'Set its mode to staged and run: firstboot up. Then restart the container.';
  return nodeProblem('InvalidConfig', node, 'has a change that needs a reboot, and a container cannot reboot', next);
}

function untriedRefusal(node: ChangeInput['node'], late: readonly string[]): Problem {
  const evidence = `would get a change to its network together with one that needs a reboot (${listOf(late)}). Talos cannot try that, so a mistake would cut the node off for good`;
  const next =
    'Make two edits: take one of the changes back and run firstboot up, then make it again. To send both at once, with a console at hand, set its mode to reboot.';
  return nodeProblem('InvalidConfig', node, evidence, next);
}

function rekeyOf(differences: readonly Difference[], peers: PeerChanges): NodeChange['rekey'] {
  if (differences.some(({ kind, keys }) => kind === 'WireguardConfig' && keys[0] === 'privateKey')) return 'own';
  return peers.update.some(({ fields }) => fields.includes('publicKey')) ? 'peer' : undefined;
}

/** How a node gets from its live config to its pin, and why it may not. It asks the node nothing. */
export function judgeChange(input: ChangeInput): Judgement {
  const { node, live, pinned, talosVersion, platform, onMesh, versionsBefore } = input;
  const differences = differencesOf(live, pinned);
  const peers = peerChanges(live, pinned);
  const problems = input.rotates ? [] : refusalsOf(node, live, pinned, versionsBefore);
  if (!input.acknowledged?.includes(TWO_CNIS)) problems.push(...cniRefusals(node, live, pinned));
  const late = differences.filter((it) => needsReboot(it, talosVersion)).map(({ path }) => path);
  if (loginsNeedReboot(live, pinned, talosVersion)) late.push('a registry login');
  // A container has neither disks nor a kernel of its own.
  if (platform !== 'container') {
    const volumes = judgeVolumes(node, live, pinned, input.partitions);
    problems.push(...volumes.problems);
    late.push(...volumes.late, ...(modulesNeedReboot(live, pinned) ? ['a kernel module'] : []));
  }
  // A link is down until both its ends have the new key, so no node can be waited for before all have changed.
  const rekey = onMesh && node.mode !== 'staged' ? rekeyOf(differences, peers) : undefined;
  const isRisky = !rekey && mayCutOff(node.address, differences, live, pinned);
  const effects = {
    auto: late.length > 0 ? 'reboot' : isRisky ? 'try' : 'live',
    'no-reboot': 'live',
    reboot: 'reboot',
    staged: 'stage',
    try: 'try',
  } as const;
  const effect = effects[node.mode];
  if (problems.length === 0 && late.length > 0 && (effect === 'live' || effect === 'try'))
    problems.push(rebootRefusal(node, late));
  if (effect === 'reboot' && platform === 'container') problems.push(containerRefusal(node));
  if (problems.length === 0 && node.mode === 'auto' && effect === 'reboot' && isRisky)
    problems.push(untriedRefusal(node, late));

  if (rekey && (effect === 'reboot' || differences.some(({ kind }) => kind !== 'WireguardConfig'))) {
    const evidence =
      "would get a new key of the mesh that carries the cluster's traffic together with a reboot or another change";
    problems.push(
      nodeProblem(
        'InvalidConfig',
        node,
        evidence,
        'Take the other change back and set its mode to auto, then run: firstboot up',
      ),
    );
  }
  return { effect, differences, peers, rekey, problems };
}
