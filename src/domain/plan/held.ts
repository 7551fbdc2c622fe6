// What an approval binds to, and what a plan that is made again may do without a new one.
import { same } from '../config/diff.js';
import { groupsOf } from '../group.js';
import { describeHardware, isDistinctive, sameHardware } from '../identity.js';
import { diskIdentityOf } from '../preflight/install-disk.js';
import { nodeProblem, type Problem, type ProblemType } from '../problems.js';
import type { Spec } from '../spec/schema.js';
import type { NodeRef } from '../spec/views.js';
import { diskText } from './loss.js';
import type { ClusterPlan } from './plan.js';
import { type InstallStep, isChange, type PlanStep, stepsOf } from './steps.js';

/** Pins stand for the configs, wherever those are stored, and a schematic for its extensions. Waits bind nothing. */
export function boundBy(spec: Spec, { command, steps }: Pick<ClusterPlan, 'command' | 'steps'>): object {
  const nodes = spec.nodes.map(({ configKey: _key, configVersion: _version, approved: _, ...node }) => node);
  const bound = steps
    .filter((step) => step.kind !== 'await' && step.kind !== 'gates' && step.kind !== 'settle')
    .map((step) =>
      step.kind === 'pull' && step.talos ? { ...step, talos: { ...step.talos, extensions: undefined } } : step,
    );
  return [command, { ...spec, formatVersion: 1, nodes, cni: { ...spec.cni, manifestKey: undefined } }, bound];
}

/** The config that a roll may replace on a node and whether it may reboot it, or null for no change. */
export type ApprovedChange = { from: string; reboot: boolean } | null;

/** Why a change goes beyond what a person approved. A node that has reached `configDigest` may still be finished. */
export function unapprovedChange(
  node: NodeRef & { configDigest: string },
  approved: ApprovedChange | undefined,
  liveDigest: string | undefined,
  reboot: boolean,
): Problem | undefined {
  if (approved === undefined) return undefined;
  const drift = (evidence: string, next = 'See the new plan with: firstboot up'): Problem =>
    nodeProblem('ConfigDrift', node, `is no longer as the plan showed: ${evidence}. It was left as it is`, next);
  if (approved === null) return drift('it needs a change, and none was approved');
  if (liveDigest !== approved.from && liveDigest !== node.configDigest)
    return drift(`it runs another config, whose digest is ${liveDigest ?? 'unknown'}`);
  if (!reboot || approved.reboot) return undefined;
  return drift(
    'its change needs a reboot, and none was approved',
    'Set its mode to reboot or staged, then run: firstboot up',
  );
}

export function stalePlanProblem(which: 'saved' | 'approved'): Problem {
  return {
    type: 'PlanStale',
    message: `The spec or the machines have changed since the ${which} plan was made, so this run would take other steps.`,
    next: 'Run the same command again, or look at the new plan with: firstboot plan',
  };
}

function unshownInstall({ node, hardware, disk }: InstallStep, shown: InstallStep | undefined): Problem[] {
  const refuse = (type: ProblemType, evidence: string): Problem[] => [
    nodeProblem(type, node, evidence, 'Run the same command again, to see it as it is now.'),
  ];
  if (!shown) return refuse('InstallDiskProblem', 'would be installed, which the approved plan does not show');
  if (isDistinctive(shown.hardware) && !sameHardware(shown.hardware, hardware))
    return refuse(
      'WrongMachine',
      `is not the machine that the plan showed: expected ${describeHardware(shown.hardware)}, found ${describeHardware(hardware)}`,
    );
  if (!disk || same(diskIdentityOf(disk), diskIdentityOf(shown.disk))) return [];
  const was = shown.disk
    ? `has another disk than the plan showed, ${diskText(shown.disk)}`
    : 'was to have no disk erased';
  return refuse('InstallDiskProblem', `${was}, and would have ${diskText(disk)} erased`);
}

/** Names each machine, disk and config on which a later plan does more than the one that was shown. */
export function beyond(shown: ClusterPlan, { steps }: Pick<ClusterPlan, 'steps'>, spec: Spec): Problem[] {
  const installs = new Map(stepsOf(shown.steps, 'install', 'repair').map((it) => [it.node.name, it]));
  const changes = groupsOf(configMoves(shown.steps), ({ name }) => name);
  const earlier = new Map(changes.map((group) => [group[0].name, group]));
  const pins = new Map(spec.nodes.map((node) => [node.name, node]));
  const isShown = (step: PlanStep): boolean =>
    shown.steps.some((it) =>
      step.kind === 'leave' || step.kind === 'reset' || step.kind === 'wipe'
        ? same(it, step)
        : it.kind === step.kind && isChange(it),
    );
  return [
    ...stepsOf(steps, 'install', 'repair').flatMap((step) => unshownInstall(step, installs.get(step.node.name))),
    ...groupsOf(configMoves(steps), ({ name }) => name).flatMap(([{ name, from, reboot }]) => {
      const [node, before] = [pins.get(name), earlier.get(name)];
      // A node may have been brought to any of the configs on its way.
      const approved = before && {
        from: before.some(({ to }) => to === from) ? from : before[0].from,
        reboot: before[0].reboot,
      };
      return (node && unapprovedChange(node, approved ?? null, from, reboot)) ?? [];
    }),
    ...(steps.some(
      (it) => isChange(it) && !['install', 'repair', 'update', 'kubernetes'].includes(it.kind) && !isShown(it),
    )
      ? [stalePlanProblem('approved')]
      : []),
  ];
}

export function configMoves(steps: readonly PlanStep[]): { name: string; from: string; to: string; reboot: boolean }[] {
  return [
    ...stepsOf(steps, 'update').map(({ node, from, to, reboot }) => ({ name: node.name, from, to, reboot })),
    ...stepsOf(steps, 'kubernetes').flatMap(({ batches }) => batches.flat().map((it) => ({ ...it, reboot: false }))),
  ];
}

/** A run that goes on pauses only where that was shown. It has taken its snapshot, unless that is `stale`. */
export function remainingSteps(shown: ClusterPlan, steps: readonly PlanStep[], stale = false): PlanStep[] {
  const pausing = new Set([
    ...stepsOf(shown.steps, 'update').flatMap(({ node, pause }) => (pause ? node.name : [])),
    ...stepsOf(shown.steps, 'kubernetes').flatMap(({ components, batches }) =>
      batches.flat().flatMap(({ name, pause }) => (pause ? `${components[0]} ${name}` : [])),
    ),
  ]);
  const keep = <Turn extends { pause?: true }>(key: string, turn: Turn): Turn =>
    pausing.has(key) ? turn : { ...turn, pause: undefined };
  return steps.flatMap((step): PlanStep[] => {
    if (step.kind === 'update') return [keep(step.node.name, step)];
    if (step.kind !== 'kubernetes') return step.kind === 'snapshot' && !stale ? [] : [step];
    return [
      {
        ...step,
        batches: step.batches.map((batch) => batch.map((it) => keep(`${step.components[0]} ${it.name}`, it))),
      },
    ];
  });
}
