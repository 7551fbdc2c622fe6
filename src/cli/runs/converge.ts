// What `up` does with a spec, once it has one.
import { listOf } from '../../domain/problems.js';
import type { FirstBootResult } from '../../domain/results.js';
import type { RollResult } from '../../domain/roll/types.js';
import type { Line } from '../session/call.js';
import { approve, attach, type Change, runApproved, soundPlan } from './changing.js';
import { hasChanges, planSummary } from '../terminal/plan-view.js';
import { count, paint, warningLines } from '../terminal/text.js';

export type Converged =
  | { state: 'healthy'; boot: FirstBootResult; roll?: RollResult | undefined }
  /** A first boot would refuse a staged node, so nodes that are to be installed wait too. */
  | { state: 'staged'; roll: RollResult; notInstalled: string[] };

const BOOTSTRAP: Record<FirstBootResult['bootstrap'], string> = {
  performed: 'etcd was bootstrapped',
  adopted: 'its running etcd was adopted',
  already: 'etcd was running already',
};

export async function converge(change: Change): Promise<Converged> {
  const attached = await attach<FirstBootResult>(change, 'firstBoot');
  if (attached) return { state: 'healthy', boot: attached };

  const { spec } = change;
  const plan = await soundPlan(change);
  const besides = [
    spec.cni.manifestKey !== undefined && 'apply the CNI manifest',
    spec.ingress && 'publish the ingress',
  ].filter(Boolean);
  if (hasChanges(plan) || besides.length > 0) {
    change.session.out.note(paint('bold', `This will ${[planSummary(plan), ...besides].join(', then ')}.`));
    await approve(change);
  }
  const roll = plan.nodes.some(({ action }) => action === 'update')
    ? await runApproved<RollResult>(change, 'rollConfig', plan)
    : undefined;
  if (roll && !roll.converged) {
    return {
      state: 'staged',
      roll,
      notInstalled: plan.nodes.filter(({ action }) => action === 'apply').map(({ name }) => name),
    };
  }
  return { state: 'healthy', roll, boot: await runApproved<FirstBootResult>(change, 'firstBoot', plan) };
}

export function healthyLines(boot: FirstBootResult, roll?: RollResult): Line[] {
  const named = (nodes: readonly { name: string; action: string }[], action: string, verb: string): string[] => {
    const names = nodes.filter((node) => node.action === action).map(({ name }) => name);
    return names.length > 0 ? [`${verb} ${listOf(names)}.`] : [];
  };
  const rolled = roll?.nodes ?? [];
  const done = [
    ...named(boot.nodes, 'applied', 'Installed'),
    ...named(rolled, 'updated', 'Updated'),
    ...named(rolled, 'rebooted', 'Updated and rebooted'),
  ];
  return [
    ...warningLines([...new Set([...(roll?.warnings ?? []), ...(boot.warnings ?? [])])]),
    [
      paint('green', `${boot.cluster} is healthy`),
      `: ${count(boot.nodes.length, 'node')} at ${boot.kubeconfig.endpoint}; ${BOOTSTRAP[boot.bootstrap]}.`,
    ],
    ...(done.length > 0 ? done : ['No node was changed.']),
  ];
}
