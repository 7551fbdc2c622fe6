import { digestOf } from '../../adapters/digest.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import { FIX_CONFIG } from '../../domain/preflight/configs.js';
import { nodeProblem, ProblemError } from '../../domain/problems.js';
import { type ConfigState, openPart, type RollRecord } from '../../domain/roll/record.js';
import type { NodeRef } from '../../domain/spec/views.js';
import { CONVERGENCE, type Convergence, convergenceOf } from '../node/convergence.js';
import { configOf, observeNode, platformNameOf, stageOf, versionOf } from '../node/observe.js';
import type { Step } from '../runtime/step.js';

/** A configured node, as one read found it. Its two texts are secrets. */
export interface NodeState extends ConfigState {
  state: 'ours';
  activeText: string;
  savedText: string | undefined;
  stage: string;
  talosVersion: string | undefined;
  platform: string | undefined;
  etcdMember: boolean;
  convergence: Convergence;
}

export interface NodeAbsent {
  state: 'maintenance' | 'foreign' | 'unknown';
  reason: string;
}

const NAMES = [...CONVERGENCE, 'persistentConfig', 'version', 'platform', 'etcdMember'] as const;

/** In any other stage the node is on its way down, or is being installed, upgraded or reset. */
export function isUp(stage: string): boolean {
  return stage === 'running' || stage === 'booting';
}

async function readOnce(
  step: Step,
  target: AuthenticatedTarget,
  pin: string,
  record: RollRecord | undefined,
): Promise<NodeState | NodeAbsent> {
  const found = await observeNode(step, target, NAMES);
  if (found.state === 'unknown') return { state: 'unknown', reason: found.reason };
  if (found.state === 'maintenance') return { state: 'maintenance', reason: 'it is in maintenance mode' };
  if (found.state === 'foreign') return { state: 'foreign', reason: "another cluster's machine answers" };
  const { resources } = found;
  const [activeText, savedText] = [configOf(resources.activeConfig), configOf(resources.persistentConfig)];
  if (activeText === undefined) return { state: 'unknown', reason: 'it does not report its config' };
  const stage = stageOf(resources.machineStatus);
  // Read after the stage: an unchanged boot id then proves that the stage was this boot's.
  const [sent, upgrade] = [openPart(record)?.sent, record?.upgrade];
  const rebooted = sent?.what === 'reboot' || (upgrade !== undefined && upgrade.state !== 'done');
  const bootId = rebooted && isUp(stage) ? await step.talos.bootId(target) : undefined;
  if (bootId && !bootId.ok) return { state: 'unknown', reason: bootId.reason };
  return {
    state: 'ours',
    record,
    activeText,
    savedText,
    active: digestOf(activeText),
    saved: savedText === undefined ? undefined : digestOf(savedText),
    bootId: bootId?.value,
    stage,
    talosVersion: versionOf(resources.version),
    platform: platformNameOf(resources.platform),
    etcdMember: resources.etcdMember.length > 0,
    convergence: convergenceOf(resources, pin),
  };
}

export async function readNodeState(...args: Parameters<typeof readOnce>): Promise<NodeState | NodeAbsent> {
  const [, , pin, record] = args;
  const found = await readOnce(...args);
  // The config is read before the boot id, so after a reboot it may be the earlier boot's.
  const rebooted = found.state === 'ours' && found.bootId !== undefined && found.bootId !== record?.sent?.bootId;
  return rebooted && found.active !== pin ? readOnce(...args) : found;
}

/** Undefined where the text is not YAML that firstboot can read. */
export function documentsOf(text: string): unknown[] | undefined {
  const yaml = parseSecretYaml(text);
  return yaml.parsed ? yaml.documents : undefined;
}

/** The config that a node runs and its pinned one, to be compared. */
export function parseBoth(node: NodeRef, state: NodeState, pinnedText: string): { live: unknown[]; pinned: unknown[] } {
  const [live, pinned] = [documentsOf(state.activeText), documentsOf(pinnedText)];
  if (!pinned) throw new ProblemError(nodeProblem('InvalidConfig', node, 'has a config that is not YAML', FIX_CONFIG));
  if (live) return { live, pinned };
  const evidence = 'runs a config that firstboot cannot parse, so the change cannot be checked';
  const next = 'Correct it with talosctl edit machineconfig, then start again.';
  throw new ProblemError(nodeProblem('ConfigDrift', node, evidence, next));
}
