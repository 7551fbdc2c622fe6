// The words for the steps of an upgrade.
import type { StepView } from '../apply/describe.js';
import { listOf } from '../problems.js';
import { PLAIN_SCHEMATIC } from './installer.js';
import type { PullStep, StageStep } from './steps.js';
import type { TalosMove } from './talos-guards.js';

function buildLines({ schematics, extensions }: TalosMove): string[] {
  if (!schematics) return [];
  const [from, to] = schematics.map((id) => (id === PLAIN_SCHEMATIC ? 'none' : id));
  const names = (list: readonly string[]): string => listOf(list, 30) || 'none';
  return [
    `schematic: ${from} to ${to}`,
    ...(extensions
      ? [`extensions gained: ${names(extensions.gained)}`, `extensions lost: ${names(extensions.lost)}`]
      : ['extensions gained and lost: unknown, since the Image Factory did not list them']),
  ];
}

export function pullView({ nodes, talos }: PullStep): StepView {
  const action = `Pull the ${talos ? 'installer of Talos' : 'images of Kubernetes'} on`;
  const details = talos ? [`Talos ${talos.from} to ${talos.to}`, talos.image, ...buildLines(talos)] : [];
  return { risk: 'none', action, on: listOf(nodes), details };
}

export function stageView({ components, from, to, batches }: StageStep): StepView {
  const members = batches.flat();
  const atOnce = Math.max(...batches.map(({ length }) => length));
  const how = `${atOnce > 1 ? `up to ${atOnce} workers` : 'one node'} at a time, with no drain and no reboot`;
  return {
    risk: 'changes',
    action: `Upgrade ${components.join(' and ')} on`,
    on: listOf(members.map(({ name }) => name)),
    details: [
      `${listOf(from) || 'another image'} to ${listOf(to) || 'another image'}, ${how}`,
      ...members.filter(({ pause }) => pause).map(({ name }) => `pause after ${name}, until: firstboot continue`),
    ],
  };
}
