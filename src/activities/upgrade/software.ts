// What the plan needs to know of each node's Talos and Kubernetes.
import { digestOf } from '../../adapters/digest.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { RUNNING_IMAGE, runningImageOf } from '../../adapters/talos/running.js';
import { FIX_CONFIG } from '../../domain/preflight/configs.js';
import { unreachableProblem } from '../../domain/preflight/node-plan.js';
import { listOf, nodeProblem, ProblemError } from '../../domain/problems.js';
import { openPart, owedInstaller, pendingAction, upgradeToKeep } from '../../domain/roll/record.js';
import type { SpecNode } from '../../domain/spec/schema.js';
import type { Role } from '../../domain/spec/fields.js';
import { type Component, heldAfterStages, movingComponents, versionsOf } from '../../domain/upgrade/components.js';
import { holdBack } from '../../domain/upgrade/hold-back.js';
import type { RunningImage } from '../../domain/upgrade/installer.js';
import { type Held, type Named, namedIn, type NodeSoftware } from '../../domain/upgrade/software.js';
import { differencesOf } from '../../domain/config/diff.js';
import { documentsOf, type NodeState } from '../roll/node-state.js';
import type { Step } from '../runtime/step.js';

const MOST_REMEMBERED = 4096;
const remembered = new Map<string, Named>();

/** Every plan and verify asks this of every node, and parsing a config costs more than reading it. */
export function namedBy(config: string, role: Role): Named {
  const key = `${role} ${digestOf(config)}`;
  const named = remembered.get(key) ?? structuredClone(namedIn(documentsOf(config) ?? [], role));
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  remembered.set(key, named);
  return named;
}

/** Text in place of a result says why it is not known. */
export async function readRunningImage(step: Step, target: AuthenticatedTarget): Promise<RunningImage | string> {
  const answer = await step.talos.read(target, RUNNING_IMAGE);
  return answer.ok ? (runningImageOf(answer.value.resources) ?? 'it does not report its Talos') : answer.reason;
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
    differencesOf(documentsOf(state.activeText) ?? [], documentsOf(firstText) ?? []).some(
      (it) => it.live !== undefined || it.pinned !== '',
    );
  const changes = pending === 'config' ? !settled || differs() : pending !== 'none';
  return {
    first: { held: moving, digest, changes },
    stages: heldAfterStages(moving).map((held) => held && heldAt(held)),
  };
}

/** A cluster that has never run has no API server to keep ahead, so without `staged` a node gets its pin at once. */
export async function readSoftware(
  step: Step,
  target: AuthenticatedTarget,
  node: SpecNode,
  state: NodeState,
  { pinnedText, staged }: { pinnedText: string; staged: boolean },
): Promise<NodeSoftware> {
  const { name, address, role, mode } = node;
  const running = await readRunningImage(step, target);
  if (typeof running === 'string') throw new ProblemError(unreachableProblem(node, running));
  const named = { live: namedBy(state.activeText, role), pinned: namedBy(pinnedText, role) };
  const open = openPart(state.record);
  const now = versionsOf(named.live.images);
  const moved = Object.entries(open?.versionsBefore ?? {}).some(([component, version]) => now[component] !== version);
  return {
    name,
    address,
    role,
    mode,
    running,
    ...named,
    ...(staged ? stagesOf(node, state, pinnedText, named) : { stages: [] }),
    resumed: upgradeToKeep(state, true) ? 'talos' : moved ? 'kubernetes' : undefined,
    owesRebootFor: owedInstaller(state),
  };
}
