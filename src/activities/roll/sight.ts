import { digestOf } from '../../adapters/digest.js';
import type { AuthenticatedTarget } from '../../adapters/talos/port.js';
import { parseSecretYaml } from '../../adapters/yaml.js';
import type { RollRecord, Standing } from '../../domain/roll/record.js';
import { CONVERGENCE, type Convergence, convergenceOf } from '../node/convergence.js';
import { configOf, observeNode, stageOf, versionOf } from '../node/observe.js';
import type { Step } from '../runtime/step.js';

/** A configured node, as one look found it. Its two texts are secrets. */
export interface Sight extends Standing {
  state: 'ours';
  activeText: string;
  savedText: string | undefined;
  stage: string;
  talosVersion: string | undefined;
  etcdMember: boolean;
  convergence: Convergence;
}

export interface NoSight {
  state: 'maintenance' | 'foreign' | 'unknown';
  reason: string;
}

const NAMES = [...CONVERGENCE, 'persistentConfig', 'version', 'etcdMember'] as const;

/** In any other stage the node is on its way down, or is being installed, upgraded or reset. */
export function isUp(stage: string): boolean {
  return stage === 'running' || stage === 'booting';
}

export async function sight(
  step: Step,
  target: AuthenticatedTarget,
  pin: string,
  record: RollRecord | undefined,
): Promise<Sight | NoSight> {
  const sighting = await observeNode(step, target, NAMES);
  if (sighting.state === 'unknown') return { state: 'unknown', reason: sighting.reason };
  if (sighting.state === 'maintenance') return { state: 'maintenance', reason: 'it is in maintenance mode' };
  if (sighting.state === 'foreign') return { state: 'foreign', reason: "another cluster's machine answers" };
  const { resources } = sighting;
  const [activeText, savedText] = [configOf(resources.activeConfig), configOf(resources.persistentConfig)];
  if (activeText === undefined) return { state: 'unknown', reason: 'it does not report its config' };
  const stage = stageOf(resources.machineStatus);
  // Read after the stage: an unchanged boot id then proves that the stage was this boot's.
  const rebooted = record?.state === 'open' && record.sent?.what === 'reboot';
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
    etcdMember: resources.etcdMember.length > 0,
    convergence: convergenceOf(resources, pin),
  };
}

/** Undefined where the text is not YAML that firstboot can read. */
export function documentsOf(text: string): unknown[] | undefined {
  const yaml = parseSecretYaml(text);
  return yaml.parsed ? yaml.documents : undefined;
}
